"""Delegated work comes back as one answer, in Chromium."""

import pytest
from playwright.sync_api import expect

from engine.task_runs.delegation import RESUME_MESSAGE
from tests.engine.steps import get_system_prompt
from tests.support.locators import get_button, get_link, send_message
from tests.support.scripted_model import Call, Completion, Gate

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def test_a_task_split_among_two_bots_returns_one_answer_across_worker_crashes(
    site, page, alice, model
):
    results = {"Researcher": "Three rivals cut prices.", "Analyst": "Sales rose by 4%."}
    bots = [alice.create("bots", name=name, accept_delegated_work=True) for name in results]
    calls = [
        Call("create_task", {"title": title, "assignee_bot_id": bot.id})
        for title, bot in zip(["Study the rivals", "Add up the sales"], bots, strict=True)
    ]
    child_gate, resume_gate = Gate(), Gate()

    def build_reply(request):
        for name, result in results.items():
            if get_system_prompt(request).startswith(f"You are {name}"):
                return Completion(child_gate, result)
        if (last_text := request["messages"][-1]["content"]).startswith(RESUME_MESSAGE):
            received_results = [result for result in results.values() if result in last_text]
            return Completion(resume_gate, f"In short: {' '.join(received_results)}")
        return Completion(calls=calls) if len(request["messages"]) == 2 else Completion("On it.")

    model.default_handler = build_reply
    expected_answer = "In short: Three rivals cut prices. Sales rose by 4%."
    page.goto(f"/w/{alice.workspace_id}/tasks/new/")
    page.get_by_label("Title").fill("Review the quarter")
    page.get_by_label("Assignee").select_option(label="Onnie AI")
    page.get_by_label("Bot’s tier").select_option("pro")
    get_button(page, "Save").click()
    get_link(page, "Review the quarter").click()
    child_statuses = page.get_by_role("region", name="Delegated Tasks").locator(".badge")
    expect(child_statuses).to_have_text(["In progress"] * 2)
    expect(page.get_by_text("waits for the Tasks that it delegated")).to_be_visible()
    expect(page.get_by_label("Status")).to_have_value("in_progress")

    site.kill_child("worker")
    child_gate.open()
    assert resume_gate.reached_event.wait(60)
    site.kill_child("worker")
    resume_gate.open()

    expect(page.get_by_label("Status")).to_have_value("done")
    expect(page.locator("#activity .prose")).to_have_text([expected_answer])
    assert model.requests[-1]["model"] == "gpt-4o"
    resume_sql = "SELECT count(*) FROM engine_executions WHERE origin_id IS NOT NULL"
    assert alice.run_sql(resume_sql) == [(1,)]
    get_link(page, "Add up the sales").click()
    expect(page.locator("#parent-tasks")).to_have_text("Part of Review the quarter")

    child_gate = Gate()
    page.goto(f"/w/{alice.workspace_id}/")
    send_message(page, "Review the quarter")
    expect(page.locator("#run-status")).to_contain_text("Waiting for 2 delegated Tasks.")
    child_gate.open()
    expect(page.locator("#turns .reply").last).to_have_text(expected_answer)
    expect(page.get_by_role("region", name="Task result")).to_have_count(2)
    expect(page.locator(".user-message")).to_have_text(["Review the quarter"])
    expect(page.locator("#run-status")).to_have_text("")
