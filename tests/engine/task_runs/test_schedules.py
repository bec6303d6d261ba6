from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice

import pytest

from tests.engine.steps import get_comments, get_task_thread, wait_for_task_status
from tests.support.clients import Resource
from tests.support.instance import wait_for
from tests.support.scripted_model import Completion, Gate
from workspaces.schedules import iterate_due_times

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


@pytest.mark.parametrize(
    ("start_time", "expected"),
    [
        # 02:30 does not exist on 28 March, and comes twice on 31 October.
        ("03-27 12:00", ["03-28 01:00", "03-29 00:30"]),
        ("10-30 12:00", ["10-31 00:30", "11-01 01:30"]),
        ("10-31 01:10", ["11-01 01:30", "11-02 01:30"]),
    ],
)
def test_a_schedule_is_due_once_across_a_dst_transition(start_time, expected):
    start_datetime = datetime.fromisoformat(f"2027-{start_time}").replace(tzinfo=UTC)

    due_times = islice(iterate_due_times("30 2 * * *", "Europe/Berlin", start_datetime), 2)

    assert [f"{due_time:%m-%d %H:%M}" for due_time in due_times] == expected


@pytest.mark.parametrize(
    "fields", [{"schedule": "daily"}, {"schedule": "* * * * * *"}, {"time_zone": "../etc/passwd"}]
)
def test_an_invalid_schedule_is_rejected(alice, fields):
    assert alice.post(f"{alice.workspace_path}/templates/", title="T", **fields).status_code == 400


def trigger_overdue_schedule(user_client):
    user_client.run_sql(
        "UPDATE workspaces_templates SET next_run_at = now() - interval '9 days' RETURNING 1"
    )
    user_client.delete(user_client.create("tasks", title="Any write has dispatch look at once"))
    [task] = wait_for(lambda: user_client.list("tasks"))
    return Resource(task, "tasks")


def test_an_overdue_schedule_runs_once_as_its_scheduler(alice, bob, clerk_bot):
    fields = {"schedule": "0 9 * * *", "time_zone": "Asia/Tokyo", "assignee_bot_id": clerk_bot.id}
    template = bob.create("templates", title="Daily", **fields)
    assert template["next_run_at"].endswith("T00:00:00Z")

    wait_for_task_status(alice, task := trigger_overdue_schedule(alice), "done")

    assert get_task_thread(bob, task)
    assert alice.read(template)["next_run_at"] == template["next_run_at"]
    assert alice.list("tasks", "title") == ["Daily"]
    assert alice.get_html(template.path).count("09:00 JST") == 5


def test_a_schedule_whose_bot_rejects_tasks_creates_a_failed_task(alice, clerk_bot):
    alice.create("templates", title="Daily", schedule="0 9 * * *", assignee_bot_id=clerk_bot.id)
    alice.update(clerk_bot, is_active=False)

    task = trigger_overdue_schedule(alice)

    assert task["status"] == "failed"
    assert "does not accept Tasks" in get_comments(alice, task)[0]


def test_a_manual_run_is_owned_by_the_user_who_starts_it(alice, bob, clerk_bot):
    template = alice.create("templates", title="By hand", assignee_bot_id=clerk_bot.id)

    task = Resource(bob.post(f"{bob.workspace_path}/{template.path}run/").json(), "tasks")

    wait_for_task_status(bob, task, "done")
    assert get_task_thread(bob, task)
    assert template["next_run_at"] is None


@pytest.mark.parametrize("expected_error", ["trashed", "purged", "inactive", "time_zone"])
def test_a_schedule_that_cannot_be_triggered_notifies_its_owner(
    alice, bob, clerk_bot, mailbox, expected_error
):
    bob.create("templates", title="Daily", schedule="0 9 * * *", assignee_bot_id=clerk_bot.id)
    if expected_error == "inactive":
        alice.update(clerk_bot, is_active=False)
    elif expected_error == "time_zone":
        alice.run_sql("UPDATE workspaces_templates SET time_zone = 'Removed/Zone' RETURNING 1")
    else:
        alice.delete(clerk_bot)
    if expected_error == "purged":
        alice.api.delete(f"{alice.workspace_path}/trash/{clerk_bot.id}/").raise_for_status()

    task = trigger_overdue_schedule(alice)

    [comment] = get_comments(alice, task)
    expected = {"inactive": "does not accept Tasks", "time_zone": "Removed/Zone is unknown"}
    assert expected.get(expected_error, "Its bot was deleted") in comment
    assert (task["status"], bob.list("inbox", "reason")) == ("failed", ["failed"])
    [mail] = wait_for(lambda: [email for email in mailbox if email["To"] == bob.user.email])
    assert comment in mail.get_content()


def test_a_scheduled_task_assigned_to_its_owner_is_listed_in_their_inbox(alice):
    alice.create("templates", title="T", schedule="0 9 * * *", assignee_user_id=str(alice.user.id))

    trigger_overdue_schedule(alice)

    assert alice.list("inbox", "reason") == ["assigned"]


def test_a_double_click_on_run_now_starts_one_run(alice, bob, clerk_bot, model):
    template = alice.create("templates", title="By hand", assignee_bot_id=clerk_bot.id)
    model.default_handler = lambda request: Completion(gate, "OK")
    gate = Gate()

    def run_now(user_client):
        return (
            user_client.post(f"{alice.workspace_path}/{template.path}run/")
            .raise_for_status()
            .json()["id"]
        )

    with ThreadPoolExecutor(4) as pool:
        task_ids = set(pool.map(run_now, [alice] * 4))

    assert list(task_ids) == alice.list("tasks", "id")
    assert run_now(bob) not in task_ids
    alice.run_sql(
        "UPDATE workspaces_tasks SET created_at = created_at - interval '1 min' RETURNING 1"
    )
    assert run_now(alice) not in task_ids
    gate.open()


def test_a_comment_that_is_sent_twice_starts_one_run(alice, clerk_bot, model):
    wait_for_task_status(
        alice, task := alice.create("tasks", title="T", assignee_bot_id=clerk_bot.id), "done"
    )
    model.queue_steps(Completion(gate := Gate(), "Done again"))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: alice.create(f"{task.path}comments", body="Again"), range(2)))
    gate.open()

    wait_for_task_status(alice, task, "done")
    assert get_comments(alice, task) == ["OK", "Again", "Done again"]
