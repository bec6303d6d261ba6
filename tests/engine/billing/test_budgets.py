"""Budgets and usage. The pro tier's model has a price: a scripted call costs 0.00035."""

import csv
import io
from uuid import uuid4

import pytest

from tests.engine.steps import get_comments, wait_for_task_status
from tests.support.queries import count_queries
from tests.support.scripted_model import Call, Completion

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def test_a_budget_requires_a_price_for_every_model_and_an_admin(team):
    def post_budget(user_client):
        return user_client.post(f"{user_client.workspace_path}/budgets/", credits=5)

    assert "scripted or scripted-high or scripted-pro-high costs" in post_budget(team.admin).text
    assert post_budget(team.editor).status_code == 403


def test_a_budget_warns_at_80_percent_and_is_checked_before_each_call(alice, create_budget, model):
    create_budget("0.8")
    model.queue_steps(
        *[Completion(calls=[Call("explore_tasks")], usage=(100, 34_975))] * 5
    )  # 0.35 each.
    chat = alice.create_chat(tier="pro")

    execution = chat.run_turn("Go")

    assert (execution["status"], execution["reason"], len(execution["ledger"])) == (
        "interrupted",
        "budget",
        3,
    )
    assert execution["error"].startswith("The workspace's budget for this month is used up")
    assert chat.get_event(execution["id"], "budget_warning")["narration"].endswith("is 87% used.")


def test_user_and_bot_budgets_apply_only_to_their_owners(
    alice, bob, clerk_bot, create_budget, model
):
    create_budget(0, user_id=bob.user.id)
    create_budget(0, bot_id=clerk_bot.id)

    assert bob.create_chat().run_turn("Hi")["error"].startswith("Your budget")
    model.queue_steps(Call("consult_bot", {"bot_id": clerk_bot.id, "question": "?"}))
    assert alice.create_chat().run_turn("Hi")["status"] == "completed"
    assert "This bot's budget" in model.requests[-1]["messages"][-1]["content"]
    wait_for_task_status(
        alice, task := alice.create("tasks", title="T", assignee_bot_id=clerk_bot.id), "failed"
    )
    assert "used up" in get_comments(alice, task)[0]


def test_any_number_of_budgets_is_measured_in_one_query(alice, bob, clerk_bot, create_budget):
    def get_query_counts():
        paths = (f"/api/v1/{alice.workspace_path}/budgets/", f"/w/{alice.workspace_id}/usage/")
        return [count_queries(alice, path) for path in paths]

    for user_client, bot in ((alice, {}), (bob, {}), (bob, {"bot_id": clerk_bot.id})):
        user_client.create_chat(tier="pro", **bot).run_turn("Hi")
    create_budget(1)
    baseline_counts = get_query_counts()
    create_budget(1, user_id=bob.user.id)
    create_budget(1, bot_id=clerk_bot.id)
    create_budget(1, user_id=alice.add_member("member").user.id)

    assert alice.list("budgets", "spent") == [0.00105, 0.0007, 0.00035, 0]
    assert alice.get(f"{alice.workspace_path}/usage/")["credits"] == 0.00105
    assert get_query_counts() == baseline_counts


def test_usage_has_totals_and_no_chat_content(alice, bob, clerk_bot, model):
    secret = uuid4().hex
    model.queue_steps(Completion(secret))
    bob.create_chat(tier="pro").run_turn(secret)
    wait_for_task_status(
        bob, bob.create("tasks", title="=File", assignee_bot_id=clerk_bot.id), "done"
    )

    page, export = (
        alice.get_html("usage/"),
        alice.api.get(f"{alice.workspace_path}/usage/export/").text,
    )

    assert sorted(row[1:] for row in csv.reader(io.StringIO(export)))[:2] == [
        ["Head Clerk", "scripted", "'=File", "Second", "100", "10", "0.0000000000"],
        ["Onnie AI", "gpt-4o", "", "Second", "100", "10", "0.0003500000"],
    ]
    assert all(text in page for text in ("Head Clerk", "gpt-4o", "=File", "Second"))
    assert secret not in page + export
    assert bob.web_client.get(f"/w/{bob.workspace_id}/usage/").status_code == 403
    assert alice.get(f"{alice.workspace_path}/usage/?month=2020-02")["input_tokens"] == 0


def test_a_budget_sums_the_current_month_without_a_ledger_query(alice, create_budget):
    alice.create_chat(tier="pro").run_turn("Hi")
    create_budget(1)
    alice.run_sql("""
        INSERT INTO engine_token_ledger SELECT (jsonb_populate_record(line, jsonb_build_object(
            'id', gen_random_uuid(), 'created_at', created_at - interval '32 days'
        ))).* FROM engine_token_ledger AS line RETURNING 1
    """)
    assert len(alice.run_sql("DELETE FROM engine_token_ledger RETURNING 1")) == 2

    assert alice.list("budgets", "spent") == [0.00035]
    assert alice.run_sql("SELECT * FROM engine_spending") == []
