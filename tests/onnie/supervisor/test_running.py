"""One instance, first started in a private directory with a long, non-ASCII path."""

import os
import signal
import socket
import stat
from contextlib import ExitStack

import psutil
import psycopg
import pytest
import redis

from tests.onnie.supervisor.probes import (
    CHILD_NAMES,
    connect,
    get_startup_error,
    is_healthy,
    run_query,
)
from tests.support.instance import Instance, find_free_port, wait_for


@pytest.fixture(scope="module")
def running_instance(tmp_path_factory):
    private_directory = tmp_path_factory.mktemp("closed")
    private_directory.chmod(0o700)
    unreachable_proxy = f"http://127.0.0.1:{find_free_port()}"
    env = {"http_proxy": unreachable_proxy, "no_proxy": "", "PGPORT": "1"}
    with Instance(
        private_directory / ("Zoë's data, 100% " + "long " * 20) / "onnie", env
    ) as instance:
        yield instance


def test_first_start_shows_progress_and_both_links(running_instance):
    assert "Creating the database" in running_instance.output
    assert (
        f"Onnie is running at {running_instance.url}\nSet it up at {running_instance.url}/"
        in running_instance.output
    )
    assert is_healthy(running_instance)


def test_only_the_owner_can_connect_to_the_services(running_instance):
    data_directory = running_instance.data_directory
    for path in (
        data_directory.valkey_socket,
        data_directory.postgres_socket_dir / ".s.PGSQL.5432",
    ):
        assert len(bytes(path)) <= 100
        assert path.is_socket()
        assert path.stat().st_mode & 0o077 == 0
    for path in (data_directory.path, data_directory.path.parents[1]):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert psutil.Process(running_instance.get_pid("postgres")).uids().effective != 0
    assert run_query(data_directory.owner_url, "SHOW listen_addresses") == [("",)]
    assert psutil.Process(running_instance.get_pid("valkey")).net_connections("inet") == []


def test_the_database_is_durable_and_the_broker_is_not(running_instance):
    sql = "SELECT current_setting('fsync'), upper('é'), '[0,3]'::vector <-> '[4,0]'"
    assert run_query(running_instance.data_directory.database_url, sql) == [("on", "É", 5)]
    with redis.from_url(running_instance.data_directory.redis_url) as valkey:
        assert valkey.config_get("save", "appendonly", "maxmemory-policy") == {
            "save": "",
            "appendonly": "no",
            "maxmemory-policy": "noeviction",
        }


def test_the_application_role_has_no_privileges(running_instance):
    sql = """SELECT rolsuper OR rolbypassrls OR rolcreaterole OR rolcreatedb,
                    EXISTS (SELECT FROM pg_class WHERE relowner = r.oid)
             FROM pg_roles r WHERE rolname = current_user"""
    assert run_query(running_instance.data_directory.database_url, sql) == [(False, False)]


def test_failed_statements_write_no_text_to_the_log(running_instance):
    with connect(running_instance.data_directory.owner_url) as connection:
        with pytest.raises(psycopg.DataError, match="my secret"):
            connection.execute("SELECT 'my secret'::uuid")
        connection.execute("DO $$ BEGIN RAISE LOG 'marker' USING DETAIL = 'my secret'; END $$")
    log_text = (running_instance.data_directory.path / "logs/postgres.log").read_text()
    assert "marker" in log_text
    assert "my secret" not in log_text


def test_500_connections_can_wait_for_a_busy_web_server(running_instance):
    web_process = psutil.Process(running_instance.get_pid("web"))
    with ExitStack() as exit_stack:
        web_process.suspend()
        exit_stack.callback(web_process.resume)
        for _ in range(500):
            exit_stack.enter_context(
                socket.create_connection((running_instance.host, running_instance.port), 10)
            )
    assert is_healthy(running_instance)


def test_a_second_instance_on_the_data_directory_fails_without_side_effects(running_instance):
    initial_pids = [running_instance.get_pid(name) for name in CHILD_NAMES]
    second_instance = Instance(running_instance.data_directory.path)
    assert "already running on the data directory" in get_startup_error(second_instance)
    assert len(second_instance.output.splitlines()) == 1
    assert [running_instance.get_pid(name) for name in CHILD_NAMES] == initial_pids


@pytest.mark.parametrize("name", CHILD_NAMES)
def test_a_killed_child_is_restarted(running_instance, name):
    old_pid = running_instance.get_pid(name)
    os.kill(old_pid, signal.SIGKILL)
    wait_for(
        lambda: running_instance.get_pid(name) not in (old_pid, None),
        lambda: running_instance.output,
    )
    wait_for(lambda: is_healthy(running_instance), lambda: running_instance.output)
    assert f"The {name} process was killed by signal 9" in running_instance.output
