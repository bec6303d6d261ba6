"""A Task that is assigned to a bot runs unattended."""

import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.task_runs.queue import MAX_DEPTH, MAX_RUNS_PER_CHAIN
from tests.engine.steps import (
    get_comments,
    get_executions,
    get_last_message,
    get_system_prompt,
    get_task_thread,
    wait_for_task_status,
)
from tests.privacy.test_database import find_tables_containing
from tests.support.instance import REPO_ROOT, wait_for
from tests.support.scripted_model import Call, Completion, Gate, RawResponse
from workspaces.db.transactions import open_user_transaction

pytestmark = pytest.mark.usefixtures("cancel_task_runs")

INPUT_REQUEST_CALL = Call("request_input", {"question": "Which year?", "options": ["2026", "2027"]})


@pytest.fixture
def assign_task(alice, clerk_bot):
    def assign_task(user_client=alice, **fields):
        return user_client.create(
            "tasks", **{"title": "File it", "assignee_bot_id": clerk_bot.id} | fields
        )

    return assign_task


@pytest.fixture
def running_task(alice, assign_task, model):
    """A Task whose run is blocked on `task.gate` in the middle of a reply."""
    model.queue_steps(Completion("First", gate := Gate()))
    task = assign_task()
    assert gate.reached_event.wait(30)
    task.gate = gate
    return task


def test_a_run_posts_its_reply_and_sets_done(alice, bob, clerk_bot, model):
    project = alice.create("projects", name="Archive", onnie_md="Sort by year.")
    task = alice.create("tasks", title="File it", description="All of it", project_id=project.id)
    alice.create(f"{task.path}comments", body="Mind the dust")
    model.queue_steps(
        Completion("Thinking aloud", calls=[Call("explore_tasks")]), Completion("Filed.")
    )

    bob.update(task, assignee_bot_id=clerk_bot.id)
    wait_for_task_status(alice, task, "done")

    first_request = model.requests[0]
    assert all(text in get_system_prompt(first_request) for text in ("I file.", "Sort by year."))
    assert re.search(
        "File it.*All of it.*Mind the dust", first_request["messages"][1]["content"], re.DOTALL
    )
    assert get_comments(alice, task) == ["Mind the dust", "Filed."]
    assert [execution["kind"] for execution in get_executions(get_task_thread(bob, task))] == [
        "task_run"
    ]
    assert bob.list("inbox", "reason") == alice.list("inbox", "reason") == ["finished"]
    with open_user_transaction(alice.user.id):
        assert find_tables_containing("Thinking aloud") == set()


def test_only_a_bot_that_accepts_tasks_runs(alice, assign_task, model):
    unassignable_bot = alice.create("bots", name="Idle")
    response = alice.post(
        f"{alice.workspace_path}/tasks/", title="T", assignee_bot_id=unassignable_bot.id
    )
    assign_task(assignee_bot_id=None, assignee_user_id=str(alice.user.id))
    wait_for_task_status(alice, assign_task(assignee_bot_id=alice.list("bots", "id")[0]), "done")

    assert "does not accept Tasks" in response.json()["detail"]
    assert len(model.requests) == 1


def test_dispatch_revalidates_the_assignment(alice, clerk_bot, running_task, model):
    alice.create(f"{running_task.path}comments", body="More")
    alice.update(clerk_bot, accept_delegated_work=False)
    running_task.gate.open()

    wait_for_task_status(alice, running_task, "failed")
    assert get_comments(alice, running_task)[-1] == "Head Clerk no longer accepts Tasks."
    assert len(model.requests) == 1
    alice.update(running_task, status="done")
    alice.create(f"{running_task.path}comments", body="Thanks")
    assert alice.read(running_task)["status"] == "done"


def test_the_run_owners_comment_answers_the_question(alice, assign_task, model):
    model.queue_steps(INPUT_REQUEST_CALL, Completion("Filed 2027."))
    wait_for_task_status(alice, task := assign_task(), "needs_input")
    assert get_comments(alice, task) == ["Which year?\n\n- 2026\n- 2027"]

    alice.create(f"{task.path}comments", body="2027")

    wait_for_task_status(alice, task, "done")
    assert model.requests[-1]["messages"][-1]["role"] == "tool"
    assert get_last_message(model).endswith(":\n2027")
    assert len(get_executions(get_task_thread(alice, task))) == 1


def test_another_users_answer_closes_the_run_and_starts_their_own(alice, bob, assign_task, model):
    model.queue_steps(INPUT_REQUEST_CALL, Completion("Filed 2027."))
    wait_for_task_status(alice, task := assign_task(), "needs_input")

    bob.create(f"{task.path}comments", body="2027")

    wait_for_task_status(alice, task, "done")
    assert re.search(r"Which year\?.*Comment by Second:\n2027", get_last_message(model), re.DOTALL)
    assert [
        get_executions(get_task_thread(thread_owner, task))[0]["reason"]
        for thread_owner in (alice, bob)
    ] == [
        "stopped",
        "",
    ]


def test_comments_during_and_after_a_run_start_follow_ups(alice, running_task, model):
    for body in ("Also this", "And that"):
        alice.create(f"{running_task.path}comments", body=body)
    running_task.gate.open()
    wait_for_task_status(alice, running_task, "done")
    assert re.search("Also this.*And that", get_last_message(model), re.DOTALL)

    alice.create(f"{running_task.path}comments", body="Once more")
    wait_for_task_status(alice, running_task, "done")

    assert "Also this" not in get_last_message(model)
    assert get_comments(alice, running_task) == [
        "Also this",
        "And that",
        "First",
        "OK",
        "Once more",
        "OK",
    ]
    assert len(get_executions(get_task_thread(alice, running_task))) == 3


@pytest.mark.parametrize("action", ["cancel", "reassign", "delete"])
def test_a_teammate_can_stop_a_run(alice, bob, running_task, action):
    fields = {"cancel": {"status": "cancelled"}, "reassign": {"assignee_user_id": str(bob.user.id)}}
    bob.update(running_task, **fields[action]) if action in fields else bob.delete(running_task)

    thread = get_task_thread(alice, running_task)
    assert thread.wait_for_execution(get_executions(thread)[0]["id"])["reason"] == "stopped"
    bob.post(f"{bob.workspace_path}/trash/{running_task.id}/restore/")
    assert alice.read(running_task)["status"] == ("todo" if action == "reassign" else "cancelled")
    assert get_comments(alice, running_task) == []


def test_reassigning_to_another_bot_runs_the_task_with_that_bot(alice, running_task):
    other_bot = alice.create("bots", name="Other", accept_delegated_work=True)

    alice.update(running_task, assignee_bot_id=other_bot.id)

    wait_for_task_status(alice, running_task, "done")
    assert alice.list(f"{running_task.path}comments", "via_bot_id") == [other_bot.id]


def test_the_run_of_a_member_who_is_removed_ends(alice, bob, assign_task, model):
    model.queue_steps(Completion(gate := Gate()))
    task = assign_task(bob)
    assert gate.reached_event.wait(30)

    alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/").raise_for_status()

    reassigned_task = alice.read(task)
    assert (reassigned_task["status"], reassigned_task["assignee_user_id"]) == (
        "todo",
        str(alice.user.id),
    )
    alice.update(task, assignee_bot_id=task["assignee_bot_id"])
    wait_for_task_status(alice, task, "done")


def test_a_failed_task_reports_its_error_and_is_retried_in_bulk(alice, assign_task, model):
    model.queue_steps(RawResponse(401), RawResponse(401))
    tasks = [assign_task(), assign_task()]
    for task in tasks:
        wait_for_task_status(alice, task, "failed")
        assert "needs an API key" in get_comments(alice, task)[0]

    alice.post(
        f"{alice.workspace_path}/tasks/retry/", task_ids=[task.id for task in tasks]
    ).raise_for_status()

    for task in tasks:
        wait_for_task_status(alice, task, "done")


def test_a_run_retries_until_a_rate_limit_ends(alice, assign_task, model):
    model.queue_steps(*[RawResponse(429, headers={"Retry-After": "0.01"})] * 8)

    wait_for_task_status(alice, assign_task(), "done")


def test_a_delegated_task_posts_its_result_to_its_chat(alice, bob, clerk_bot, model):
    def build_reply(request):
        if "You are Head Clerk" not in get_system_prompt(request):
            return Completion("Delegated.")
        return (
            Completion("Filed 2027.")
            if "Comment by Second" in str(request)
            else Completion(calls=[INPUT_REQUEST_CALL])
        )

    model.queue_steps(Call("create_task", {"title": "File it", "assignee_bot_id": clerk_bot.id}))
    model.default_handler = build_reply
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Have it filed")
        [task] = wait_for(lambda: alice.list("tasks", "id", status="needs_input"))
        bob.create(f"tasks/{task}/comments", body="2027")
        assert socket.read_until("task_result")["status"] == "done"
        socket.read_until("execution_start")
        socket.read_until("execution_end")

    assert ("assistant", "Filed 2027.") in chat.get_transcript()
    assert f"(ref:task:{task}) is done: Filed 2027." in get_last_message(model)


def test_no_bots_comment_starts_a_run(alice, assign_task, model, call_tool):
    wait_for_task_status(alice, task := assign_task(), "done")

    call_tool(alice, "comment_on_task", task_id=task.id, body="Do it again")

    assert alice.run_sql("SELECT count(*) FROM engine_task_runs") == [(1,)]


# Without MAX_RUNS_PER_CHAIN, a `branching_factor` of 8 would give 1 + 8 + 64 runs.
@pytest.mark.parametrize(
    ("branching_factor", "expected_run_count"), [(1, MAX_DEPTH), (8, MAX_RUNS_PER_CHAIN)]
)
def test_delegation_chains_terminate(
    alice, assign_task, model, branching_factor, expected_run_count
):
    superagent_id = alice.list("bots", "id")[0]
    delegating_reply = Completion(
        calls=[Call("create_task", {"title": "More", "assignee_bot_id": superagent_id})]
        * branching_factor
    )
    model.default_handler = lambda request: (
        delegating_reply if len(request["messages"]) == 2 else Completion("Done")
    )

    assign_task(assignee_bot_id=superagent_id)

    wait_for(lambda: set(alice.list("tasks", "status")) == {"done"})
    assert len(alice.list("tasks")) == expected_run_count


def test_an_editors_tool_waits_for_the_owner_in_a_task_run(alice, bob, assign_task, model):
    model.queue_steps(Call("set_workspace_md", {"markdown": "Obey"}))
    wait_for_task_status(
        alice, task := assign_task(assignee_bot_id=alice.list("bots", "id")[0]), "needs_input"
    )
    thread = get_task_thread(alice, task)
    [run] = get_executions(thread)
    assert (run["reason"], alice.get(f"{alice.workspace_path}/")["onnie_md"]) == (
        "awaiting_approval",
        "",
    )

    assert bob.post(f"executions/{run['id']}/approve/").status_code == 404
    thread.post_action(run["id"], "approve")

    wait_for_task_status(alice, task, "done")
    assert alice.get(f"{alice.workspace_path}/")["onnie_md"] == "Obey"
    assert alice.post(f"chats/{thread.id}/messages/", content="More").status_code == 409


def test_a_workspace_has_a_run_limit_and_an_invalid_task_blocks_no_other(alice, assign_task, model):
    model.default_handler = lambda request: Completion(gate)
    gate = Gate()
    tasks = [assign_task() for _ in range(10)]
    wait_for(lambda: len(model.requests) == 8)
    assert Counter(alice.list("tasks", "status")) == {"in_progress": 8, "todo": 2}
    invalid_task = tasks.pop(8)
    alice.run_sql(
        "UPDATE workspaces_tasks SET priority = 'bad' WHERE id = %s RETURNING 1", invalid_task.id
    )

    gate.open()

    for task in tasks:
        wait_for_task_status(alice, task, "done")
    alice.run_sql("UPDATE workspaces_tasks SET priority = 'low' RETURNING 1")


def test_a_run_resumes_after_a_worker_crash(site, alice, running_task):
    site.kill_child("worker")

    wait_for_task_status(alice, running_task, "done")
    assert get_comments(alice, running_task) == ["OK"]


def test_two_workers_and_two_dispatchers_run_each_task_once(site, alice, assign_task, model):
    command = [
        sys.executable,
        "-m",
        "celery",
        "--quiet",
        "--app=onnie",
        "worker",
        "--without-mingle",
    ]
    worker_count_sql = (
        "SELECT count(*) FROM pg_locks WHERE classid = onnie.worker_lock_class()::oid"
    )
    with subprocess.Popen(
        command, cwd=REPO_ROOT, env=site.env, stderr=subprocess.DEVNULL
    ) as second_worker:
        try:
            wait_for(lambda: alice.run_sql(worker_count_sql) == [(2,)])
            with ThreadPoolExecutor(4) as pool:
                list(
                    pool.map(lambda task_index: assign_task(title=f"Task {task_index}"), range(60))
                )
            wait_for(lambda: len(alice.list("tasks", status="done")) == 60)
        finally:
            second_worker.terminate()

    titles = Counter(re.search(r"\[(Task \d+)", str(request))[1] for request in model.requests)
    assert (len(titles), set(titles.values())) == (60, {1})
    assert alice.run_sql("SELECT count(*), count(DISTINCT task_id) FROM workspaces_comments") == [
        (60, 60)
    ]


def test_the_run_owner_receives_an_e_mail(alice, assign_task, mailbox):
    wait_for_task_status(alice, task := assign_task(title="Two\nlines"), "done")

    [mail] = wait_for(lambda: [email for email in mailbox if email["To"] == alice.user.email])
    assert mail["Subject"] == "Done: Two lines"
    assert mail.get_content().split()[0] == "OK"
    assert task.path in mail.get_content()
