"""Runs a function in a forked process, with the subset of Popen's API that ChildProcess uses."""

import multiprocessing
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress

import psutil

SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Fork:
    """The calling process must have no other thread, and no connection to a service."""

    def __init__(self, entry_point: Callable[[], None]) -> None:
        self._process = multiprocessing.get_context("fork").Process(
            target=_run_forked, args=[entry_point]
        )
        # Block them until the child has reset the inherited handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        self.pid = self._process.pid or 0

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, signal_number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal_number)

    def wait(self, timeout: float | None = None) -> None:
        self._process.join(timeout and max(timeout, 0))
        if self.poll() is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout or 0)


def _run_forked(entry_point: Callable[[], None]) -> None:
    os.setsid()  # Ctrl+C reaches only the supervisor, which stops its children in order.
    for signal_number in SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    # An inherited lock would outlive a killed supervisor, and block the next one from starting.
    null_fd = os.open(os.devnull, os.O_RDONLY)
    for file in psutil.Process().open_files():
        if file.path.endswith(".lock"):
            with suppress(OSError):
                os.dup2(null_fd, file.fd, inheritable=False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    entry_point()
