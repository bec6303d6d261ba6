"""The activity feed: its API, its tool, and what it hides."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.engine.steps import wait_for_task_status
from tests.privacy.projects.steps import add_project_member
from tests.support.clients import Resource
from tests.support.instance import wait_for
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call
from tests.workspaces.archives.steps import run_import
from workspaces.db.transactions import execute_query, open_user_transaction


def list_changes(user_client, **query):
    """Return (name, description) for each event, oldest first."""
    return [(row["name"], row["description"]) for row in user_client.list("activity", **query)][
        ::-1
    ]


def test_the_feed_contains_each_kind_of_write(alice, bob):
    project = alice.create("projects", name="Launch")
    page = bob.create("pages", title="Draft", project_id=project.id)
    alice.update(page, title="Plan", body="Text")
    task = alice.create("tasks", title="Call")
    alice.update(task, status="done", assignee_user_id=str(bob.user.id))
    bob.create(f"{task.path}comments", body="Done")
    alice.upload_file("files", b"Text", "Notes.txt", task_id=task.id).raise_for_status()
    alice.upload_file("tables/import", b"Name\nA\nB\nC\n").raise_for_status()
    alice.update(alice.create("templates", title="Weekly", schedule="0 9 * * 1"), is_paused=True)
    alice.create("memories", content="Fees are net.", scope="workspace")
    alice.delete(page)

    assert list_changes(bob) == [
        ("Launch", "created it"),
        ("Plan", "created it"),
        ("Plan", "changed the text, title"),
        ("Call", "created it"),
        ("Call", "set the status to Done and changed the assignee"),
        ("Call", "commented"),
        ("Notes.txt", "created it"),
        ("Deals", "created it"),
        ("Deals", "added 3 records"),
        ("Weekly", "created it"),
        ("Weekly", "paused it"),
        ("Plan", "moved it to the trash"),
    ]
    *_, creation, _ = events = alice.list("activity", project_id=project.id)
    assert [row["action"] for row in events] == ["trashed", "updated", "created", "created"]
    assert [creation[name] for name in ("actor", "actor_name", "type", "id", "url")] == [
        *(bob.user.email, "Second", "page", page.id, None)
    ]
    alice.api.delete(f"{alice.workspace_path}/trash/{page.id}/").raise_for_status()
    assert list_changes(alice, project_id=project.id) == [("Launch", "created it")]


def test_record_edits_merge_into_one_event_per_actor_and_action(alice, bob):
    table = alice.create("tables", name="Fees", columns=[{"name": "A"}])
    first_record, second_record = (alice.create(f"{table.path}records", values={}) for _ in "12")
    start_time = datetime.now(UTC).isoformat()
    for record, value in [(first_record, "x"), (second_record, "y"), (first_record, "z")]:
        alice.update(record, values={"A": value}).raise_for_status()
    bob.delete(second_record).raise_for_status()

    assert alice.list("activity", "description") == [
        *("deleted 1 record", "updated 2 records", "added 2 records", "created it")
    ]
    assert alice.list("activity", "record_count", since=start_time) == [1, 2]


def test_next_returns_each_event_once_despite_new_events(alice):
    run_import(alice, {f"Page {number}.md": "Text" for number in range(5)})
    expected_ids, ids = alice.list("activity", "id"), []
    url = f"{alice.workspace_path}/activity/?limit=2"
    while url:
        response = alice.get(url)
        ids, url = ids + [row["id"] for row in response["results"]], response["next"]
        alice.create("tasks", title="Later")

    assert ids == expected_ids
    assert len(ids) >= 5


def test_invalid_filters_are_rejected(alice, call_tool):
    for query in ("since=Monday", "before=1", "project_id=x", "until=0001-01-01T00:00%2B05:00"):
        assert alice.api.get(f"{alice.workspace_path}/activity/?{query}").status_code == 400
    assert "since: Give a date" in call_tool(alice, "explore_activity", since="lately").text
    assert "in the future" in call_tool(alice, "explore_activity", since="tomorrow").text


@pytest.mark.parametrize("is_restore", [False, True])
def test_trashing_or_restoring_a_record_locks_its_table_first(alice, is_restore):
    """Other record writes lock the table and then the record. The reverse order would deadlock."""
    table = Resource(alice.upload_file("tables/import", b"Name\nA\n").json(), "tables")
    [record_id] = alice.list(f"{table.path}records", "id")
    method, path = "DELETE", f"{alice.workspace_path}/{table.path}records/{record_id}/"
    if is_restore:
        alice.api.delete(path).raise_for_status()
        method, path = "POST", f"{alice.workspace_path}/trash/{record_id}/restore/"
    blocked_locks_sql = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"

    with ThreadPoolExecutor(1) as pool, open_user_transaction(alice.user.id):
        execute_query("SELECT FROM workspaces_tables WHERE id = %s FOR NO KEY UPDATE", table.id)
        response_future = pool.submit(alice.api.request, method, path)
        wait_for(lambda: execute_query(blocked_locks_sql))
        assert execute_query(
            "SELECT FROM workspaces_records WHERE id = %s FOR UPDATE SKIP LOCKED", record_id
        )

    response_future.result().raise_for_status()


def test_events_follow_their_item_into_and_out_of_a_private_project(alice, bob):
    project = alice.create("projects", name="Secret", visibility="private")
    page, task = alice.create("pages", title="Page"), alice.create("tasks", title="Task")
    alice.create("pages", title="Subpage", parent_id=page.id)
    alice.create(f"{task.path}comments", body="Text")
    alice.upload_file("files", b"Text", "Notes.txt", task_id=task.id).raise_for_status()
    table = Resource(alice.upload_file("tables/import", b"Name\nA\n").json(), "tables")
    items = [page, task, table, alice.create("templates", title="Template")]

    for item in items:
        alice.update(item, project_id=project.id).raise_for_status()

    assert bob.run_sql("SELECT FROM workspaces_activity_events") == []
    assert len(alice.list("activity", project_id=project.id)) == 13
    for item in items:
        alice.update(item, project_id=None).raise_for_status()
    assert list_changes(bob) == list_changes(alice)[1:]
    add_project_member(alice, project, bob)
    assert list_changes(bob) == list_changes(alice)


def test_undo_purges_the_events_of_a_turn(alice, bob, call_tool):
    page = alice.create("pages", title="Plan")
    table = Resource(alice.upload_file("tables/import", b"Id,Fee\nA,1\n").json(), "tables")
    task, initial_changes = alice.create("tasks", title="Call"), list_changes(bob)
    records = [{"Id": "A", "Fee": 2}, {"Id": "B"}]
    record_ids = alice.list(f"{table.path}records", "id")

    for name, arguments in {
        "create_page": {"title": "Mistake", "body": "Text"},
        "update_page": {"page_id": page.id, "append": "Text"},
        "comment_on_task": {"task_id": task.id, "body": "Text"},
        "write_records": {"table_id": table.id, "records": records, "key": "Id"},
        "update_records": {"table_id": table.id, "record_ids": record_ids, "values": {"Fee": 3}},
    }.items():
        result = call_tool(alice, name, **arguments)
        events = bob.list("activity")
        assert events[0]["actor_name"] == f"Onnie AI for {alice.user.display_name}"
        assert result.chat.id not in str(events)

        result.undo_execution().raise_for_status()

        assert list_changes(bob) == initial_changes


def test_explore_activity_groups_the_changes_of_an_item(alice, bob, call_tool):
    alice.patch("me/", time_zone="Asia/Tokyo").raise_for_status()
    alice.create("pages", title="Old")
    alice.run_sql("UPDATE workspaces_activity_events SET created_at = '2026-03-01T20:00Z'")
    page = bob.create("pages", title="Plan")
    for body in "abc":
        bob.update(page, body=body)

    [_, line] = call_tool(alice, "explore_activity").text.strip().splitlines()
    old_text = call_tool(alice, "explore_activity", since="2026-03-02", until="2026-03-02").text

    assert line.startswith(f"- [Plan](ref:page:{page.id}): Second created it (")
    assert "; Second changed the text 3 times (" in line
    assert "created it (Mon 2026-03-02 05:00)" in old_text
    assert "Plan" not in old_text
    for since in ("7 days ago", "last Monday", "last week"):
        assert line in call_tool(alice, "explore_activity", since=since, until="this week").text


@pytest.fixture
def private_page(alice):
    project = alice.create("projects", name="Merger", visibility="private")
    return alice.create("pages", title="Offer", project_id=project.id)


def test_a_private_event_is_a_source_in_the_audience_check(alice, private_page, call_tool, model):
    result = call_tool(alice, "explore_activity")
    model.queue_steps(Call("create_page", {"title": "Digest", "body": "Text"}))

    assert private_page.id in result.text
    assert result.chat.run_turn("Publish")["reason"] == "awaiting_approval"


def test_a_task_run_reads_only_the_events_of_its_audience(alice, private_page, model):
    model.queue_steps(Call("explore_activity"))

    task = alice.create("tasks", title="Digest", assignee_bot_id=alice.list("bots", "id")[0])

    wait_for_task_status(alice, task, "done")
    result_text = remove_marks(model.requests[-1]["messages"][-1]["content"])
    assert task.id in result_text
    assert "Offer" not in result_text
    assert "Merger" not in result_text
