"""Tasks, their comments, and the Inbox."""

from uuid import uuid4

from tests.support.clients import is_socket_rejected


def test_the_inbox_lists_other_users_changes(alice, bob):
    task = alice.create("tasks", title="Ship", assignee_user_id=str(bob.user.id))
    for status in ("in_progress", "needs_input", "done"):
        bob.update(task, status=status)
    alice.create(f"{task.path}comments", body="Thanks")

    assert alice.list("inbox", "reason") == ["finished", "needs_input"]
    assert bob.list("inbox", "reason") == ["commented", "assigned"]

    bob.post(f"{bob.workspace_path}/inbox/read/")
    assert all(bob.list("inbox", "read_at"))
    assert not any(alice.list("inbox", "read_at"))
    assert len(alice.run_sql("SELECT FROM workspaces_notices")) == 2
    alice.delete(task)
    assert bob.list("inbox") == []


def test_the_unread_count_is_capped_at_99_and_excludes_trashed_tasks(alice, bob):
    task = alice.create("tasks", title="Ship")
    comments = [bob.create(f"{task.path}comments", body="Well?") for _ in range(100)]
    assert ">99+<" in alice.get_html("inbox/unread/")

    bob.delete(comments[0])
    assert ">99<" in alice.get_html("inbox/unread/")


def test_a_task_has_one_assignee_of_this_workspace(team):
    alice, [bot] = team.admin, team.admin.list("bots", "id")
    task = alice.create("tasks", title="Ship", status="done", assignee_bot_id=bot)

    updated_task = alice.update(task, assignee_user_id=str(alice.user.id)).json()

    assert (updated_task["assignee_bot_id"], updated_task["assignee_user_id"]) == (
        None,
        str(alice.user.id),
    )
    assert alice.update(task, assignee_user_id=str(team.outsider.user.id)).status_code == 400
    assert alice.update(task, assignee_bot_id=team.outsider.list("bots", "id")[0]).is_client_error


def test_bulk_assignment_is_atomic(alice, bob):
    ids = [alice.create("tasks", title=title).id for title in "AB"]

    def assign_tasks(task_ids, **assignee):
        alice.post(f"{alice.workspace_path}/tasks/assign/", task_ids=task_ids, **assignee)
        return alice.list("tasks", "title", assignee_user_id=bob.user.id)

    assert assign_tasks([*ids, str(uuid4())], assignee_user_id=str(bob.user.id)) == []
    assert assign_tasks(ids, assignee_user_id=str(bob.user.id)) == ["A", "B"]
    assert assign_tasks(ids[:1]) == ["B"]


def test_leaving_a_workspace_unassigns_open_tasks(alice, bob):
    for status in ("todo", "done"):
        alice.create("tasks", title=status, status=status, assignee_user_id=str(bob.user.id))

    bob.api.delete(f"{bob.workspace_path}/members/{bob.member.id}/").raise_for_status()

    assert alice.list("tasks", "assignee_user_id") == [str(alice.user.id), str(bob.user.id)]


def test_only_its_author_edits_a_comment(alice, bob):
    task = alice.create("tasks", title="Ship")
    alice_comment, bob_comment = (
        user_client.create(f"{task.path}comments", body="Said") for user_client in (alice, bob)
    )

    assert alice.update(bob_comment, body="Unsaid").status_code == 403
    assert bob.delete(alice_comment).status_code == 403
    assert bob.update(bob_comment, body="Said better").is_success
    assert alice.list(f"{task.path}comments", "body") == ["Said", "Said better"]


def test_the_activity_log_lists_each_change_with_its_author(alice, bob, call_tool):
    task = alice.create("tasks", title="Ship")
    bob.update(task, status="done", description="More")
    call_tool(bob, "update_task", task_id=task.id, assignee="me", due_date="2027-05-01")

    html = alice.get_html(task.path)

    assert "<b>Second</b> edited the description, and moved it to Done" in html
    assert "<b>Onnie AI for Second</b> assigned it to Second, and made it due on 2027-05-01" in html


def test_the_tool_counts_filters_and_reads(alice, bob, call_tool):
    task = alice.create("tasks", title="Ship", description="All of it", due_date="2027-01-09")
    alice.create("tasks", title="Old", status="done", assignee_user_id=str(bob.user.id))
    call_tool(bob, "comment_on_task", task_id=task.id, body="On it")

    assert call_tool(alice, "explore_tasks").text.startswith("2 Tasks, 1 done, 1 todo\n")
    assert call_tool(alice, "explore_tasks", assignee="second").text.endswith(
        "done, assigned to Second"
    )
    assert call_tool(alice, "explore_tasks", status="open", due_by="2027-01-08").text == "0 Tasks"
    task_text = call_tool(alice, "explore_tasks", task_id=task.id).text
    assert "All of it\n\nComment by Onnie AI for Second" in task_text


def test_the_workspace_socket_accepts_only_members(site, team):
    path = f"/ws/workspaces/{team.admin.workspace_id}/"

    assert not is_socket_rejected(site, path, team.member.auth_headers)
    assert is_socket_rejected(site, path, team.outsider.auth_headers)
    assert is_socket_rejected(site, path, {})
