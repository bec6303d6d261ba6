"""Bots, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.engine.steps import get_system_prompt
from tests.support.locators import (
    expect_ended_turn_count,
    get_board_column,
    get_button,
    get_composer,
    get_link,
    send_message,
)
from tests.support.scripted_model import Call, Completion, Gate, RawResponse

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def test_a_bot_is_created_consulted_and_returns_a_delegated_result(page, alice, model):
    page.goto("/")
    model.queue_steps(
        Call(
            "create_bot",
            {"name": "Head Clerk", "onnie_md": "I file.", "accept_delegated_work": True},
        )
    )
    send_message(page, "Make me a clerk")
    expect(page.locator(".change a.ref")).to_have_text("Head Clerk")
    expect_ended_turn_count(page)

    bot_id = alice.list("bots", "id")[1]
    model.queue_steps(
        Call("consult_bot", {"bot_id": bot_id, "question": "Where?"}),
        Call("explore_tasks"),
        Completion("Attic."),
    )
    get_composer(page).press_sequentially("Ask @head c")
    page.get_by_role("option", name="Head Clerk").last.click()
    get_composer(page).press("Enter")
    expect_ended_turn_count(page, 2)
    page.locator(".trace > summary").last.click()
    expect(page.locator(".trace ol ol summary")).to_have_text("Read Tasksexplore_tasks110 tokens")

    delegation_gate, run_gate = Gate(), Gate()
    model.queue_steps(
        Completion(
            delegation_gate,
            calls=[Call("create_task", {"title": "File it", "assignee_bot_id": bot_id})],
        )
    )
    model.default_handler = lambda request: (
        Completion(run_gate, "**Filed.**")
        if get_system_prompt(request).startswith("You are Head")
        else Completion("On it.")
    )
    send_message(page, "Have it filed")
    board_page = page.context.new_page()
    board_page.goto(f"/w/{alice.workspace_id}/board/")
    delegation_gate.open()
    expect(get_board_column(board_page, "In progress").locator(".task a")).to_have_text("File it")
    run_gate.open()
    expect(get_board_column(board_page, "Done").locator(".task a")).to_have_text("File it")
    expect(page.get_by_role("region", name="Task result").locator("strong")).to_have_text("Filed.")


def test_an_approval_shows_its_arguments(page, alice, clerk_bot, model):
    page.goto("/")
    model.queue_steps(Call("delete_bot", {"bot_id": clerk_bot.id}))
    send_message(page, "Delete it")
    card = page.get_by_role("region", name="Approval")
    expect(card).to_contain_text("Delete the bot Head Clerk?")
    expect(card).to_contain_text(f'"bot_id": "{clerk_bot.id}"')

    get_button(page, "Approve").click()

    expect(card).to_contain_text("Approved")
    expect(page.locator(".change")).to_contain_text("Deleted bot Head Clerk")


def test_a_bot_created_from_a_starter_replies_in_a_chat(page, alice, model):
    page.goto(f"/w/{alice.workspace_id}/bots/")
    get_link(page, "New bot").click()
    page.get_by_role("link", name="Analyst").click()
    expect(page.get_by_label("explore_records")).to_be_checked()
    get_button(page, "Save").click()
    page.get_by_role("navigation", name="Workspace").get_by_role("link", name="Bots").click()
    get_link(page, "Chat with Analyst").click()
    send_message(page, "Hi")
    expect_ended_turn_count(page)

    assert get_system_prompt(model.requests[0]).startswith("You are Analyst")
    expect(page.get_by_label("Bot", exact=True)).to_be_disabled()


def test_a_template_is_scheduled_run_and_retried(page, alice, clerk_bot, model):
    page.goto(f"/w/{alice.workspace_id}/templates/new/")
    page.get_by_label("Title").fill("Weekly")
    page.get_by_label("Assignee").select_option("Head Clerk")
    page.get_by_label("Repeat").select_option("Every Friday")
    page.get_by_label("Time zone").fill("Europe/Lisbon")
    get_button(page, "Save").click()
    expect(page.locator("#next-runs li")).to_contain_text(["Fri"] * 5)

    model.queue_steps(RawResponse(401))
    get_button(page, "Run now").click()
    get_button(page, "Retry").click()

    expect(page.get_by_label("Status")).to_have_value("done")
    get_link(page, "Open your thread").click()
    expect(page.get_by_text("Only you see this thread")).to_be_visible()


def test_a_double_click_on_run_now_starts_one_run_that_requests_approval(
    page, alice, bob, clerk_bot, model
):
    memory = alice.create("memories", content="Invoices are due in 30 days.")
    template = bob.create("templates", title="Tidy", assignee_bot_id=clerk_bot.id)
    model.queue_steps(Call("forget", {"memory_id": memory.id}))
    page.goto(f"/w/{alice.workspace_id}/{template.path}")

    get_button(page, "Run now").dblclick()

    expect(page.get_by_text("to approve a step")).to_be_visible()
    get_link(page, "Open your thread").click()
    expect(page.get_by_text("Others wrote part of this Task").first).to_contain_text("30 days")
    assert len(alice.list("tasks")) == 1
