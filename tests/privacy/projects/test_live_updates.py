"""Sockets, Task runs, chats and Undo at the moment that access changes."""

import json

from tests.engine.executions.steps import approve_request
from tests.engine.steps import get_executions, get_task_thread, wait_for_task_status
from tests.privacy.projects.steps import add_project_member
from tests.support.clients import ToolCallResult, open_socket
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate


def read_kinds_until_skill(socket):
    frames = iter(lambda: json.loads(socket.recv(timeout=30)), {"type": "changed", "kind": "skill"})
    return {frame["kind"] for frame in frames if frame["type"] == "changed"}


def test_frames_about_private_items_are_sent_only_to_members(site, team, private_content):
    owner, admin, path = team.member, team.admin, f"/ws/workspaces/{team.admin.workspace_id}/"

    def write_each_entity_type():
        project = owner.create("projects", name="New", visibility="private")
        owner.create("pages", title="New", project_id=project.id)
        owner.update(private_content.record, values={"Name": project.id}).raise_for_status()
        owner.update(private_content.comment, body=project.id).raise_for_status()
        owner.update(private_content.template, title=project.id).raise_for_status()
        owner.update(private_content.task, title=project.id).raise_for_status()
        owner.delete(private_content.project).raise_for_status()
        owner.post(
            f"{owner.workspace_path}/trash/{private_content.project.id}/restore/"
        ).raise_for_status()
        admin.create("skills", name=project.id)

    with (
        open_socket(site, path, owner.auth_headers) as owner_socket,
        open_socket(site, path, admin.auth_headers) as admin_socket,
    ):
        write_each_entity_type()
        assert read_kinds_until_skill(owner_socket) >= {"project", "page", "record", "comment"}
        assert read_kinds_until_skill(admin_socket) == set()

        entry = add_project_member(owner, private_content.project, admin)
        write_each_entity_type()
        assert read_kinds_until_skill(admin_socket) >= {"access", "record"}

        owner.delete(entry).raise_for_status()
        write_each_entity_type()
        assert read_kinds_until_skill(admin_socket) == {"access"}


def test_a_run_stops_when_its_owners_access_is_revoked(team, private_content, model):
    owner, admin = team.member, team.admin
    bot = admin.create("bots", name="Clerk", accept_delegated_work=True)
    entry = add_project_member(owner, private_content.project, admin)
    model.queue_steps(Completion("Thinking", gate := Gate()))
    admin.update(private_content.task, assignee_bot_id=bot.id).raise_for_status()
    assert gate.reached_event.wait(30)
    thread = get_task_thread(admin, private_content.task)
    assert team.editor.run_sql("SELECT FROM engine_task_runs") == []

    owner.delete(entry).raise_for_status()

    [execution] = get_executions(thread)
    assert thread.wait_for_execution(execution["id"])["reason"] == "stopped"
    wait_for(lambda: owner.run_sql("SELECT state FROM engine_task_runs") == [("ended",)])
    wait_for_task_status(owner, private_content.task, "todo")
    assert owner.read(private_content.task)["assignee_bot_id"] is None
    usage_sql = "SELECT task FROM onnie.usage_in(%s, date_trunc('month', now())::date)"
    assert admin.run_sql(usage_sql, admin.workspace_id) == [(None,)]


def test_a_former_member_opens_their_chat_but_cannot_undo(team, private_content, call_tool):
    owner, user_client = team.member, team.editor
    entry = add_project_member(owner, private_content.project, user_client)
    chat = user_client.create_chat(project_id=private_content.project.id)
    result = call_tool(user_client, "create_page", chat=chat, title="Minutes", body="Text")

    owner.delete(entry).raise_for_status()

    assert result.undo_execution().status_code == 409
    assert "Minutes" in owner.list("pages", "title")
    html = user_client.web_client.get(f"/chats/{chat.id}/").raise_for_status().text
    assert f"/projects/{private_content.project.id}/" not in html


def test_undo_of_a_move_publishes_nothing_that_was_written_in_private(
    team, private_content, run_turn
):
    owner = team.member
    task = owner.create("tasks", title="Shared")
    arguments = {"task_id": task.id, "project_id": private_content.project.id}

    def move_task():
        request = run_turn(chat := owner.create_chat(), Call("update_task", arguments))
        assert approve_request(chat, request) is None
        return ToolCallResult(chat, request["execution_id"], "")

    move_task().undo_execution().raise_for_status()
    assert team.admin.list("tasks", "title") == ["Shared"]

    result = move_task()
    owner.create(f"{task.path}comments", body="Confidential")
    assert result.undo_execution().status_code == 409
    assert team.admin.list("tasks") == []
