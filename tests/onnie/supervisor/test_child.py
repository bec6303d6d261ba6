import os
import shutil
import sys

import psutil
import pytest

from onnie.supervisor import pids
from onnie.supervisor.child import ChildProcess, stop_children
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError
from tests.support.instance import wait_for


@pytest.fixture
def data_directory(tmp_path):
    return DataDirectory(tmp_path / "data")


def start_python_child(data_directory, code):
    child = ChildProcess(
        data_directory, "subject", [sys.executable, "-uc", code], has_log_file=True
    )
    child.start()
    return child


def test_a_crashing_child_is_restarted_with_backoff(data_directory, capsys):
    child, lines = start_python_child(data_directory, "exit(3)"), []

    def has_exited_three_times():
        child.restart_if_exited()
        lines.extend(capsys.readouterr().err.splitlines())
        return len(lines) >= 3

    wait_for(has_exited_three_times)
    assert lines == [
        f"The subject process exited with status 3. Restarting it{delay_suffix}."
        for delay_suffix in ("", " in 0.5 s", " in 1 s")
    ]


def test_a_child_that_ignores_sigterm_is_killed(data_directory):
    child = start_python_child(
        data_directory,
        "import signal; signal.signal(15, signal.SIG_IGN); print('deaf'); signal.pause()",
    )
    child.grace_seconds = 0.1
    wait_for(child.log_path.read_text)
    process = pids.find_process(data_directory, "subject")
    stop_children([child])
    assert not process.is_running()


def test_a_failed_start_reports_the_log_error(data_directory):
    child = start_python_child(
        data_directory, "print('hello'); print('FATAL: no disk'); print('bye')"
    )
    with pytest.raises(StackError, match="Could not start subject: FATAL: no disk"):
        child.wait_until(lambda: False)


def test_a_reused_pid_is_ignored(data_directory):
    child = start_python_child(data_directory, "import signal; signal.pause()")
    pid_file, pid = (
        data_directory.path / "run/subject.pid",
        pids.find_process(data_directory, "subject").pid,
    )
    assert psutil.Process(pid).create_time() != psutil.Process().create_time()
    pid_file.write_text(pid_file.read_text().replace(str(pid), str(os.getpid()), 1))
    recorded_process = pids.find_process(data_directory, "subject")
    stop_children([child])
    assert recorded_process is None


def test_a_copied_data_directory_ignores_the_originals_pid_files(data_directory, tmp_path):
    pids.write_pid_file(data_directory, "subject", os.getpid())
    copied_directory = DataDirectory(shutil.copytree(data_directory.path, tmp_path / "copy"))
    assert pids.find_processes(data_directory) == {"subject": psutil.Process()}
    assert pids.find_processes(copied_directory) == {}
