"""An instance's data directory. The settings import this module, so keep its imports light."""

import errno
import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from onnie.supervisor import files
from onnie.supervisor.errors import StackError
from onnie.supervisor.programs import SERVICES_BUNDLE

DATABASE_NAME = "onnie"
APP_ROLE = "onnie_app"
OWNER_ROLE = "onnie_owner"
POSTGRES_PORT = 5432  # Only names the socket file: Postgres does not listen on TCP.

# Short enough to append "/postgres/.s.PGSQL.5432" within 100 bytes, and needs no URL quoting.
_SOCKET_SAFE_PATH_PATTERN = re.compile(r"[A-Za-z0-9_./-]{1,75}")


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    @classmethod
    def from_environment(cls) -> Self:
        if configured_path := os.environ.get("ONNIE_DATA_DIR"):
            path = Path(configured_path)
        elif os.geteuid() == 0:
            path = Path("/var/lib/onnie")
        else:
            path = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "onnie"
        return cls(path.expanduser().resolve())

    def get_secret_key(self) -> str:
        self.create()
        return files.read_or_create(self.path / "secret_key", secrets.token_urlsafe(48)).strip()

    @property
    def database_url(self) -> str:
        return self._build_postgres_url(APP_ROLE)

    @property
    def owner_url(self) -> str:
        return self._build_postgres_url(OWNER_ROLE)

    @property
    def redis_url(self) -> str:
        return f"unix://{self.valkey_socket}"

    @property
    def psql(self) -> Path:
        return SERVICES_BUNDLE.get_executable("psql")

    @property
    def postgres_socket_dir(self) -> Path:
        return self._short_path / "postgres"

    @property
    def valkey_socket(self) -> Path:
        return self._short_path / "valkey.sock"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Restrict only an empty directory. Onnie's own entries are private in any case.
            if self.path.stat().st_mode & 0o077 and not any(self.path.iterdir()):
                self.path.chmod(0o700)
            if not os.access(self.path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            raise StackError(
                f"Cannot use {self.path} as the data directory: {error.strerror}. "
                "Set ONNIE_DATA_DIR to another."
            ) from error

    def ensure_subdirectory(self, name: str) -> Path:
        self.create()
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def link_sockets(self) -> None:
        """Symlink a short path to this directory if `path` is unsuitable for Unix sockets."""
        link = self._short_path
        if link == self.path:
            return
        link.parent.mkdir(mode=0o700, exist_ok=True)
        parent_stat = link.parent.lstat()
        if parent_stat.st_uid != os.geteuid() or parent_stat.st_mode & 0o077:
            raise StackError(
                f"{link.parent} must be accessible only to you. Remove it and start again."
            )
        with suppress(FileExistsError):
            link.symlink_to(self.path)

    def unlink_sockets(self) -> None:
        if self._short_path != self.path:
            with suppress(OSError):
                self._short_path.unlink()

    @property
    def _short_path(self) -> Path:
        if _SOCKET_SAFE_PATH_PATTERN.fullmatch(str(self.path)):
            return self.path
        # Not TMPDIR: it can be long too, and every process must compute the same path.
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        return Path(f"/tmp/onnie-{os.geteuid()}") / digest

    def _build_postgres_url(self, role: str) -> str:
        # django-environ's syntax for a socket directory; libpq cannot parse it.
        return f"postgres://{role}@:{POSTGRES_PORT}/{self.postgres_socket_dir}/{DATABASE_NAME}"
