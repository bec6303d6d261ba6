"""No order of events leaves a Task stuck, loses a comment or corrupts a thread."""

import random

import pytest

from tests.engine.steps import (
    get_executions,
    get_last_message,
    get_system_prompt,
    get_task_thread,
    wait_for_task_status,
)
from tests.support.clients import Resource
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate, RawResponse
from workspaces.actions.members import add_member
from workspaces.db.transactions import open_user_transaction

pytestmark = pytest.mark.usefixtures("cancel_task_runs")

INPUT_REQUEST_CALL = Call("request_input", {"question": "Which year?"})


@pytest.fixture
def start_task(alice, clerk_bot, model):
    """Start a Task whose model reply blocks on `task.gate` and then makes `calls`."""

    def start_task(*calls, user_client=alice):
        model.queue_steps(Completion(gate := Gate(), calls=calls))
        task = user_client.create("tasks", title="File it", assignee_bot_id=clerk_bot.id)
        assert gate.reached_event.wait(30)
        task.gate = gate
        return task

    return start_task


def test_no_task_remains_running_after_any_action_sequence(alice, bob, clerk_bot, model):
    action_rng, reply_rng = random.Random(3), random.Random(4)
    model.default_handler = lambda request: (
        Completion(calls=[INPUT_REQUEST_CALL]) if reply_rng.random() < 0.4 else Completion("OK")
    )
    other_bot = alice.create("bots", name="Other", accept_delegated_work=True)
    tasks = [alice.create("tasks", title="T", assignee_bot_id=clerk_bot.id) for _ in range(3)]
    actions = [
        lambda user_client, task: user_client.post(
            f"{user_client.workspace_path}/{task.path}comments/", body="Said"
        ),
        lambda user_client, task: user_client.update(
            task, status=action_rng.choice(["todo", "cancelled"])
        ),
        lambda user_client, task: user_client.update(
            task, assignee_bot_id=action_rng.choice([clerk_bot.id, other_bot.id])
        ),
        lambda user_client, task: (
            user_client.delete(task)
            and user_client.post(f"{user_client.workspace_path}/trash/{task.id}/restore/")
        ),
    ]

    for _ in range(150):
        response = action_rng.choice(actions)(
            action_rng.choice([alice, bob]), action_rng.choice(tasks)
        )
        assert response.status_code < 500

    wait_for(lambda: set(alice.list("tasks", "status")) <= {"done", "needs_input", "cancelled"})


def test_reopening_immediately_starts_a_new_run(site, alice, start_task):
    task = start_task()
    site.kill_child("worker")

    for status in ("cancelled", "todo"):
        alice.update(task, status=status)

    wait_for_task_status(alice, task, "done")


def test_a_comment_from_before_a_question_starts_its_follow_up(alice, bob, model, start_task):
    task = start_task(INPUT_REQUEST_CALL)
    bob.create(f"{task.path}comments", body="Mind the dust")
    task.gate.open()
    wait_for_task_status(alice, task, "needs_input")

    get_task_thread(alice, task).send("2027")

    wait_for_task_status(alice, task, "done")
    assert "Mind the dust" in get_last_message(model)


def test_a_member_who_rejoins_has_a_valid_thread(alice, bob, start_task):
    task = start_task(INPUT_REQUEST_CALL, user_client=bob)
    task.gate.open()
    wait_for_task_status(alice, task, "needs_input")
    alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/")
    with open_user_transaction(alice.user.id):
        add_member(workspace=alice.member.workspace, user=bob.user, role="member")

    bob.update(task, assignee_bot_id=task["assignee_bot_id"])

    wait_for_task_status(bob, task, "done")


def test_removing_a_commenter_cancels_no_run(alice, bob, start_task):
    task = start_task()
    bob.create(f"{task.path}comments", body="Said")

    alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/")
    task.gate.open()

    wait_for_task_status(alice, task, "done")


def test_undoing_a_cancellation_requeues_the_task(alice, start_task, call_tool):
    task = start_task()
    cancel_result = call_tool(alice, "update_task", task_id=task.id, status="cancelled")

    cancel_result.undo_execution().raise_for_status()

    wait_for_task_status(alice, task, "done")


def test_an_onniebot_cannot_move_another_bots_task(alice, start_task, call_tool):
    task, chat = start_task(), alice.create_chat(bot_id=alice.create("bots", name="Other").id)

    assert (
        "another bot's"
        in call_tool(alice, "update_task", chat=chat, task_id=task.id, status="done").text
    )


def delegate_task(alice, clerk_bot, model, *replies):
    replies = list(replies)
    model.queue_steps(Call("create_task", {"title": "File it", "assignee_bot_id": clerk_bot.id}))
    model.default_handler = lambda request: (
        replies.pop(0) if "You are Head" in get_system_prompt(request) else Completion("OK")
    )
    chat = alice.create_chat()
    execution_id = chat.run_turn("Have it filed")["id"]
    return chat, execution_id, Resource(alice.list("tasks")[0], "tasks")


def test_the_chat_receives_a_failure_and_then_the_result_of_the_retry(alice, clerk_bot, model):
    chat, _, task = delegate_task(alice, clerk_bot, model, RawResponse(401), Completion("Filed."))
    wait_for(lambda: [row["status"] for row in get_executions(chat)] == ["completed"] * 2)
    assert "needs an API key" in get_last_message(model)

    alice.post(f"{alice.workspace_path}/tasks/retry/", task_ids=[task.id])

    wait_for(lambda: chat.get_transcript()[-1] == ("assistant", "Filed."))
    chat.run_turn("And?")
    assert "is done: Filed." in get_last_message(model)


def test_a_delegation_can_be_undone_while_it_runs(alice, clerk_bot, model):
    _, execution_id, task = delegate_task(alice, clerk_bot, model, Completion(gate := Gate()))
    assert gate.reached_event.wait(30)
    thread = get_task_thread(alice, task)

    alice.post(f"executions/{execution_id}/undo/").raise_for_status()

    assert thread.wait_for_execution(get_executions(thread)[0]["id"])["reason"] == "stopped"
    assert alice.list("tasks") == []
