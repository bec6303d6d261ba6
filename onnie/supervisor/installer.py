"""A script: `installer.py PREFIX SPEC…` installs conda packages, or prints the error."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler
from filelock import FileLock


async def install_packages(prefix: Path, specs: list[str]) -> None:
    downloads = prefix.with_suffix(".downloads")
    shutil.rmtree(prefix, ignore_errors=True)  # Remove any interrupted installation.
    records = await rattler.solve(
        [os.environ.get("ONNIE_CONDA_CHANNEL") or "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    (prefix / ".installed").touch()
    shutil.rmtree(downloads)


def main() -> int:
    prefix, specs = Path(sys.argv[1]), sys.argv[2:]
    try:
        with FileLock(prefix.with_suffix(".lock")):
            if not (prefix / ".installed").exists():
                asyncio.run(install_packages(prefix, specs))
    except Exception as error:  # rattler's exceptions share no base class.
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's own threads can crash an interpreter that is shutting down.
    os._exit(main())
