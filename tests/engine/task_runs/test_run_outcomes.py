"""A bot's updates to its own Task persist after the run, and its reply is posted."""

import pytest

from tests.engine.steps import get_comments, get_last_message, wait_for_task_status
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def wait_for_runs(user_client):
    wait_for(lambda: not user_client.run_sql("SELECT FROM engine_task_runs WHERE state <> 'ended'"))


@pytest.fixture
def start_run(alice, clerk_bot, model):
    """Start a run that updates its own Task with `fields` and then returns `replies`."""

    def start_run(fields, *replies, bot_id=clerk_bot.id):
        task = alice.create("tasks", title="File it")
        model.queue_steps(Call("update_task", {"task_id": task.id, **fields}), *replies)
        alice.update(task, assignee_bot_id=bot_id)
        return task

    return start_run


@pytest.mark.parametrize(
    ("status", "expected_inbox_reasons"),
    [
        ("needs_input", ["needs_input"]),
        ("todo", ["commented"]),
        ("in_progress", ["commented"]),
        ("failed", ["failed"]),
    ],
)
def test_a_status_set_by_a_bot_is_preserved(
    alice, model, start_run, status, expected_inbox_reasons
):
    task = start_run({"status": status}, Completion("Half done."))

    wait_for_runs(alice)

    assert (alice.read(task)["status"], get_comments(alice, task)) == (status, ["Half done."])
    assert alice.list("inbox", "reason") == expected_inbox_reasons
    assert len(model.requests) == 2
    alice.create(f"{task.path}comments", body="Go on")
    wait_for_task_status(alice, task, "done")


def test_a_run_replaces_the_description_that_its_prompt_contained(alice, start_run):
    task = start_run({"description": "Filed under A"})

    wait_for_task_status(alice, task, "done")

    assert alice.read(task)["description"] == "Filed under A"


def test_a_status_that_was_set_for_a_question_ends_with_its_answer(alice, start_run):
    task = start_run({"status": "needs_input"}, Call("request_input", {"question": "Which?"}))
    wait_for(lambda: get_comments(alice, task))

    alice.create(f"{task.path}comments", body="That one")

    wait_for_task_status(alice, task, "done")


def test_a_bot_that_reassigns_its_task_to_a_user_still_replies(alice, bob, start_run):
    task = start_run({"assignee": "Second"}, Completion(gate := Gate(), "Over to you."))
    assert gate.reached_event.wait(30)
    wait_for_task_status(
        alice,
        alice.create("tasks", title="Dispatch", assignee_bot_id=alice.list("bots", "id")[0]),
        "done",
    )

    gate.open()

    wait_for_runs(alice)
    current_task = alice.read(task)
    assert (current_task["status"], current_task["assignee_user_id"]) == ("todo", str(bob.user.id))
    assert get_comments(alice, task) == ["Over to you."]


def test_the_next_bot_reads_the_reply_of_the_previous_assignee(alice, clerk_bot, model, start_run):
    superagent_id = alice.list("bots", "id")[0]
    replies = (Completion("Use the attic."), Completion("Filed."))

    task = start_run({"assignee_bot_id": clerk_bot.id}, *replies, bot_id=superagent_id)

    wait_for_task_status(alice, task, "done")
    assert get_comments(alice, task) == ["Use the attic.", "Filed."]
    assert "Use the attic." in get_last_message(model)


def test_a_question_after_reassigning_is_posted_and_ends_the_run(alice, start_run):
    task = start_run({"assignee": "me"}, Call("request_input", {"question": "Which?"}))

    wait_for_runs(alice)

    assert alice.read(task)["status"] == "todo"
    assert get_comments(alice, task)[0].startswith("Which?")
