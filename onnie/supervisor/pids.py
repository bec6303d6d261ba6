"""PID files, which identify a data directory's processes even after `kill -9`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from onnie.supervisor import files
from onnie.supervisor.data_directory import DataDirectory

SUPERVISOR_NAME = "supervisor"  # Recorded once the database is migrated.

_BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")


def write_pid_file(directory: DataDirectory, name: str, pid: int) -> None:
    path = _get_pid_path(directory, name)  # This creates `directory`, which the identity needs.
    with suppress(psutil.NoSuchProcess):
        identity = _get_process_identity(directory, psutil.Process(pid))
        files.write_atomically(path, f"{pid}\n{identity}\n")


def remove_pid_file(directory: DataDirectory, name: str) -> None:
    _get_pid_path(directory, name).unlink(missing_ok=True)


def find_process(directory: DataDirectory, name: str) -> psutil.Process | None:
    """Return the recorded process if it still runs, never another that has reused its pid."""
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        pid, identity = _get_pid_path(directory, name).read_text().splitlines()
        process = psutil.Process(int(pid))
        if is_alive(process) and _get_process_identity(directory, process) == identity:
            return process
    return None


def find_processes(directory: DataDirectory) -> dict[str, psutil.Process]:
    names = [file.stem for file in directory.ensure_subdirectory("run").glob("*.pid")]
    return {name: process for name in names if (process := find_process(directory, name))}


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def get_process_tree(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill_processes(processes: Iterable[psutil.Process]) -> None:
    """Kill `processes` and wait. psutil's wait would block on an unreaped zombie."""
    targets = list(processes)
    for process in targets:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + 10
    while any(map(_has_open_resources, targets)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _has_open_resources(process: psutil.Process) -> bool:
    # The main thread becomes a zombie first; ports stay open until the last thread exits.
    try:
        return is_alive(process) or (process.is_running() and process.num_threads() > 1)
    except psutil.Error:
        return False


def _get_pid_path(directory: DataDirectory, name: str) -> Path:
    return directory.ensure_subdirectory("run") / f"{name}.pid"


def _get_process_identity(directory: DataDirectory, process: psutil.Process) -> str:
    if psutil.LINUX:  # Relative to boot, because the start time shifts with the system clock.
        start_time = (
            f"{_BOOT_ID_PATH.read_text().strip()}+{process.create_time() - psutil.boot_time():.2f}"
        )
    else:
        start_time = str(process.create_time())
    # The inode prevents a copy of a data directory from claiming the original's processes.
    return f"{start_time} {directory.path.stat().st_ino}"
