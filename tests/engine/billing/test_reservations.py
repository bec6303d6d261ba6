"""Each call first reserves its maximum cost. The pro tier costs 2.5 and 10 per million tokens."""

import json
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
from django.db import IntegrityError
from django.test import Client

from engine.learning.background import BackgroundModelClient, ModelUnavailableError
from engine.providers.connections import close_clients
from engine.providers.types import Message, Request
from memory.embeddings import service
from tests.support.clients import post_form as submit_form
from tests.support.instance import wait_for
from tests.support.scripted_model import Completion, Gate, RawResponse
from tests.support.servers import run_http_server
from workspaces.realtime.event_loop import submit_coroutine

pytestmark = pytest.mark.usefixtures("cancel_task_runs")

LEDGER_SQL = "SELECT input_tokens, credits, estimated FROM engine_token_ledger ORDER BY created_at"


def get_spent_credits(admin):
    [spent_credits] = admin.list("budgets", "spent")
    assert admin.get(f"{admin.workspace_path}/usage/")["credits"] == pytest.approx(spent_credits)
    return spent_credits


def test_parallel_calls_that_use_their_full_output_limit_do_not_exceed_the_budget(
    alice, bob, create_budget, model
):
    create_budget("0.45")
    gate = Gate()
    model.default_handler = lambda body: Completion(
        gate, "Long", usage=(len(json.dumps(body)) // 4, body["max_tokens"])
    )
    chats = [user_client.create_chat(tier="pro") for user_client in [alice, bob] * 6]

    executions = [(chat, chat.send("Hi")) for chat in chats]
    retries_sql = "SELECT FROM engine_execution_events WHERE type = 'retry'"
    wait_for(
        lambda: (
            len(model.requests) + len(alice.run_sql(retries_sql) + bob.run_sql(retries_sql)) == 12
        )
    )
    assert len(model.requests) == 4
    gate.open()

    assert {
        chat.wait_for_execution(execution_id)["reason"] for chat, execution_id in executions
    } == {"", "budget"}
    assert 0.4 < get_spent_credits(alice) <= 0.45


def test_blocked_calls_run_when_reserved_credits_are_released(alice, create_budget, model):
    create_budget("0.05")  # Enough for one reservation at a time.
    model.queue_steps(Completion("First", gate := Gate()))
    first_chat, second_chat = alice.create_chat(tier="pro"), alice.create_chat(tier="pro")
    first_chat.send("Hi")
    assert gate.reached_event.wait(30)

    with second_chat.open_socket() as socket:
        second_chat.send("Hi")
        assert "reserved the budget" in socket.read_until("retry")["narration"]
        gate.open()
        assert socket.read_until("execution_end")["status"] == "completed"
    assert get_spent_credits(alice) == 0.0007


def test_the_commit_rejects_a_reservation_if_the_credits_are_already_reserved(alice, create_budget):
    create_budget(1)
    alice.create_chat(tier="pro").run_turn("Hi")
    reserve_sql = """
        INSERT INTO engine_token_ledger SELECT (jsonb_populate_record(entry, jsonb_build_object(
            'id', gen_random_uuid(), 'reserved_credits', 0.6, 'reserved_until', now() + '1 h'
        ))).* FROM engine_token_ledger AS entry LIMIT 1 RETURNING 1
    """
    alice.run_sql(reserve_sql)

    with pytest.raises(IntegrityError, match="exceeds a budget"):
        alice.run_sql(reserve_sql)

    # Simulate a worker crash: the estimate stays billed, and the rest is released.
    expire_sql = "UPDATE engine_token_ledger SET reserved_until = now() WHERE reserved_credits > 0"
    alice.run_sql(f"{expire_sql} RETURNING 1")
    alice.run_sql(reserve_sql)
    assert get_spent_credits(alice) == 0.00105


def test_a_reservation_is_renewed_while_its_call_is_in_flight(alice, create_budget, model):
    create_budget(1)
    model.queue_steps(Completion(gate := Gate(), "Late"))
    alice.create_chat(tier="pro").send("Hi")
    assert gate.reached_event.wait(30)

    alice.run_sql("UPDATE engine_token_ledger SET reserved_until = now() RETURNING 1")

    wait_for(lambda: alice.run_sql("SELECT FROM engine_token_ledger WHERE reserved_until > now()"))


def test_a_prompt_that_could_exceed_the_remaining_budget_is_not_sent(alice, create_budget, model):
    create_budget("0.05")

    execution = alice.create_chat(tier="pro").run_turn("word " * 30_000)

    assert (execution["reason"], execution["ledger"], model.requests) == ("budget", [], [])
    assert "0.0500 are left" in execution["error"]


def test_a_large_budget_sets_no_output_limit_and_a_rejected_request_is_not_billed(
    alice, create_budget, model
):
    create_budget(100)
    model.queue_steps(RawResponse(429, headers={"Retry-After": "0.01"}))

    assert len(alice.create_chat(tier="pro").run_turn("Hi")["ledger"]) == 1

    assert "max_tokens" not in model.requests[-1]
    assert get_spent_credits(alice) == 0.00035


def test_a_model_without_a_price_is_rejected_only_under_a_budget(alice, bob, create_budget, model):
    create_budget(100, user_id=bob.user.id)

    execution = bob.create_chat().run_turn("Hi")

    assert (execution["reason"], model.requests) == ("budget", [])
    assert "scripted has no price" in execution["error"]
    assert "ONNIE_MODEL_PRICES" in execution["error"]
    assert alice.create_chat().run_turn("Hi")["status"] == "completed"


def test_an_image_that_exceeds_the_budget_is_not_requested(alice, create_budget, call_tool, web):
    create_budget("0.039")

    tool_result = call_tool(
        alice, "generate_image", chat=alice.create_chat(tier="pro"), prompt="A square"
    )

    assert "could cost 0.0400" in tool_result.text
    assert web.requests == []


def test_a_turn_that_ends_before_its_call_stores_no_row(alice, model):
    execution = alice.create_chat(tier="pro").run_turn("word " * 30_000, variant="high")

    assert (execution["reason"], execution["ledger"]) == ("too_long", [])


def test_leaving_and_rejoining_resets_neither_a_budget_nor_its_spend(alice, bob, create_budget):
    bob.create_chat(tier="pro").run_turn("Hi")
    create_budget("0.00035", user_id=bob.user.id)

    assert bob.api.delete(f"{bob.workspace_path}/members/{bob.member.id}/").status_code == 204
    submit_form(bob.web_client, urlsplit(alice.create("invitations", role="member")["url"]).path)

    assert bob.create_chat(tier="pro").run_turn("Hi")["error"].startswith("Your budget")


def test_background_calls_require_a_member_with_credits(alice, bob, create_budget, model, settings):
    settings.OPENAI_BASE_URL, settings.ONNIE_MODELS = model.url, {("fast", "standard"): "gpt-4o"}
    request = Request("Summarise.", [Message("user", "Hi")])
    create_budget("0.006")

    assert BackgroundModelClient(alice.member).request_completion(request) == "OK"
    submit_coroutine(close_clients()).result(timeout=30)
    assert 500 <= model.requests[0]["max_tokens"] < 600
    with pytest.raises(ModelUnavailableError):
        BackgroundModelClient(alice.member).request_completion(Request("word " * 1000, []))
    alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/")
    with pytest.raises(ModelUnavailableError):
        BackgroundModelClient(bob.member).request_completion(request)
    assert (len(model.requests), get_spent_credits(alice)) == (1, 0.00035)


class PaidEmbeddingsHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.request_count += 1
        self.send_response(200)
        self.end_headers()
        body = {"data": [{"embedding": [1, 0]}], "usage": {"prompt_tokens": 50_000}}
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def embedding_server(settings):
    with run_http_server(PaidEmbeddingsHandler) as server:
        server.request_count = 0
        settings.ONNIE_EMBEDDING_URL = server.url
        settings.ONNIE_EMBEDDING_MODEL = "text-embedding-3-small"
        service._get_embedder.cache_clear()
        yield server
    service._get_embedder.cache_clear()
    service._embed_cached.cache_clear()


def test_paid_embeddings_are_billed_and_limited_by_the_budget(
    alice, bob, create_budget, embedding_server
):
    create_budget("0.001", user_id=bob.user.id)
    client = Client(headers={**bob.auth_headers, "Host": "localhost"})
    path = f"/api/v1/{bob.workspace_path}/memories/"

    assert client.get(path, {"q": "dogs"}).status_code == 200
    assert client.post(path, {"content": "Cats purr."}, "application/json").status_code == 201

    assert bob.run_sql(LEDGER_SQL) == [(50_000, Decimal("0.001"), False)]
    assert (embedding_server.request_count, get_spent_credits(alice)) == (1, 0.001)
    assert service.embed_text("Another payer", alice.member)


@pytest.mark.parametrize(("price", "request_count"), [(None, 0), (0, 1)])
def test_embeddings_under_a_budget_require_a_price(
    alice, create_budget, embedding_server, settings, price, request_count
):
    settings.ONNIE_EMBEDDING_MODEL, settings.ONNIE_EMBEDDING_PRICE = "house-model", price
    create_budget(1)

    service.embed_text("dogs", alice.member)

    assert (embedding_server.request_count, alice.run_sql(LEDGER_SQL)) == (request_count, [])


def test_chat_stats_exclude_the_call_in_flight(alice, model):
    model.queue_steps(Completion("First", usage=(100, 17)), Completion(gate := Gate()))
    chat = alice.create_chat()
    chat.run_turn("Hi")
    chat.send("More")
    assert gate.reached_event.wait(30)

    assert "Last reply</dt><dd>17<" in alice.web_client.get(f"/chats/{chat.id}/").text
