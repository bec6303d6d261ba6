"""`onnie up`: start everything, keep it running, and stop it in order."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType

import psutil
from filelock import FileLock, Timeout

from onnie.supervisor import pids
from onnie.supervisor.address import Address
from onnie.supervisor.application import create_application_children
from onnie.supervisor.child import ChildProcess, print_progress, stop_children
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError
from onnie.supervisor.local_model.manager import LocalModelManager
from onnie.supervisor.services import close_connections, kill_orphans, run_migrations, run_services

TICK_INTERVAL_SECONDS = 0.2
SLOW_START_SECONDS = 60


class Supervisor:
    def __init__(self, directory: DataDirectory, address: Address) -> None:
        self.directory = directory
        self.address = address
        self._is_stopping = False

    def run(self, on_ready: Callable[[], None]) -> None:
        """Return after Ctrl+C, SIGTERM or a closed terminal, with everything stopped."""
        signal.signal(signal.SIGINT, self._handle_signal)
        signal.signal(signal.SIGTERM, self._handle_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(signal.SIGHUP, self._handle_signal)
        with suppress(KeyboardInterrupt), ExitStack() as exit_stack:
            try:
                self._supervise_children(exit_stack, on_ready)
            finally:
                self._is_stopping = True

    def _supervise_children(self, exit_stack: ExitStack, on_ready: Callable[[], None]) -> None:
        self._lock_directory(exit_stack)
        # Ctrl+C can arrive after a child is forked but before its pid is recorded.
        exit_stack.callback(lambda: pids.kill_processes(psutil.Process().children(recursive=True)))
        kill_orphans(self.directory)  # They may hold the port.
        self.address.check_port_free()

        services = exit_stack.enter_context(run_services(self.directory))
        exit_stack.callback(close_connections)
        run_migrations()

        model_manager = LocalModelManager(self.directory)
        exit_stack.callback(model_manager.stop)
        model_manager.reconcile_state()  # Overwrites the stale status of the previous run.
        pids.write_pid_file(self.directory, pids.SUPERVISOR_NAME, os.getpid())
        exit_stack.callback(pids.remove_pid_file, self.directory, pids.SUPERVISOR_NAME)

        close_connections()
        application = create_application_children(self.directory, self.address)
        exit_stack.callback(stop_children, application)
        for child in application:
            child.start()
        self._wait_until_healthy([*services, *application])
        on_ready()
        close_connections()

        while not self._is_stopping:
            for child in [*services, *application]:
                child.restart_if_exited()
            model_manager.reconcile_state()
            self.directory.link_sockets()  # In case /tmp was cleaned.
            time.sleep(TICK_INTERVAL_SECONDS)

    def _lock_directory(self, exit_stack: ExitStack) -> None:
        try:
            lock_path = self.directory.ensure_subdirectory("run") / "up.lock"
            exit_stack.enter_context(FileLock(lock_path, timeout=0))
        except Timeout:
            raise StackError(
                f"Onnie is already running on the data directory {self.directory.path}. "
                "Stop it, or set ONNIE_DATA_DIR to another."
            ) from None

    def _wait_until_healthy(self, children: list[ChildProcess]) -> None:
        next_notice = time.monotonic() + SLOW_START_SECONDS
        is_healthy = False
        while not is_healthy:
            time.sleep(0.05)
            is_healthy = self.address.is_responding("/healthz", timeout=5)
            for child in children:
                child.raise_if_dead()
            if time.monotonic() > next_notice:
                print_progress(f"Still waiting for {self.address.url}/healthz to answer 200 …")
                next_notice += SLOW_START_SECONDS

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        # Only once, so that a second Ctrl+C cannot interrupt the shutdown and leave orphans.
        if not self._is_stopping:
            self._is_stopping = True
            raise KeyboardInterrupt
