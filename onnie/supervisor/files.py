"""Atomic writes of small files that several processes share."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, text: str) -> None:
    _write_temp_file(path, text).replace(path)


def read_or_create(path: Path, text: str) -> str:
    """Return the content of `path`. If it is missing, the first process to write `text` wins."""
    if not path.exists():
        temp_path = _write_temp_file(path, text)
        with suppress(FileExistsError):
            path.hardlink_to(temp_path)
        temp_path.unlink()
    return path.read_text(encoding="utf-8")


def _write_temp_file(path: Path, text: str) -> Path:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")  # Mode 0600.
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    return Path(name)
