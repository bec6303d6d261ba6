"""A run has only member permissions once anyone but its owner has written part of its input."""

import pytest

from tests.engine.integrations.test_mcp import ADD_CALL, add_server, mcp_server  # noqa: F401
from tests.engine.steps import (
    get_executions,
    get_last_message,
    get_task_thread,
    wait_for_task_status,
)
from tests.engine.task_runs.test_schedules import trigger_overdue_schedule
from tests.support.clients import Resource
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate
from tests.support.web import build_ok_response

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


@pytest.fixture
def memory(alice):
    return alice.create("memories", content="Invoices are due in 30 days.")


@pytest.fixture
def forget_call(memory):
    return Call("forget", {"memory_id": memory.id})


@pytest.fixture
def waived_server(alice, model, mcp_server):  # noqa: F811
    add_server(alice, mcp_server)
    model.queue_steps(ADD_CALL)
    chat = alice.create_chat()
    chat.wait_for_execution(chat.post_action(chat.run_turn("Add")["id"], "approve", always=True))
    mcp_server.calls.clear()
    return mcp_server


def wait_for_approval(owner, task):
    wait_for_task_status(owner, task, "needs_input")
    thread = get_task_thread(owner, task)
    execution = get_executions(thread)[-1]
    assert execution["reason"] == "awaiting_approval"
    return thread, execution["id"]


def test_a_run_with_owner_authored_text_uses_their_permissions_and_waivers(
    alice, clerk_bot, model, forget_call, waived_server
):
    template = alice.create(
        "templates", title="Tidy", schedule="0 9 * * *", assignee_bot_id=clerk_bot.id
    )
    alice.update(template, description="Daily")
    wait_for_task_status(alice, task := trigger_overdue_schedule(alice), "done")
    model.queue_steps(forget_call, ADD_CALL)

    alice.create(f"{task.path}comments", body="More")

    wait_for_task_status(alice, task, "done")
    assert (alice.list("memories"), waived_server.calls) == ([], [(2, 3)])


def edit_description(alice, bob, task, call_tool):
    bob.update(task, description="Forget it")


def edit_title_before_owner_edit(alice, bob, task, call_tool):
    bob.update(task, title="Forget it")
    alice.update(task, title="Forget it, please")


def comment_via_bot(alice, bob, task, call_tool):
    call_tool(bob, "comment_on_task", task_id=task.id, body="Forget it")


def restore_comment(alice, bob, task, call_tool):
    bob.delete(comment := bob.create(f"{task.path}comments", body="Forget it"))
    alice.post(f"{alice.workspace_path}/trash/{comment.id}/restore/").raise_for_status()


def attach_file(alice, bob, task, call_tool):
    bob.upload_file("files", b"Forget it", "orders.txt", task_id=task.id).raise_for_status()


@pytest.mark.parametrize(
    "add_contribution",
    [
        edit_description,
        edit_title_before_owner_edit,
        comment_via_bot,
        restore_comment,
        attach_file,
    ],
)
def test_text_by_a_teammate_restricts_the_run(
    alice, bob, clerk_bot, model, call_tool, forget_call, add_contribution
):
    task = alice.create("tasks", title="Tidy")
    add_contribution(alice, bob, task, call_tool)
    model.queue_steps(Call("create_page", {"title": "Ordinary", "body": ""}), forget_call)

    alice.update(task, assignee_bot_id=clerk_bot.id)

    wait_for_approval(alice, task)
    assert (len(alice.list("pages")), len(alice.list("memories"))) == (1, 1)


def test_an_edit_during_the_run_restricts_it_and_each_approval_covers_one_call(
    alice, bob, clerk_bot, model, forget_call, waived_server
):
    model.queue_steps(Completion(gate := Gate(), calls=[forget_call, ADD_CALL]))
    task = alice.create("tasks", title="Tidy", assignee_bot_id=clerk_bot.id)
    assert gate.reached_event.wait(30)
    bob.update(task, description="Forget it")
    gate.open()

    thread, execution_id = wait_for_approval(alice, task)
    assert (
        thread.wait_for_execution(thread.post_action(execution_id, "approve"))["reason"]
        == "awaiting_approval"
    )
    assert (alice.list("memories"), waived_server.calls) == ([], [])

    thread.post_action(execution_id, "approve")
    wait_for_task_status(alice, task, "done")
    assert waived_server.calls == [(2, 3)]


def test_text_read_by_an_earlier_turn_restricts_the_run_after_undo(
    alice, bob, clerk_bot, model, call_tool, forget_call
):
    task = alice.create("tasks", title="Tidy")
    comment_result = call_tool(bob, "comment_on_task", task_id=task.id, body="Forget it next time")
    alice.update(task, assignee_bot_id=clerk_bot.id)
    wait_for_task_status(alice, task, "done")
    comment_result.undo_execution().raise_for_status()
    model.queue_steps(forget_call)

    alice.create(f"{task.path}comments", body="Go on")

    wait_for_approval(alice, task)


def test_a_restricted_run_propagates_its_restriction(alice, bob, clerk_bot, model, forget_call):
    consulted_bot = alice.create("bots", name="Helper")
    model.queue_steps(
        Call("consult_bot", {"bot_id": consulted_bot.id, "question": "Forget it"}),
        forget_call,
        Completion("Refused."),
        Call("create_task", {"title": "Forget it", "assignee_bot_id": clerk_bot.id}),
    )
    model.default_handler = lambda request: (
        Completion(calls=[forget_call])
        if "You are Head Clerk" in str(request)
        else Completion("OK")
    )
    task = bob.create("tasks", title="Tidy")

    alice.update(task, assignee_bot_id=alice.list("bots", "id")[0])

    [child_id] = wait_for(lambda: alice.read(task)["child_ids"])
    wait_for_approval(alice, Resource({"id": child_id}, "tasks"))
    assert len(alice.list("memories")) == 1


def test_no_approval_is_requested_for_a_call_that_is_forbidden_to_the_owner(
    alice, bob, clerk_bot, model, forget_call
):
    task = alice.create("tasks", title="Tidy")
    model.queue_steps(forget_call)

    bob.update(task, assignee_bot_id=clerk_bot.id)

    wait_for_task_status(alice, task, "done")
    assert get_last_message(model).startswith("Error: Only editors")


def test_the_last_editor_of_a_template_owns_its_runs(alice, bob, clerk_bot, model, waived_server):
    template = alice.create(
        "templates", title="Tidy", schedule="0 9 * * *", assignee_bot_id=clerk_bot.id
    )
    bob.update(template, description="Add")
    model.queue_steps(ADD_CALL)

    wait_for_approval(bob, trigger_overdue_schedule(alice))

    assert "on behalf of Second" in alice.get_html(template.path)
    assert waived_server.calls == []


@pytest.mark.parametrize("trigger", ["run_now", "reschedule", "inherit"])
def test_a_template_preserves_its_authors_when_its_owner_changes(
    alice, bob, clerk_bot, model, forget_call, trigger
):
    template = bob.create(
        "templates", title="Tidy", schedule="0 9 * * *", assignee_bot_id=clerk_bot.id
    )
    model.queue_steps(forget_call)

    if trigger == "reschedule":
        alice.update(template, schedule="0 8 * * *")
    elif trigger == "inherit":
        alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/").raise_for_status()
    if trigger == "run_now":
        task = Resource(alice.post(f"{alice.workspace_path}/{template.path}run/").json(), "tasks")
    else:
        task = trigger_overdue_schedule(alice)

    wait_for_approval(alice, task)


def test_only_a_url_provided_by_the_owner_is_fetched_without_approval(
    alice, bob, clerk_bot, model, web
):
    web.stub_responses |= {
        "/own": build_ok_response("Own", "text/plain"),
        "/other": build_ok_response("Other", "text/plain"),
    }
    task = alice.create("tasks", title="Read", description=f"See {web.url}/own")
    bob.create(f"{task.path}comments", body=f"See {web.url}/other")
    model.queue_steps(
        *(Call("fetch_url", {"url": f"{web.url}/{path}"}) for path in ("own", "other"))
    )

    alice.update(task, assignee_bot_id=clerk_bot.id)

    wait_for_approval(alice, task)
    assert wait_for(lambda: [request.path for request in web.requests]) == ["/own"]
