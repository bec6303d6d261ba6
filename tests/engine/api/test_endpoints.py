"""The API's schema and pagination, and the query counts of its most used endpoints."""

from io import StringIO
from uuid import UUID

import pytest
from django.core.management import call_command
from django.test import Client

from engine.agent.loop import claim_and_execute
from engine.providers.connections import close_clients
from engine.worker.lease import Lease
from tests.support.instance import suspend_process
from tests.support.queries import capture_queries
from tests.support.scripted_model import Call
from workspaces.realtime.event_loop import submit_coroutine


@pytest.fixture
def client(alice):
    """An in-process client, so that the queries of a request can be counted."""
    return Client(headers={**alice.auth_headers, "Host": "localhost"})


@pytest.fixture
def run_turn_in_process(site, alice, client, model, settings):
    """Send a message and run its turn in-process. Return the execution and each step's queries."""
    settings.OPENAI_BASE_URL = model.url
    settings.ONNIE_MODELS = {("fast", "standard"): "scripted"}

    def run_turn(chat):
        path, body = f"/api/v1/chats/{chat.id}/messages/", {"content": "Hi"}
        with suspend_process(site.get_pid("worker")):
            with capture_queries() as send_queries:
                execution_id = UUID(
                    client.post(path, body, "application/json").json()["execution_id"]
                )
            with capture_queries() as turn_queries:
                claim_and_execute(Lease(execution_id), alice.user.id)
        return chat.wait_for_execution(execution_id), send_queries, turn_queries

    yield run_turn
    submit_coroutine(close_clients()).result(timeout=30)


@pytest.mark.parametrize(("earlier_turn_count", "expected_count"), [(0, 24), (1, 9), (5, 9)])
def test_query_counts_of_a_send_and_its_turn(
    alice, run_turn_in_process, earlier_turn_count, expected_count
):
    chat = alice.create_chat()
    for _ in range(earlier_turn_count):
        run_turn_in_process(chat)

    execution, send_queries, turn_queries = run_turn_in_process(chat)

    assert (execution["status"], len(send_queries), len(turn_queries)) == (
        "completed",
        4,
        expected_count,
    )


def test_query_counts_of_a_turn_with_a_tool_call(alice, model, run_turn_in_process):
    run_turn_in_process(chat := alice.create_chat())
    model.queue_steps(Call("update_plan", {"steps": []}))

    _, _, turn_queries = run_turn_in_process(chat)

    assert len(turn_queries) == 14


def test_a_turn_without_a_model_reports_setup_instructions(alice, run_turn_in_process, settings):
    settings.OPENAI_BASE_URL = ""
    execution, _, _ = run_turn_in_process(chat := alice.create_chat())

    assert (execution["status"], execution["reason"]) == ("failed", "no_model")
    assert "onnie model add" in execution["error"]
    assert chat.get_transcript() == [("user", "Hi")]


@pytest.mark.parametrize(("collection", "expected_count"), [("messages", 4), ("executions", 5)])
def test_list_endpoints_have_a_constant_query_count(
    alice, model, client, collection, expected_count
):
    chat = alice.create_chat()
    for _ in range(3):
        chat.run_turn("Hi")

    with capture_queries() as statements:
        assert client.get(f"/api/v1/chats/{chat.id}/{collection}/").status_code == 200

    assert len(statements) == expected_count


def test_lists_are_paginated_by_next_url(alice):
    expected_ids = [alice.create_chat().id for _ in range(3)][::-1]

    first_page = alice.get(f"workspaces/{alice.workspace_id}/chats/?limit=2")
    second_page = alice.get(first_page["next"])

    assert [chat["id"] for chat in first_page["results"] + second_page["results"]] == expected_ids
    assert second_page["next"] is None


def test_a_chat_is_renamed_and_changes_tier(alice, model):
    chat = alice.create_chat()
    alice.patch(f"chats/{chat.id}/", title="Kites", tier="pro")

    chat.wait_for_execution(chat.post_action(chat.run_turn("Hi")["id"], "edit", content="Hello"))

    assert alice.get(f"chats/{chat.id}/")["title"] == "Kites"
    assert model.requests[0]["model"] == "gpt-4o"


def test_a_title_derived_from_a_message_is_updated_by_its_edit(alice, model):
    chat = alice.create_chat()

    chat.wait_for_execution(
        chat.post_action(chat.run_turn("Pasted by mistake")["id"], "edit", content="Hello")
    )

    assert alice.get(f"chats/{chat.id}/")["title"] == "Hello"


def test_the_schema_is_valid_and_has_no_warnings(alice):
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=StringIO())

    assert "/api/v1/chats/{chat_id}/messages/" in alice.get("schema/")["paths"]
