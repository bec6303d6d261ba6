"""Runs the real `onnie up` in a subprocess."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from socket import socket

import psutil

from onnie.supervisor import pids
from onnie.supervisor.data_directory import DataDirectory

REPO_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 200

# Variables that the developer's shell or the test run may have set for another instance.
EXCLUDED_ENV_PREFIXES = (
    "ONNIE_",
    "OPENAI_",
    "DATABASE_",
    "REDIS_URL",
    "DJANGO_",
    "LLAMA_",
    "EMAIL_URL",
    "PYTHONDONTWRITEBYTECODE",  # Each subprocess would compile the project again.
)
INHERITED_ENV_NAMES = ("ONNIE_CACHE_DIR", "ONNIE_CONDA_CHANNEL", "ONNIE_POSTGRES_USER")


def find_free_port():
    with socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


def wait_for(condition, get_details=lambda: ""):
    """Poll until `condition()` is truthy, and return its value."""
    started_at = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - started_at
        assert elapsed_seconds < TIMEOUT_SECONDS, (
            f"Timed out after {TIMEOUT_SECONDS} s. {get_details()}"
        )
        time.sleep(
            min(0.03 + elapsed_seconds / 20, 0.3)
        )  # Polling takes CPU time from the instance.
    return value


@contextmanager
def suspend_process(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Instance:
    """An `onnie up` process. As a context manager, it starts on entry and stops on exit."""

    base_command, cwd = (sys.executable, "-m", "onnie"), REPO_ROOT

    def __init__(self, data_directory_path, env=None, *, host="127.0.0.1", port=None):
        self.data_directory = DataDirectory(Path(data_directory_path).resolve())
        self.host = host
        self.port = port or find_free_port()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        inherited_env = {
            name: value
            for name, value in os.environ.items()
            if name in INHERITED_ENV_NAMES or not name.startswith(EXCLUDED_ENV_PREFIXES)
        }
        self.env = {**inherited_env, "ONNIE_DATA_DIR": str(data_directory_path), **(env or {})}
        self.process = None
        self._log = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    @property
    def output(self):
        """The combined stdout and stderr since the latest start."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def spawn_process(self):
        """Start the process without waiting until it is ready."""
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (read after the process ends)
        self.process = subprocess.Popen(
            [*self.base_command, "up", "--host", self.host, "--port", str(self.port)],
            cwd=self.cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        return self

    def start(self):
        self.spawn_process()
        try:
            self.wait_for_output("Onnie is running at")
        except BaseException:
            self.stop()
            raise
        return self

    def wait_for_output(self, text):
        wait_for(
            lambda: text in self.output or self.process.poll() is not None, lambda: self.output
        )
        assert text in self.output, self.output

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number` to the supervisor and return its exit status."""
        if self.process is None:
            return None
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill_all_processes()
            raise

    def run(self, *args, timeout=TIMEOUT_SECONDS, **options):
        """Run another `onnie` command on the same data directory."""
        return subprocess.run(
            [*self.base_command, *map(str, args)],
            cwd=self.cwd,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )

    def get_pid(self, name):
        """Return the pid of web, worker, beat, postgres, valkey or llama; None if it is down."""
        process = pids.find_process(self.data_directory, name)
        return process and process.pid

    def kill_child(self, name):
        """Send SIGKILL to the child process `name`. The supervisor restarts it."""
        os.kill(wait_for(lambda: self.get_pid(name)), signal.SIGKILL)

    def list_processes(self):
        """Return the supervisor and all its descendants."""
        return (
            pids.get_process_tree(psutil.Process(self.process.pid))
            if self.process.poll() is None
            else []
        )

    def kill_all_processes(self):
        self.process.send_signal(signal.SIGSTOP)  # So that it spawns no child during the kill.
        pids.kill_processes(
            [*self.list_processes(), *pids.find_processes(self.data_directory).values()]
        )
        self.process.kill()
        self.process.wait(TIMEOUT_SECONDS)
