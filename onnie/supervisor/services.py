"""Postgres and Valkey for one data directory, run by whichever process holds its lock."""

import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.core.management import call_command
from django.db import connections
from filelock import BaseFileLock, FileLock, Timeout

from onnie.supervisor import pids
from onnie.supervisor.child import ChildProcess, print_progress, stop_children
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.postgres import Postgres
from onnie.supervisor.programs import SERVICES_BUNDLE
from onnie.supervisor.valkey import Valkey

MAX_OPEN_FILES = 65536
_WAITING_MESSAGE = "Waiting for another onnie command on this data directory …"


@contextmanager
def run_services(directory: DataDirectory) -> Iterator[list[ChildProcess]]:
    """Run each service for which the environment configures no external URL."""
    lock = _get_lock(directory)
    if not _try_acquire_lock(lock):
        print_progress(_WAITING_MESSAGE)
        lock.acquire()
    services: list[Postgres | Valkey] = []
    try:
        kill_orphans(directory)
        _raise_open_file_limit()
        directory.link_sockets()
        if not os.environ.get("REDIS_URL"):
            services.append(Valkey(directory))
        if not os.environ.get("DATABASE_URL"):
            services.append(Postgres(directory))
        if services and not SERVICES_BUNDLE.is_installed:
            print_progress(f"Downloading {SERVICES_BUNDLE.title} (about 50 MB, only this once) …")
            SERVICES_BUNDLE.install()
        for service in services:
            service.start()
        for service in services:
            service.wait_until_ready()
        yield list(services)
    finally:
        stop_children(services)
        directory.unlink_sockets()
        lock.release()


@contextmanager
def ensure_services(
    directory: DataDirectory, *, should_apply_migrations: bool = True
) -> Iterator[None]:
    """Provide a migrated database to a one-off command. Reuse that of `onnie up` if it runs."""
    lock = _get_lock(directory)
    if lock.is_locked or not _acquire_unless_supervised(directory, lock):
        yield
        return
    try:
        with run_services(directory):
            try:
                # The operator of an external database decides when it is migrated.
                if should_apply_migrations and (
                    os.environ.get("DATABASE_OWNER_URL") or not os.environ.get("DATABASE_URL")
                ):
                    run_migrations()
                yield
            finally:
                close_connections()
    finally:
        lock.release()


def run_migrations() -> None:
    call_command("migrate", verbosity=0, should_skip_if_current=True)


def close_connections() -> None:
    for connection in connections.all(initialized_only=True):
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]  # Every database is Postgres.


def kill_orphans(directory: DataDirectory) -> None:
    """Kill the children of a killed supervisor. Postgres recovers from its write-ahead log."""
    lock = _get_lock(directory)
    if _try_acquire_lock(lock):  # Otherwise their supervisor is still running.
        try:
            trees = map(pids.get_process_tree, pids.find_processes(directory).values())
            pids.kill_processes(process for tree in trees for process in tree)
        finally:
            lock.release()


def _get_lock(directory: DataDirectory) -> BaseFileLock:
    """Re-entrant within a process, and freed by the system when its holder dies."""
    return FileLock(directory.ensure_subdirectory("run") / "services.lock", is_singleton=True)


def _try_acquire_lock(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


def _acquire_unless_supervised(directory: DataDirectory, lock: BaseFileLock) -> bool:
    """Wait until `lock` is acquired (True) or `onnie up` has migrated the database (False)."""
    has_reported = False
    while not pids.find_process(directory, pids.SUPERVISOR_NAME):
        if _try_acquire_lock(lock):
            return True
        if not has_reported:
            print_progress(_WAITING_MESSAGE)
            has_reported = True
        time.sleep(0.1)
    return False


def _raise_open_file_limit() -> None:
    """Sockets count towards the usual soft limit of 1,024. Children inherit the new limit."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    requested_limit = (
        MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, MAX_OPEN_FILES)
    )
    with suppress(ValueError):  # macOS can refuse less than the hard limit it reports.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, requested_limit), hard_limit))
