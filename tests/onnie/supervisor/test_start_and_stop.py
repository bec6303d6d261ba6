import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from onnie.supervisor import pids
from onnie.supervisor.programs import SERVICES_BUNDLE
from tests.onnie.supervisor.probes import CHILD_NAMES, get_startup_error, is_healthy, run_query
from tests.support.instance import REPO_ROOT, Instance, find_free_port, wait_for

ONE_OFF_COMMAND = """
import os, django
os.environ["DJANGO_SETTINGS_MODULE"] = "onnie.settings"
django.setup()
from django.db import connection
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.services import ensure_services
with ensure_services(DataDirectory.from_environment()), connection.cursor() as cursor:
    print(cursor.execute("SELECT current_user, to_regclass('django_migrations')").fetchone())
"""


def run_one_off_command(instance, **options):
    command = [sys.executable, "-c", ONE_OFF_COMMAND]
    options |= {"env": instance.env, "cwd": REPO_ROOT, "timeout": 120}
    output = subprocess.check_output(command, text=True, **options)
    assert output == "('onnie_app', 'django_migrations')\n"


def assert_stops_cleanly(instance, signal_number):
    processes = instance.list_processes()
    assert instance.stop(signal_number) == 0
    assert "Traceback" not in instance.output
    assert not any(map(pids.is_alive, processes))
    assert pids.find_processes(instance.data_directory) == {}
    assert not (instance.data_directory.path / "postgres/postmaster.pid").exists()


def test_sigterm_stops_all_processes(instance):
    assert_stops_cleanly(instance.start(), signal.SIGTERM)


def test_sigint_during_startup_stops_all_processes(instance):
    instance.spawn_process()
    wait_for(lambda: instance.get_pid("web"))
    assert_stops_cleanly(instance, signal.SIGINT)


def test_recovers_after_all_processes_are_killed(instance):
    instance.start()
    run_query(instance.data_directory.owner_url, "CREATE TABLE kept AS SELECT 42")
    cluster = instance.data_directory.path / "postgres"
    instance.kill_all_processes()

    # Postgres's pid now belongs to an unrelated process of the same user.
    user = cluster.stat().st_uid
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user) as unrelated_process:
        for lock_path in (cluster / "postmaster.pid", cluster / ".s.PGSQL.5432.lock"):
            lock_path.write_text(
                f"{unrelated_process.pid}\n" + lock_path.read_text().partition("\n")[2]
            )
        instance.start()
        assert unrelated_process.poll() is None
    assert run_query(instance.data_directory.owner_url, "TABLE kept") == [(42,)]


def test_recovers_after_only_the_supervisor_is_killed(instance):
    instance.start()
    orphan_processes = [psutil.Process(instance.get_pid(name)) for name in CHILD_NAMES]
    instance.stop(signal.SIGKILL)
    assert all(map(pids.is_alive, orphan_processes))
    assert is_healthy(instance.start())
    assert not any(map(pids.is_alive, orphan_processes))


def test_recovers_from_a_kill_while_creating_the_database(tmp_path):
    instance = Instance(tmp_path).spawn_process()
    wait_for((tmp_path / "postgres.new/PG_VERSION").exists)
    instance.kill_all_processes()
    run_one_off_command(instance)
    assert not (tmp_path / "postgres.new").exists()
    assert pids.find_processes(instance.data_directory) == {}


def test_a_one_off_command_uses_the_services_of_a_starting_instance(instance):
    instance.spawn_process()
    postgres = wait_for(lambda: instance.get_pid("postgres"))
    run_one_off_command(instance)
    assert instance.get_pid("postgres") == postgres


def test_external_services_replace_the_embedded_ones(instance, tmp_path):
    services_directory = instance.start().data_directory
    env = {
        "DATABASE_URL": services_directory.database_url,
        "DATABASE_OWNER_URL": services_directory.owner_url,
        "REDIS_URL": services_directory.redis_url,
        "ONNIE_CACHE_DIR": str(tmp_path / "cache"),
    }
    with Instance(tmp_path / "second", env) as second_instance:
        assert is_healthy(second_instance)
        assert set(pids.find_processes(second_instance.data_directory)) == {
            "supervisor",
            "web",
            "worker",
            "beat",
        }
    assert not (tmp_path / "cache").exists()


def test_an_unreachable_external_database_is_reported(tmp_path):
    url = f"postgres://onnie@127.0.0.1:{find_free_port()}/onnie"
    instance = Instance(tmp_path, {"DATABASE_URL": url, "DATABASE_OWNER_URL": url})
    assert "Cannot use the database" in get_startup_error(instance)


def test_a_port_in_use_is_reported(instance):
    with socket.create_server((instance.host, instance.port)):
        assert f"Port {instance.port} is already in use" in get_startup_error(instance)
    assert len(instance.output.splitlines()) == 1


def test_a_failed_download_is_reported(tmp_path):
    env = {
        "ONNIE_CACHE_DIR": str(tmp_path / "cache"),
        "ONNIE_CONDA_CHANNEL": f"http://127.0.0.1:{find_free_port()}/channel",
    }
    assert "Could not download Postgres and Valkey" in get_startup_error(
        Instance(tmp_path / "data", env)
    )


def test_a_partial_install_is_repeated_and_readable_by_postgres(instance, monkeypatch):
    with (
        tempfile.TemporaryDirectory() as cache_directory
    ):  # Unlike tmp_path, its parent is world-readable.
        Path(cache_directory).chmod(0o755)
        monkeypatch.setenv("ONNIE_CACHE_DIR", cache_directory)
        instance.env["ONNIE_CACHE_DIR"] = cache_directory
        SERVICES_BUNDLE.get_executable("postgres").parent.mkdir(parents=True)
        SERVICES_BUNDLE.get_executable("postgres").write_text("cut short")
        run_one_off_command(instance, umask=0o077)


def test_a_data_directory_of_another_postgres_version_is_rejected(instance):
    (instance.data_directory.path / "postgres/PG_VERSION").write_text("17\n")
    assert "from Postgres 17, but this Onnie runs Postgres 18" in get_startup_error(instance)


def test_a_corrupt_database_is_reported(instance):
    (instance.data_directory.path / "postgres/postgresql.conf").write_text("no such setting")
    assert "Could not start postgres" in get_startup_error(instance)
    assert pids.find_processes(instance.data_directory) == {}


def test_a_child_that_cannot_start_aborts_startup(instance, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, setproctitle\n"
        "setproctitle.setproctitle = lambda title: 'beat' in title and os._exit(7)\n"
    )
    instance.env["PYTHONPATH"] = str(tmp_path)
    assert "Could not start beat: it exited with status 7" in get_startup_error(instance)
    assert pids.find_processes(instance.data_directory) == {}
