"""One supervised process."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from onnie.supervisor import pids
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.fork import Fork

STABLE_UPTIME_SECONDS = 10  # A child that ran this long is restarted without backoff.
MAX_BACKOFF_SECONDS = 30

# Postgres also logs FATAL for each readiness probe during its startup.
_ERROR_PATTERN = re.compile(
    r"fatal(?!:\s+the database system is)|panic|error|failed", re.IGNORECASE
)


def print_progress(line: str) -> None:
    """Print `line` to stderr, so that scripts can parse the command's stdout."""
    print(line, file=sys.stderr, flush=True)


class ChildProcess:
    stop_signal = signal.SIGTERM
    grace_seconds = 3.0
    # For a child whose own subprocesses must not outlive it, and have no state to save.
    should_kill_process_group = False

    def __init__(
        self,
        directory: DataDirectory,
        name: str,
        command: Sequence[str | Path],
        *,
        has_log_file: bool = False,
        **popen_options: Any,
    ) -> None:
        """If `has_log_file`, output goes to a file in the data directory, not the terminal."""
        self.directory = directory
        self.name = name
        self.log_path = (
            directory.ensure_subdirectory("logs") / f"{name}.log" if has_log_file else None
        )
        self._command = command
        self._popen_options = popen_options
        self._process: subprocess.Popen[bytes] | Fork | None = None
        self._started_at = 0.0
        self._backoff_seconds = 0.0
        self._restart_at: float | None = None

    def start(self) -> None:
        if self.log_path and self.log_path.exists():
            self.log_path.replace(self.log_path.with_suffix(".previous.log"))
        try:
            self._process = self._spawn_process()
        except OSError as error:
            raise StackError(f"Could not start {self.name}: {error}") from error
        self._started_at = time.monotonic()
        pids.write_pid_file(self.directory, self.name, self._process.pid)

    def _spawn_process(self) -> subprocess.Popen[bytes] | Fork:
        with self.log_path.open("wb") if self.log_path else nullcontext() as output:
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Only the supervisor gets Ctrl+C; it stops them in order.
                **self._popen_options,
            )

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    def raise_if_dead(self) -> None:
        if self.is_running:
            return
        if self.log_path:
            cause = f"{self.read_log_error()} (see {self.log_path})"
        else:
            cause = f"it {self._describe_exit()}; its own output is above."
        raise StackError(f"Could not start {self.name}: {cause}")

    def wait_until(self, condition: Callable[[], bool]) -> None:
        # No timeout: recovery of a large database has no upper bound.
        while not condition():
            if not self.is_running and not condition():  # It may exit between the two checks.
                self.raise_if_dead()
            time.sleep(0.02)

    def read_log_error(self) -> str:
        """Return the log's first error line, which is usually the root cause."""
        lines = self.log_path.read_text(errors="replace").splitlines() if self.log_path else []
        error_lines = [line for line in lines if _ERROR_PATTERN.search(line)]
        return collapse_whitespace(
            (error_lines or lines[-1:] or [f"it {self._describe_exit()}"])[0]
        )

    def restart_if_exited(self) -> None:
        """Restart an exited child, with exponential backoff. Call this periodically."""
        if self.is_running:
            return
        now = time.monotonic()
        if self._restart_at is None:
            self.request_stop()  # Its process group may have survived it.
            if now - self._started_at > STABLE_UPTIME_SECONDS:
                self._backoff_seconds = 0
            delay_text = f" in {self._backoff_seconds:g} s" if self._backoff_seconds else ""
            cause = f"The {self.name} process {self._describe_exit()}."
            print_progress(f"{cause} Restarting it{delay_text}.")
            self._restart_at = now + self._backoff_seconds
            self._backoff_seconds = min(self._backoff_seconds * 2 or 0.5, MAX_BACKOFF_SECONDS)
        if now >= self._restart_at:
            self._restart_at = None
            self._started_at = now
            try:
                self.start()
            except StackError as error:
                print_progress(str(error))

    def _describe_exit(self) -> str:
        code = self.exit_code or 0
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def request_stop(self) -> None:
        if self._process and self.should_kill_process_group and self._restart_at is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses for zombies.
                os.killpg(self._process.pid, signal.SIGKILL)
        elif self._process:
            self._process.send_signal(self.stop_signal)

    def wait_for_exit(self, requested_at: float) -> None:
        if self._process is None:
            return
        try:
            self._process.wait(requested_at + self.grace_seconds - time.monotonic())
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process = None
        pids.remove_pid_file(self.directory, self.name)


class ForkedChildProcess(ChildProcess):
    def __init__(
        self, directory: DataDirectory, name: str, entry_point: Callable[[], None]
    ) -> None:
        super().__init__(directory, name, [])
        self._entry_point = entry_point

    def _spawn_process(self) -> Fork:
        return Fork(self._entry_point)


def stop_children(children: Sequence[ChildProcess]) -> None:
    requested_at = time.monotonic()
    for child in children:
        child.request_stop()
    for child in children:
        child.wait_for_exit(requested_at)
