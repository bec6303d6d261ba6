"""Dates in prompts, tools and schedules, on both sides of the date line."""

import pytest

from tests.engine.steps import get_last_message, wait_for_task_status
from tests.support.scripted_model import Call, Completion
from tests.support.time_zones import (
    EASTERN_TIME_ZONE,
    WESTERN_TIME_ZONE,
    get_local_date,
    set_time_zone,
)

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def get_date_note(time_zone):
    return f"Today is {get_local_date(time_zone):%A, %Y-%m-%d} ({time_zone})."


def test_a_change_of_zone_adds_a_note_and_preserves_the_prompt_prefix(alice, model):
    chat = alice.create_chat()
    for time_zone in (EASTERN_TIME_ZONE, WESTERN_TIME_ZONE):
        set_time_zone(alice, time_zone)
        chat.run_turn("What day is it?")
        assert get_date_note(time_zone) in get_last_message(model)

    first_messages, second_messages = (request["messages"] for request in model.requests)
    assert second_messages[: len(first_messages)] == first_messages


def test_an_answer_on_a_later_day_includes_the_date(alice, model):
    set_time_zone(alice, WESTERN_TIME_ZONE)
    model.queue_steps(Call("request_input", {"question": "Which?"}))
    chat = alice.create_chat()
    chat.run_turn("Go")
    set_time_zone(alice, EASTERN_TIME_ZONE)

    chat.run_turn("That one")

    assert get_date_note(EASTERN_TIME_ZONE) in get_last_message(model)


def test_consultations_and_task_runs_use_the_zone_of_their_owner(alice, bob, clerk_bot, model):
    set_time_zone(alice, EASTERN_TIME_ZONE)
    set_time_zone(bob, WESTERN_TIME_ZONE)
    model.queue_steps(
        Call("consult_bot", {"bot_id": clerk_bot.id, "question": "When?"}), Completion("Now.")
    )
    alice.create_chat().run_turn("Go")
    assert get_date_note(EASTERN_TIME_ZONE) in model.requests[1]["messages"][-1]["content"]

    wait_for_task_status(
        bob, bob.create("tasks", title="File", assignee_bot_id=clerk_bot.id), "done"
    )

    assert get_date_note(WESTERN_TIME_ZONE) in get_last_message(model)


@pytest.mark.parametrize("time_zone", [EASTERN_TIME_ZONE, WESTERN_TIME_ZONE])
def test_tools_return_local_dates(alice, call_tool, time_zone):
    set_time_zone(alice, time_zone)
    local_date = str(get_local_date(time_zone))
    page = alice.create("pages", title="Plan")
    task = alice.create("tasks", title="Ship", due_date=str(get_local_date(WESTERN_TIME_ZONE)))
    alice.create(f"{task.path}comments", body="Soon")

    assert f"updated {local_date}" in call_tool(alice, "explore_page", page_id=page.id).text
    assert (
        local_date
        in call_tool(alice, "run_code", code="import datetime\nstr(datetime.date.today())").text
    )
    alice.create("memories", content="Kites ship on Fridays", kind="fact", scope="workspace")
    assert local_date in call_tool(alice, "recall", query="When do kites ship?").text
    task_text = call_tool(alice, "explore_tasks", task_id=task.id).text
    assert f"{local_date}:\nSoon" in task_text
    assert ("overdue" in task_text) == (time_zone == EASTERN_TIME_ZONE)


def test_a_new_schedule_defaults_to_the_zone_of_its_creator(alice):
    set_time_zone(alice, EASTERN_TIME_ZONE)

    default_template = alice.create("templates", title="Daily", schedule="0 9 * * *")
    utc_template = alice.create("templates", title="Daily", schedule="0 9 * * *", time_zone="UTC")

    assert (default_template["time_zone"], default_template["next_run_at"][10:]) == (
        EASTERN_TIME_ZONE,
        "T19:00:00Z",
    )
    assert (utc_template["time_zone"], utc_template["next_run_at"][10:]) == ("UTC", "T09:00:00Z")
