"""What a viewer can do, and what a demotion ends. tests/privacy has the writes that are denied."""

import pytest
from django.db import ProgrammingError
from playwright.sync_api import expect

from engine.learning.compaction import compact_member_memory
from memory.embeddings.backfill import backfill_embeddings
from tests.engine.integrations.documents import attach_file
from tests.engine.steps import (
    get_comments,
    get_executions,
    get_task_thread,
    get_tool_names,
    wait_for_task_status,
)
from tests.memory.steps import build_memory_candidate, learn_from_chat
from tests.support.browser import log_in, open_browser_page
from tests.support.clients import ApiClient, generate_email
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate


@pytest.fixture
def viewer(alice):
    return alice.add_member("viewer")


def set_role(admin, user_client, role):
    return admin.patch(f"{admin.workspace_path}/members/{user_client.member.id}/", role=role)


def test_a_viewer_can_chat_and_manage_personal_memory_files_inbox_and_tokens(
    alice, viewer, call_tool
):
    project = alice.create("projects", name="Plans")
    alice.create("tasks", title="Read this", assignee_user_id=str(viewer.user.id))
    chat = viewer.create_chat(project_id=project.id)
    attach_file(chat, "Plan.txt", b"Private")
    remember_result = call_tool(viewer, "remember", chat=chat, content="I prefer tea.")
    assert viewer.list("memories", "scope") == ["user"]
    assert 'data-action="undo"' in viewer.web_client.get(f"/chats/{chat.id}/").text
    assert remember_result.undo_execution().is_success
    assert viewer.list("memories") == []

    memory = viewer.create("memories", content="I cycle.", scope="user")
    assert viewer.update(memory, content="I walk.").is_success
    assert viewer.update(memory, scope="workspace").status_code == 403
    assert viewer.delete(memory).is_success
    assert viewer.post(f"{viewer.workspace_path}/inbox/read/").is_success
    assert [bool(read_at) for read_at in viewer.list("inbox", "read_at")] == [True]
    assert viewer.api.delete(f"tokens/{viewer.post('tokens/', name='A').json()['id']}/").is_success
    assert viewer.patch("me/", name="Vera").is_success
    assert viewer.api.delete(f"chats/{chat.id}/").is_success


def test_nothing_learned_or_compacted_for_a_viewer_is_shared(alice, bob, model):
    for _ in range(2):
        bob.create("memories", content="The lift is slow.")
    set_role(alice, bob, "viewer").raise_for_status()
    text = "Invoices go out on Fridays."
    learn_from_chat(bob, model, text, build_memory_candidate(text))
    assert compact_member_memory(bob.member.id, bob.user.id)
    assert alice.list("memories", "content") == ["The lift is slow."] * 2
    assert bob.list("memories", "content", scope="user") == [text]

    for user_client in (alice, bob):
        user_client.run_sql("UPDATE engine_memory SET embedded_by = 'earlier' RETURNING 1")
    backfill_embeddings(lambda: None)
    pending_sql = "SELECT FROM engine_memory WHERE embedded_by = 'earlier'"
    wait_for(lambda: not bob.run_sql(pending_sql))


def test_a_demotion_applies_to_a_running_turn_and_to_a_pending_approval(alice, bob, model):
    model.queue_steps(Call("remember", {"content": "The lift is slow.", "scope": "workspace"}))
    paused_id = (paused_chat := bob.create_chat()).run_turn("Remember it")["id"]
    gate, chat = Gate(), bob.create_chat()
    model.queue_steps(Completion(gate, calls=[Call("create_page", {"title": "Late", "body": ""})]))
    execution_id = chat.send("Write a page")
    wait_for(lambda: len(model.requests) == 2)
    set_role(alice, bob, "viewer").raise_for_status()
    gate.open()

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert ["create_page" in get_tool_names(request) for request in model.requests[1:]] == [
        True,
        False,
    ]
    assert 'data-decision="approve"' not in bob.web_client.get(f"/chats/{paused_chat.id}/").text
    assert bob.post(f"executions/{paused_id}/approve/").status_code == 403
    paused_chat.wait_for_execution(paused_chat.post_action(paused_id, "decline"))
    assert alice.list("pages") == alice.list("memories") == []


def test_a_demotion_ends_task_runs_and_pauses_schedules_in_private_projects_too(alice, bob, model):
    bot = alice.create("bots", name="Clerk", accept_delegated_work=True)
    project = bob.create("projects", name="Hiring", visibility="private")
    model.queue_steps(
        Call("request_input", {"question": "Which?"}), Completion("Half", gate := Gate())
    )
    paused_task = bob.create("tasks", title="Ask", assignee_bot_id=bot.id)
    wait_for_task_status(bob, paused_task, "needs_input")
    running_task = bob.create("tasks", title="Work", assignee_bot_id=bot.id, project_id=project.id)
    template = bob.create("templates", title="Daily", schedule="0 9 * * *", project_id=project.id)
    wait_for(lambda: len(model.requests) == 2)
    set_role(alice, bob, "viewer").raise_for_status()

    for task in (paused_task, running_task):
        [execution] = get_executions(thread := get_task_thread(bob, task))
        assert thread.wait_for_execution(execution["id"])["reason"] == "stopped"
        assert [bob.read(task)[name] for name in ("status", "assignee_bot_id")] == ["todo", None]
    gate.open()
    assert get_comments(bob, running_task) == []
    assert bob.read(template)["next_run_at"] is None
    assert "Paused" in bob.get_html(template.path)


@pytest.mark.parametrize("remover_role", ["admin", "viewer"])
def test_the_tasks_of_a_viewer_who_leaves_are_reassigned_to_the_admin(alice, viewer, remover_role):
    task = alice.create("tasks", title="Read", assignee_user_id=str(viewer.user.id))
    project = alice.create("projects", name="Hiring", visibility="private")
    alice.create(f"{project.path}members", user_id=str(viewer.user.id))
    actor = alice if remover_role == "admin" else viewer
    assert actor.api.delete(f"{alice.workspace_path}/members/{viewer.member.id}/").is_success
    assert alice.list("members", "role") == ["admin"]
    assert alice.read(task)["assignee_user_id"] == str(alice.user.id)


def test_only_an_admin_changes_a_role_and_the_last_admin_cannot_be_demoted(alice, bob):
    with pytest.raises(ProgrammingError, match="row-level security"):
        bob.run_sql("UPDATE workspaces_members SET role = 'admin' RETURNING 1")
    assert set_role(alice, alice, "viewer").status_code == 409
    set_role(alice, bob, "admin").raise_for_status()
    assert set_role(alice, alice, "viewer").json()["role"] == "viewer"
    assert set_role(alice, alice, "admin").status_code == 403


def test_adduser_adds_an_admin_to_a_workspace_whose_only_member_is_a_viewer(site):
    workspace_name, emails = generate_email(), [generate_email(), generate_email()]
    for email, role in zip(emails, ["viewer", "admin"], strict=True):
        result = site.run(
            "adduser", "--email", email, "--workspace", workspace_name, "--role", role
        )
        assert result.returncode == 0, result.stderr
    admin = ApiClient(site, result.stdout.splitlines()[-1])
    assert admin.list("members", "role") == ["viewer", "admin"]
    assert [(row["actor"], row["action"], row["target"]) for row in admin.list("audit-log")] == [
        ("operator", action, email)
        for email in reversed(emails)
        for action in ("token.created", "member.added")
    ]


def test_the_grid_and_the_board_are_read_only_for_a_viewer(site, browser, alice, viewer):
    table = alice.upload_file("tables/import", b"Name,Done\nAda,yes\nBo,no").json()
    alice.create("tasks", title="Call")
    write_requests = []
    with open_browser_page(browser, site.url) as page:
        log_in(page, viewer).goto(f"/w/{viewer.workspace_id}/tables/{table['id']}/")
        page.on(
            "request",
            lambda request: "/workspaces/" in request.url and write_requests.append(request.url),
        )
        cells = page.locator("#grid td")
        cells.nth(1).click()
        cells.first.dblclick()
        for key_name in ("x", "Enter", "Delete", "Control+Delete", "ArrowDown"):
            page.keyboard.press(key_name)
        expect(cells.nth(2)).to_be_focused()
        expect(cells.first).to_have_text("Ada")

        page.goto(f"/w/{viewer.workspace_id}/board/")
        page.get_by_role("link", name="Call").focus()
        for key_name in ("Space", "Shift+ArrowRight"):
            page.keyboard.press(key_name)
        expect(page.locator("#lane-todo .task")).to_have_count(1)
    assert write_requests == []
