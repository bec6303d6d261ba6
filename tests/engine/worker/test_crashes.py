"""Recovery from killed processes and lost leases. `onnie up` restarts the processes."""

import os
import signal
import time

import pytest
import redis
from django.conf import settings
from django.db import connections, transaction

from tests.support.clients import create_http_client
from tests.support.instance import suspend_process, wait_for
from tests.support.scripted_model import Call, Completion, Gate

PLAN_CALL = Call("update_plan", {"steps": []})
# With the error by which Postgres ends the transaction of a frozen worker.
FAIL_FIRST_INSERT_SQL = """
    CREATE SCHEMA faults;
    CREATE SEQUENCE faults.attempts;
    CREATE FUNCTION faults.fail_once() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        IF nextval('faults.attempts') = 1 THEN RAISE idle_in_transaction_session_timeout; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER fail_once BEFORE INSERT ON workspaces_pages
    FOR EACH ROW EXECUTE FUNCTION faults.fail_once()
"""
BLOCKED_BACKENDS_SQL = (
    "FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
)


@pytest.fixture(autouse=True)
def _wait_for_health_after_test(site):
    yield
    wait_for(
        lambda: create_http_client(site).get("/healthz").status_code == 200, lambda: site.output
    )


@pytest.mark.parametrize(
    ("signal_number", "expected_crashes"), [(signal.SIGKILL, 1), (signal.SIGTERM, 0)]
)
def test_a_turn_resumes_after_a_worker_exit_with_one_reply(
    site, alice, model, signal_number, expected_crashes
):
    model.queue_steps(
        PLAN_CALL,
        Completion("A false start", Gate()),
        Completion("The reply"),
        Completion("The next"),
    )
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        first_execution_id, queued_execution_id = chat.send("Hi"), chat.send("More")
        socket.read_until_text("A false start")

        os.kill(site.get_pid("worker"), signal_number)

        assert socket.read_until("execution_end")["status"] == "completed"
    chat.wait_for_execution(queued_execution_id)

    assert socket.replies == ["", "The reply"]
    replies = [text for role, text in chat.get_transcript() if role == "assistant"]
    assert replies == ["", "The reply", "The next"]
    assert chat.get_event(first_execution_id, "plan_update")
    assert model.bodies[1] == model.bodies[2]
    assert [row["estimated"] for row in chat.wait_for_execution(first_execution_id)["ledger"]] == [
        False,
        True,
        False,
    ]
    assert alice.run_sql("SELECT max(crashes) FROM engine_executions") == [(expected_crashes,)]


def test_a_turn_that_crashes_three_times_fails_and_can_be_retried(alice, model):
    gates = [Gate(), Gate(), Gate()]
    model.queue_steps(*map(Completion, gates), Completion("At last"))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")

    for gate in gates:
        assert gate.reached_event.wait(60)
        # The sweep treats a worker that holds no advisory lock as crashed.
        alice.run_sql("UPDATE engine_executions SET worker = -1 RETURNING 1")
        alice.run_sql("SELECT onnie.sweep()")

    assert chat.wait_for_execution(execution_id)["reason"] == "crashed"
    chat.wait_for_execution(chat.post_action(execution_id, "retry"))
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "At last")]


def test_a_worker_that_lost_its_lease_writes_nothing(alice, model):
    original_run_gate, resumed_run_gate = Gate(), Gate()
    model.queue_steps(Completion("Old", original_run_gate), Completion("New", resumed_run_gate))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert original_run_gate.reached_event.wait(30)

    alice.run_sql("UPDATE engine_executions SET worker = -1 RETURNING 1")
    alice.run_sql("SELECT onnie.sweep()")
    assert resumed_run_gate.reached_event.wait(30)
    original_run_gate.open()
    resumed_run_gate.open()

    chat.wait_for_execution(execution_id)
    assert chat.get_event(execution_id, "execution_end")["data"]["status"] == "completed"
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "New")]


def test_flushing_valkey_loses_no_data(site, alice, model):
    chat = alice.create_chat()
    valkey = redis.Redis.from_url(settings.REDIS_URL)
    with suspend_process(site.get_pid("worker")):
        assert create_http_client(site).get("/healthz").json() == {
            "status": "the worker does not respond"
        }
        execution_id = chat.send("Hi")
        valkey.flushall()

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "OK")]


def test_turns_start_and_finish_while_valkey_is_down(site, alice, model):
    gate = Gate()
    model.queue_steps(Completion("One ", gate, "two"), Completion("Three"))
    chat, other_chat = alice.create_chat(), alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Hi")
        socket.read_until_text("One ")
        with suspend_process(site.process.pid):
            os.kill(site.get_pid("valkey"), signal.SIGKILL)
            execution_id = other_chat.send("Hi")
            gate.open()
            assert socket.read_until("execution_end")["status"] == "completed"
            assert other_chat.wait_for_execution(execution_id)["status"] == "completed"
            assert create_http_client(site).get("/healthz").status_code == 503

    assert socket.replies == ["One two"]
    model.queue_steps(Completion("Live again", Gate()))
    with other_chat.open_socket(after=3) as socket:
        other_chat.send("Hi")
        socket.read_until_text("Live again")


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_send_does_not_wait_for_an_unresponsive_valkey(site, alice, signal_number):
    chats = [alice.create_chat() for _ in range(3)]
    valkey_pid = site.get_pid("valkey")
    with suspend_process(site.process.pid):
        os.kill(valkey_pid, signal_number)
        try:
            started_at = time.monotonic()
            execution_ids = [chat.send("Hi") for chat in chats]
            elapsed_seconds = time.monotonic() - started_at
        finally:
            os.kill(valkey_pid, signal.SIGCONT)

    assert elapsed_seconds < 4  # Below one timeout of the broker's connection.
    for chat, execution_id in zip(chats, execution_ids, strict=True):
        assert chat.wait_for_execution(execution_id)["status"] == "completed"


@pytest.mark.parametrize("calls", [[], [Call("explore_tasks")]])
def test_a_reply_whose_commit_loses_its_connection_is_stored_once(alice, model, calls):
    model.queue_steps(Completion("Once", gate := Gate(), calls=calls))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    with transaction.atomic(using="owner"), connections["owner"].cursor() as cursor:
        cursor.execute("SELECT FROM engine_chats WHERE id = %s FOR UPDATE", [chat.id])
        gate.open()
        wait_for(
            lambda: (
                cursor.execute(f"SELECT pg_terminate_backend(pid) {BLOCKED_BACKENDS_SQL}").rowcount
            )
        )

    execution = chat.wait_for_execution(execution_id)
    assert (execution["status"], len(execution["ledger"])) == ("completed", len(model.requests))
    assert len(model.requests) == 1 + len(calls)


def test_a_worker_resumed_after_sigstop_bills_the_received_reply(site, alice, model):
    model.queue_steps(
        Completion("Old", gate := Gate(), usage=(111, 1)), Completion("New", usage=(222, 1))
    )
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    with suspend_process(site.get_pid("worker")):
        alice.run_sql("UPDATE engine_executions SET worker = -1 RETURNING 1")
        alice.run_sql("SELECT onnie.sweep()")
        gate.open()

    input_tokens_sql = "SELECT input_tokens FROM engine_token_ledger ORDER BY 1"
    wait_for(lambda: alice.run_sql(input_tokens_sql) == [(111,), (222,)])
    chat.wait_for_execution(execution_id)
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "New")]


def test_a_worker_resumed_after_sigstop_continues_a_run_that_nobody_claimed(site, alice, model):
    model.queue_steps(Completion("Once", gate := Gate()))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    with suspend_process(site.get_pid("worker")):
        alice.run_sql("UPDATE engine_executions SET lease_expires_at = now() RETURNING 1")
    wait_for(
        lambda: alice.run_sql("SELECT 1 FROM engine_executions WHERE lease_expires_at > now()")
    )
    gate.open()

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert (chat.get_transcript()[-1], len(model.requests)) == (("assistant", "Once"), 1)


def test_a_tool_call_is_retried_after_an_idle_transaction_timeout(alice, model):
    model.queue_steps(Call("create_page", {"title": "Frozen", "body": "Once"}))
    with connections["owner"].cursor() as cursor:
        cursor.execute(FAIL_FIRST_INSERT_SQL)
        try:
            execution = alice.create_chat().run_turn("Go")
        finally:
            cursor.execute("DROP SCHEMA faults CASCADE")

    assert (execution["status"], alice.list("pages", "title")) == ("completed", ["Frozen"])


def test_a_checkpoint_locks_its_chat_before_its_execution(alice, model):
    """Actions lock in this order too. With the reverse order, Stop could deadlock with it."""
    model.queue_steps(Completion(gate := Gate()))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    with transaction.atomic(using="owner"), connections["owner"].cursor() as cursor:
        cursor.execute("SELECT FROM engine_chats WHERE id = %s FOR UPDATE", [chat.id])
        gate.open()
        wait_for(lambda: cursor.execute(f"SELECT {BLOCKED_BACKENDS_SQL}").rowcount)
        cursor.execute("SET LOCAL lock_timeout = '500ms'")
        cursor.execute("SELECT FROM engine_executions WHERE id = %s FOR UPDATE", [execution_id])

    assert chat.wait_for_execution(execution_id)["status"] == "completed"


def test_a_stale_pooled_connection_is_replaced(alice):
    for _ in range(3):  # Each was just used, so only the server's termination message reveals it.
        [(pid,)] = alice.run_sql("SELECT pg_backend_pid()")
        with connections["owner"].cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])

        assert [alice.run_sql("SELECT 1") for _ in range(9)] == [[(1,)]] * 9


def test_claims_of_a_suspended_worker_block_no_other_turn(site, alice):
    chats = [alice.create_chat() for _ in range(9)]  # More than a worker has connections.

    with transaction.atomic(using="owner"), connections["owner"].cursor() as cursor:
        with suspend_process(site.get_pid("worker")):
            execution_ids = [chat.send("Hi") for chat in chats]
            cursor.execute(
                "SELECT FROM engine_executions WHERE id = ANY (%s::uuid[]) FOR UPDATE",
                [execution_ids],
            )
        assert alice.create_chat().run_turn("Hi")["status"] == "completed"

    assert {
        chat.wait_for_execution(execution_id)["status"]
        for chat, execution_id in zip(chats, execution_ids, strict=True)
    } == {"completed"}
