"""The programs that Onnie installs from conda-forge, in a cache shared by data directories."""

import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from onnie.supervisor.errors import StackError, collapse_whitespace

POSTGRES_MAJOR = "18"


def get_cache_directory() -> Path:
    if configured_path := os.environ.get("ONNIE_CACHE_DIR"):
        path = Path(configured_path)
    elif os.geteuid() == 0:
        path = Path("/var/cache/onnie")  # Postgres's unprivileged user cannot reach root's home.
    else:
        path = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "onnie"
    return path.expanduser().resolve()


@dataclass(frozen=True)
class Bundle:
    name: str
    title: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        digest = hashlib.sha256(" ".join(self.specs).encode()).hexdigest()[:8]
        return get_cache_directory() / f"{self.name}-{digest}"

    @property
    def is_installed(self) -> bool:
        return (self.prefix / ".installed").exists()

    def get_executable(self, name: str) -> Path:
        return self.prefix / "bin" / name

    def install(self) -> None:
        """Install in a subprocess, so that the solver's memory is freed when it exits."""
        script = Path(__file__).with_name("installer.py")
        result = subprocess.run(
            [sys.executable, "-P", script, self.prefix, *self.specs],
            capture_output=True,
            text=True,
            umask=0o022,  # Under root, another user runs these programs.
        )
        if result.returncode:
            output = collapse_whitespace(result.stdout or result.stderr)
            cause, directory = output[-300:] or "the installer was killed", get_cache_directory()
            raise StackError(f"Could not download {self.title} into {directory}: {cause}")


SERVICES_BUNDLE = Bundle(
    "services",
    "Postgres and Valkey",
    (f"postgresql {POSTGRES_MAJOR}.*", "pgvector >=0.8", "valkey-server >=8"),
)
# One minor version, because Onnie writes the model store itself. It runs only behind the gateway.
OLLAMA_BUNDLE = Bundle("ollama", "Ollama", ("ollama 0.24.* cpu*",))
OLLAMA_CUDA_BUNDLE = Bundle("ollama-cuda", "Ollama for CUDA", ("ollama 0.24.* cuda*",))
# On a Mac the default build uses Metal.
_LLAMA_SPEC = "llama.cpp >=9222" if sys.platform == "darwin" else "llama.cpp >=9222 cpu*"
LLAMA_BUNDLE = Bundle("llama", "llama.cpp", (_LLAMA_SPEC,))
