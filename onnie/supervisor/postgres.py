"""The embedded Postgres."""

import os
import pwd
import shutil
import signal
from pathlib import Path
from typing import Any

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

from onnie.supervisor import pids
from onnie.supervisor.child import ChildProcess, print_progress, stop_children
from onnie.supervisor.data_directory import (
    APP_ROLE,
    DATABASE_NAME,
    OWNER_ROLE,
    POSTGRES_PORT,
    DataDirectory,
)
from onnie.supervisor.errors import StackError
from onnie.supervisor.programs import POSTGRES_MAJOR, SERVICES_BUNDLE

SERVER_SETTINGS = {
    "listen_addresses": "",
    "port": POSTGRES_PORT,
    "unix_socket_permissions": "0700",
    "max_connections": 200,
    # Memory is used only as pages are read. A search reads thousands, twice as fast from here.
    "shared_buffers": f"{min(1024, max(128, psutil.virtual_memory().total // 8 >> 20))}MB",
    "jit": "off",
    "timezone": "UTC",
    # Statements, their details and even error messages can quote a chat.
    "log_min_messages": "log",  # For the log, this level ranks above "error".
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_statement": "none",
    "log_parameter_max_length": 0,
    "log_checkpoints": "off",
}

INITDB_OPTIONS = [
    f"--username={OWNER_ROLE}",
    "--auth-local=trust",  # The socket has the same access rights as the data files.
    "--auth-host=reject",
    "--encoding=UTF8",
    # The built-in locale sorts identically on every system, so a data directory is portable.
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
]


class Postgres(ChildProcess):
    stop_signal = signal.SIGINT  # Postgres's "fast" shutdown.
    grace_seconds = 30

    def __init__(self, directory: DataDirectory) -> None:
        self.cluster = directory.path / "postgres"
        self._check_version()
        cluster_path = _get_child_path(directory.postgres_socket_dir)
        settings = {**SERVER_SETTINGS, "unix_socket_directories": cluster_path}
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [str(SERVICES_BUNDLE.get_executable("postgres")), "-D", cluster_path, *options]
        popen_options = _build_popen_options(self.cluster)
        super().__init__(directory, "postgres", command, has_log_file=True, **popen_options)

    def start(self) -> None:
        if not self.cluster.exists():
            self._create_cluster()
        self._remove_stale_locks()
        _chown_to_postgres(self.cluster)
        super().start()

    def wait_until_ready(self) -> None:
        ping_conninfo = self._build_conninfo("postgres").encode()
        self.wait_until(lambda: psycopg.pq.PGconn.ping(ping_conninfo) == psycopg.pq.Ping.OK)
        self._create_database()

    def _check_version(self) -> None:
        version_file = self.cluster / "PG_VERSION"
        if (
            version_file.exists()
            and (major_version := version_file.read_text().strip()) != POSTGRES_MAJOR
        ):
            raise StackError(
                f"The database in {self.cluster} is from Postgres {major_version}, "
                "but this Onnie runs "
                f"Postgres {POSTGRES_MAJOR}. Use the Onnie that created it, "
                "or another data directory."
            )

    def _create_cluster(self) -> None:
        """Run initdb in a temporary directory and rename it, so that creation is atomic."""
        print_progress(f"Creating the database in {self.directory.path} …")
        temp_cluster = self.cluster.with_suffix(".new")
        _kill_cluster_processes(temp_cluster)
        shutil.rmtree(temp_cluster, ignore_errors=True)
        temp_cluster.mkdir(mode=0o700)
        _chown_to_postgres(temp_cluster)
        executable = SERVICES_BUNDLE.get_executable("initdb")
        command = [str(executable), "-D", _get_child_path(temp_cluster), *INITDB_OPTIONS]
        popen_options = _build_popen_options(temp_cluster)
        initdb = ChildProcess(self.directory, "initdb", command, has_log_file=True, **popen_options)
        try:
            initdb.start()
            initdb.wait_until(lambda: initdb.exit_code == 0)
        finally:
            stop_children([initdb])
        temp_cluster.rename(self.cluster)

    def _remove_stale_locks(self) -> None:
        """Postgres honours a lock file even if its pid is a zombie or has been reused."""
        if (self.cluster / "postmaster.pid").exists():
            _kill_cluster_processes(self.cluster)
        for name in ("postmaster.pid", f".s.PGSQL.{POSTGRES_PORT}.lock"):
            (self.cluster / name).unlink(missing_ok=True)

    def _create_database(self) -> None:
        with psycopg.connect(self._build_conninfo("postgres"), autocommit=True) as server:
            if not server.execute("SELECT FROM pg_roles WHERE rolname = %s", [APP_ROLE]).rowcount:
                server.execute(f"CREATE ROLE {APP_ROLE} LOGIN")
            exists_sql = "SELECT FROM pg_database WHERE datname = %s"
            if not server.execute(exists_sql, [DATABASE_NAME]).rowcount:
                server.execute(f"CREATE DATABASE {DATABASE_NAME}")

    def _build_conninfo(self, database: str) -> str:
        host = str(self.directory.postgres_socket_dir)
        return make_conninfo(host=host, port=POSTGRES_PORT, user=OWNER_ROLE, dbname=database)


def _get_postgres_account() -> pwd.struct_passwd | None:
    """Return the account to run Postgres as if this process is root, which Postgres refuses."""
    if os.geteuid() != 0:
        return None
    name = os.environ.get("ONNIE_POSTGRES_USER") or "nobody"
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise StackError(
            f"There is no user “{name}” to run Postgres as. Name one in ONNIE_POSTGRES_USER."
        ) from None


def _build_popen_options(directory: Path) -> dict[str, Any]:
    # A minimal environment: PG* variables would redirect Postgres, and it needs no secrets.
    options: dict[str, Any] = {"cwd": directory, "env": {"PATH": os.defpath}}
    if account := _get_postgres_account():
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return options


def _get_child_path(directory: Path) -> str:
    # The child changes directory before it drops root. /proc/self/cwd bypasses the parent
    # directories, so they can remain inaccessible to the unprivileged user.
    return "/proc/self/cwd" if _get_postgres_account() else str(directory)


def _chown_to_postgres(directory: Path) -> None:
    account = _get_postgres_account()
    if account and directory.stat().st_uid != account.pw_uid:
        for path in [*directory.rglob("*"), directory]:
            os.lchown(path, account.pw_uid, account.pw_gid)


def _kill_cluster_processes(cluster: Path) -> None:
    """A busy backend outlives a killed server, and would keep the next one from starting."""
    expected_attributes = {"name": "postgres", "cwd": str(cluster.resolve())}
    processes = psutil.process_iter(["name", "cwd"])
    pids.kill_processes(process for process in processes if process.info == expected_attributes)
