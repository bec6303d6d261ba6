"""Each write of a run is recorded as a change that its owner can undo."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.engine.steps import get_last_message
from tests.privacy.test_database import find_tables_containing
from tests.support.clients import ToolCallResult
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call, Completion
from workspaces.db.transactions import open_user_transaction

CHAT_TABLES = {"engine_messages", "engine_execution_events", "engine_changes"}


def test_undoing_a_run_reverts_all_its_writes(alice, bob, model):
    secret = f"secret{uuid4().hex}"
    page, task = (
        alice.create("pages", title="Plan", body="Old"),
        alice.create("tasks", title="Ship"),
    )
    project = alice.create("projects", name="Apollo")
    original_entities = [alice.read(entity) for entity in (page, task, project)]
    calls = [
        Call("create_project", {"name": secret}),
        Call("create_page", {"title": secret, "body": secret}),
        Call("update_page", {"page_id": page.id, "append": secret}),
        Call("update_page", {"page_id": page.id, "find": "Old", "replace": secret}),
        Call("create_task", {"title": secret, "assignee": "Second"}),
        Call("update_task", {"task_id": task.id, "title": secret, "assignee": "Second"}),
        Call("comment_on_task", {"task_id": task.id, "body": secret}),
        Call("create_table", {"name": "T", "columns": [{"name": "A"}], "records": [{"A": secret}]}),
        Call("set_workspace_md", {"markdown": secret}),
        Call("set_project_md", {"project_id": project.id, "markdown": secret}),
    ]
    model.queue_steps(Completion(calls=calls))
    chat = alice.create_chat()
    run = ToolCallResult(chat, chat.run_turn("Go")["id"], "")
    assert len(alice.get(f"executions/{run.execution_id}/changes/")["results"]) == len(calls)
    assert len(bob.list("inbox")) == 3
    bob.api.delete(f"{bob.workspace_path}/pages/{bob.list('pages', 'id')[-1]}/").raise_for_status()

    assert run.undo_execution().status_code == 204

    with open_user_transaction(bob.user.id):
        assert find_tables_containing(secret) == set()
    with open_user_transaction(alice.user.id):
        assert find_tables_containing(secret) == CHAT_TABLES
    assert bob.list("inbox") == bob.list("trash") == bob.list("tables") == []
    assert [alice.read(entity) for entity in (page, task, project)] == original_entities
    assert run.undo_execution().status_code == 204


def test_an_undo_conflict_reports_the_later_editor(alice, bob, model):
    model.queue_steps(
        Completion(calls=[Call("create_page", {"title": title, "body": ""}) for title in "AB"])
    )
    chat = alice.create_chat()
    run = ToolCallResult(chat, chat.run_turn("Go")["id"], "")
    bob.patch(f"{bob.workspace_path}/pages/{bob.list('pages', 'id')[0]}/", body="Mine now")

    response = run.undo_execution()

    assert response.status_code == 409
    assert response.json()["detail"] == "Second changed “A” since, and that change would be lost."
    assert alice.list("pages", "title") == ["A", "B"]
    changes = f"executions/{run.execution_id}/changes/"
    second_change_id = alice.get(changes)["results"][1]["id"]
    assert alice.post(f"{changes}{second_change_id}/undo/").json()["undone_at"]
    assert alice.list("pages", "title") == ["A"]


@pytest.mark.parametrize("is_new", [True, False])
def test_text_is_removed_from_an_edited_page_and_its_history(page, alice, bob, call_tool, is_new):
    secret = f"secret{uuid4().hex}"
    if is_new:
        tool_result = call_tool(alice, "create_page", title=secret, body=f"Dana earns {secret}.")
    else:
        page_id = alice.create("pages", title="Plan", body="Old").id
        tool_result = call_tool(
            alice, "update_page", page_id=page_id, append=f"Dana earns {secret}."
        )
    path = f"{bob.workspace_path}/pages/{tool_result.id}/"
    bob.patch(path, body=f"{bob.get(path)['body']}\n\nMine")
    bob.patch(path, body=bob.get(path)["body"].replace("earns", "really earns"))
    assert tool_result.undo_execution().json()["can_remove_text"] is True
    page.goto(f"/chats/{tool_result.chat.id}/")

    page.get_by_label("Change").get_by_role("button", name="Undo").click()
    expect(page.get_by_role("dialog")).to_contain_text("Second changed")
    page.get_by_role("button", name="Remove text").click()

    expect(page.get_by_label("Change")).to_contain_text("Undone")
    expected = ("Untitled", "really\n\nMine") if is_new else ("Plan", "Old\n\nreally\n\nMine")
    assert (bob.get(path)["title"], bob.get(path)["body"]) == expected
    with open_user_transaction(bob.user.id):
        assert find_tables_containing(secret) == set()


def test_removed_text_is_not_restored_by_another_users_undo(alice, bob, call_tool):
    task = alice.create("tasks", title="Ship", description="Old")
    sensitive_write_result = call_tool(
        alice, "update_task", task_id=task.id, description="Old\n\nDana earns 90,000."
    )
    rewrite_result = call_tool(bob, "update_task", task_id=task.id, description="Mine")

    assert (
        alice.post(
            f"executions/{sensitive_write_result.execution_id}/undo/", remove_text=True
        ).status_code
        == 204
    )

    assert rewrite_result.undo_execution().status_code == 409
    assert bob.read(task)["description"] == "Mine"


def test_undo_never_deletes_content_added_by_other_users(alice, bob, call_tool):
    tool_result = call_tool(alice, "create_task", title="Ship")
    bob.create(f"tasks/{tool_result.id}/comments", body="Good idea")

    assert "has comments that were added since" in tool_result.undo_execution().json()["detail"]


def test_only_the_owner_undoes_and_only_with_their_current_role(team, call_tool):
    tool_result = call_tool(team.editor, "set_workspace_md", markdown="New")

    assert team.admin.post(f"executions/{tool_result.execution_id}/undo/").status_code == 404
    team.admin.patch(f"{team.admin.workspace_path}/members/{team.editor.member.id}/", role="member")
    assert tool_result.undo_execution().status_code == 403


def test_a_retry_preserves_the_change_cards_and_notifies_the_model(alice, model, call_tool):
    tool_result = call_tool(alice, "create_page", title="Plan", body="")

    retry_result = ToolCallResult(
        tool_result.chat,
        tool_result.chat.wait_for_execution(
            tool_result.chat.post_action(tool_result.execution_id, "retry")
        )["id"],
        "",
    )

    assert "did this already: Created page [Plan]" in remove_marks(get_last_message(model))
    assert (
        tool_result.chat.get_event(retry_result.execution_id, "change")["narration"]
        == "Created page Plan"
    )
    assert retry_result.undo_execution().is_success
    assert alice.list("pages") == []


def test_the_model_is_notified_of_an_undo_once(alice, model, call_tool):
    tool_result = call_tool(alice, "create_page", title="Plan", body="")
    tool_result.undo_execution()
    for text in ("Next", "And next"):
        tool_result.chat.run_turn(text)

    *_, notified_message, _, last_message = (
        message["content"] for message in model.requests[-1]["messages"]
    )
    assert "The person undid this: Created page [Plan]" in remove_marks(notified_message)
    assert last_message == "And next"


def test_a_rejected_write_creates_no_card(alice, call_tool):
    tool_result = call_tool(
        alice, "create_table", name="T", columns=[{"name": "A"}], records=[{"B": 1}]
    )

    assert tool_result.text.startswith("Error: Row 1")
    assert alice.list("tables") == []
    assert "change" not in [
        event["type"] for event in tool_result.chat.list_events(tool_result.execution_id)
    ]


def test_undo_writes_no_old_value_into_a_column_of_another_type(alice, call_tool):
    table = alice.create("tables", name="T", columns=[{"name": "Key"}, {"name": "Q"}])
    alice.create(f"{table.path}records", values={"Key": "a", "Q": "hello"})
    tool_result = call_tool(
        alice, "write_records", table_id=table.id, key="Key", records=[{"Key": "a", "Q": None}]
    )
    alice.update(table, columns=[{"name": "Key"}, {"name": "Q", "type": "number"}])

    assert "“Q” was changed since" in tool_result.undo_execution().json()["detail"]


def test_a_removed_title_is_not_restored_by_another_users_removal(alice, bob, call_tool):
    page = alice.create("pages", title="Plan")
    sensitive_write_result = call_tool(
        alice, "update_page", page_id=page.id, title="Dana earns 90,000"
    )
    rename_result = call_tool(bob, "update_page", page_id=page.id, title="Budget")
    alice.post(
        f"executions/{sensitive_write_result.execution_id}/undo/", remove_text=True
    ).raise_for_status()

    bob.post(f"executions/{rename_result.execution_id}/undo/", remove_text=True).raise_for_status()

    assert bob.read(page)["title"] == "Plan"
