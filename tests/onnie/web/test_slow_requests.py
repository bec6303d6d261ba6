"""Slow requests hold no pooled connection or web thread. tests/bench/server.py has the timings."""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from django.db import connections

from tests.support import load
from tests.support.clients import ApiClient, create_http_client
from tests.support.cluster import copy_migrated_cluster
from tests.support.instance import Instance, wait_for
from tests.support.scripted_model import Call

REQUEST_COUNT = 20  # The pool has 8 connections.


@pytest.fixture
def table(alice):
    return alice.create("tables", name="Deals", columns=[{"name": "Index", "type": "number"}])


@contextmanager
def run_while_locked(table, function, request_count):
    """Yield the futures of `function(index)`. After the block, unlock `table` and wait for them."""
    with ExitStack() as exit_stack, load.hold_row_lock("workspaces_tables", table.id):
        yield exit_stack.enter_context(load.run_concurrently(function, request_count))


def assert_is_responsive(user_client, futures):
    """A chat turn needs a connection in both the web process and the worker."""
    assert user_client.create_chat().run_turn("Hi")["status"] == "completed"
    assert not any(future.done() for future in futures)


def list_indexes(user_client, table):
    return sorted(values["Index"] for values in user_client.list(f"{table.path}records", "values"))


def find_request_processes(site):
    [fork_server] = psutil.Process(site.get_pid("web")).children()
    return fork_server.children()


def test_no_response_is_lost_under_cpu_contention(site, alice):
    def count_statuses(_):
        with create_http_client(site, headers=alice.auth_headers) as client:
            return Counter(client.get("/api/v1/me/", timeout=20).status_code for _ in range(125))

    with load.occupy_cpus(max_seconds=120), load.run_concurrently(count_statuses, 8) as futures:
        assert sum((future.result() for future in futures), Counter()) == {200: 1000}


def test_requests_that_wait_for_a_row_lock_write_once(alice, model, table):
    def add_record(index):
        return alice.post(f"{alice.workspace_path}/{table.path}records/", values={"Index": index})

    with run_while_locked(table, add_record, REQUEST_COUNT) as futures:
        time.sleep(0.5)  # Until they have all reached the lock.
        assert_is_responsive(alice, futures)
    assert {future.result().status_code for future in futures} == {201}
    assert list_indexes(alice, table) == [*range(REQUEST_COUNT)]


def test_turns_that_wait_for_a_row_lock_write_once_and_can_be_stopped(alice, model, table):
    calls = [
        Call("write_records", {"table_id": table.id, "records": [{"Index": index}]})
        for index in range(REQUEST_COUNT + 1)
    ]
    model.queue_steps(*calls)
    *chats, stopped_chat = [alice.create_chat() for _ in calls]
    with load.hold_row_lock("workspaces_tables", table.id):
        execution_ids = [chat.send("Go") for chat in chats]
        wait_for(lambda: len(model.requests) == REQUEST_COUNT)
        stopped_id = stopped_chat.send("Go")
        wait_for(
            lambda: any(
                event["type"] == "tool_call" for event in stopped_chat.list_events(stopped_id)
            )
        )
        assert_is_responsive(alice, [])
        assert (
            stopped_chat.wait_for_execution(stopped_chat.post_action(stopped_id, "stop"))["reason"]
            == "stopped"
        )
    for chat, execution_id in zip(chats, execution_ids, strict=True):
        assert chat.wait_for_execution(execution_id)["status"] == "completed"
        assert chat.get_event(execution_id, "tool_result")["data"]["ok"]
    assert list_indexes(alice, table) == [*range(REQUEST_COUNT)]


def test_a_hung_mcp_server_does_not_block_other_requests(alice, model):
    def register_server(index):
        url = f"http://localhost:{port}/mcp"
        return alice.post(f"{alice.workspace_path}/mcp-servers/", name=f"hung{index}", url=url)

    with ExitStack() as exit_stack, load.run_unresponsive_server() as (port, accepted_connections):
        futures = exit_stack.enter_context(load.run_concurrently(register_server, REQUEST_COUNT))
        wait_for(lambda: len(accepted_connections) >= REQUEST_COUNT)
        assert_is_responsive(alice, futures)
    assert {future.result().status_code for future in futures} == {400}


def test_one_users_imports_are_queued_without_exhausting_the_process_pool(
    site, alice, model, table
):
    def import_row(index):
        return alice.upload_file("tables/import", f"Index\n{index}\n".encode(), table_id=table.id)

    with run_while_locked(table, import_row, 6) as futures:
        wait_for(lambda: len(find_request_processes(site)) >= 2)
        assert alice.add_member("member").upload_file("files", b"Text", "a.txt").status_code == 201
        assert_is_responsive(alice, futures)
        wait_for(lambda: len(find_request_processes(site)) == 2)
    assert {future.result().status_code for future in futures} == {201}
    assert list_indexes(alice, table) == [*range(6)]


def test_a_killed_request_process_returns_an_error_and_stores_nothing(site, alice, table):
    def import_row(_):
        return alice.upload_file("tables/import", b"Index\n1\n", table_id=table.id)

    with run_while_locked(table, import_row, 1) as [future]:
        [process] = wait_for(lambda: find_request_processes(site))
        process.kill()
        assert future.result().status_code == 500
    assert list_indexes(alice, table) == []
    assert import_row(0).status_code == 201


def test_a_slow_statement_is_rerun_in_a_subprocess(site, alice, table):
    with connections["owner"].cursor() as owner:
        owner.execute(f"""
            CREATE FUNCTION delay_insert() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';
            CREATE TRIGGER delay_insert BEFORE INSERT ON workspaces_records FOR EACH ROW
            WHEN (NEW.table_id = '{table.id}') EXECUTE FUNCTION delay_insert()
        """)
        path = f"{alice.workspace_path}/{table.path}records/"
        try:
            with load.run_concurrently(lambda _: alice.post(path, values={"Index": 1}), 1) as [
                request_future
            ]:
                wait_for(lambda: find_request_processes(site) or request_future.done())
                assert not request_future.done()
        finally:
            owner.execute("DROP FUNCTION delay_insert CASCADE")
    assert (request_future.result().status_code, list_indexes(alice, table)) == (201, [1])


def test_requests_tolerate_a_hung_embedder_and_a_killed_fork_server(tmp_path):
    """Both need an instance of their own."""

    def add_memory(index):
        return client.post(
            f"{client.workspace_path}/memories/", content=f"Shelf {index} holds the beans."
        )

    with ExitStack() as exit_stack:
        with load.run_unresponsive_server() as (port, accepted_connections):
            environment = {"ONNIE_EMBEDDING_URL": f"http://127.0.0.1:{port}/v1"}
            site = exit_stack.enter_context(Instance(copy_migrated_cluster(tmp_path), environment))
            client = ApiClient.create_via_cli(site)
            assert client.list("memories") == []
            futures = exit_stack.enter_context(load.run_concurrently(add_memory, REQUEST_COUNT))
            wait_for(
                lambda: (
                    len(accepted_connections) >= REQUEST_COUNT
                    or any(pending_future.done() for pending_future in futures)
                )
            )
            assert len(accepted_connections) >= REQUEST_COUNT
            assert client.list("memories") == []
        assert {future.result().status_code for future in futures} == {201}

        [fork_server] = psutil.Process(site.get_pid("web")).children()
        fork_server.kill()
        wait_for(lambda: fork_server.status() == psutil.STATUS_ZOMBIE)
        assert client.upload_file("files", b"Text", "a.txt").status_code == 201
