"""The project scope of memory, and what is learned from a chat that has read a private project."""

import json

from django.db import connections
from playwright.sync_api import expect

from engine.executions.signals import send_task
from tests.engine.executions.steps import PAGE_CALL, get_source_names
from tests.engine.steps import wait_for_task_status
from tests.memory.steps import (
    build_extraction_reply,
    build_memory_candidate,
    build_review_reply,
    capture_system_prompt,
    run_learning,
)
from tests.privacy.projects.steps import add_project_member, create_filled_project
from tests.privacy.test_database import find_tables_containing
from tests.support.instance import wait_for
from tests.support.scripted_model import Call
from workspaces.db.transactions import open_user_transaction

MEMORY_TEXT = "Offers go out on Fridays."


def add_project_memory(user_client, project, content=MEMORY_TEXT, **fields):
    return user_client.create("memories", content=content, project_id=project.id, **fields)


def test_a_project_memory_inherits_access_from_its_project(team, private_content, model):
    owner, admin, project = team.member, team.admin, private_content.project
    memory = add_project_memory(owner, project, private_content.marker, scope="project")

    assert owner.list("memories", "id", q=private_content.marker, project_id=project.id) == [
        memory.id
    ]
    assert f'"{private_content.marker}"' in capture_system_prompt(
        owner, model, project_id=project.id
    )
    assert private_content.marker not in capture_system_prompt(owner, model)
    assert admin.list("memories") == admin.list("memories", q=private_content.marker) == []
    assert admin.get(f"{admin.workspace_path}/memories/export/") == []
    with open_user_transaction(admin.user.id):
        assert find_tables_containing(memory.id) == set()

    owner.update(project, visibility="workspace").raise_for_status()
    assert admin.list("memories", "project_id", q=private_content.marker) == [project.id]
    owner.delete(project).raise_for_status()
    assert owner.list("memories") == owner.list("memories", q=private_content.marker) == []
    admin.api.delete(f"{admin.workspace_path}/trash/{project.id}/").raise_for_status()
    with connections["owner"].cursor() as cursor:
        for table in ("engine_memory", "engine_memory_terms", "engine_memory_sketches"):
            assert not cursor.execute(
                f"SELECT FROM {table} WHERE owner_id = %s", [project.id]
            ).rowcount


def test_invalid_scopes_and_replacements_are_rejected(team, private_content):
    owner, project_id = team.member, private_content.project.id
    shared_memory = owner.create("memories", content="Offers go out on Mondays.")
    for user_client, fields in [
        (owner, {"scope": "project"}),
        (owner, {"scope": "workspace", "project_id": project_id}),
        (owner, {"project_id": project_id, "replaces": [shared_memory.id]}),
        (team.admin, {"project_id": project_id}),
    ]:
        response = user_client.post(
            f"{owner.workspace_path}/memories/", content=MEMORY_TEXT, **fields
        )
        assert response.status_code == 400, fields

    replacement = owner.create("memories", content=MEMORY_TEXT, replaces=[shared_memory.id])
    owner.update(replacement, project_id=project_id).raise_for_status()
    assert team.admin.list("memories", "id", q="offers") == [shared_memory.id]
    other_project = owner.create("projects", name="Other")
    owner.update(replacement, project_id=other_project.id).raise_for_status()
    assert team.admin.list("memories", "id", q="offers", project_id=other_project.id) == [
        replacement.id
    ]


def test_memory_tools_are_scoped_to_a_private_project(
    team, private_content, run_turn, call_tool, model
):
    owner, user_client = team.member, team.editor
    entry = add_project_member(owner, private_content.project, user_client)
    chat = user_client.create_chat(project_id=private_content.project.id)
    remember_result = call_tool(
        user_client, "remember", chat=chat, content=MEMORY_TEXT, scope="project"
    )
    [memory] = owner.list("memories")
    assert (memory["scope"], memory["project_id"]) == ("project", private_content.project.id)

    request = run_turn(owner.create_chat(), Call("recall", {"query": "offers"}), PAGE_CALL)
    assert get_source_names(request) == [private_content.marker]
    assert call_tool(team.admin, "recall", query="offers").text == "No memory matches."
    bot = team.admin.create("bots", name="Clerk", accept_delegated_work=True)
    model.queue_steps(Call("recall", {"query": "offers"}))
    wait_for_task_status(owner, owner.create("tasks", title="T", assignee_bot_id=bot.id), "done")
    assert MEMORY_TEXT not in json.dumps(model.requests[-1])

    call_tool(user_client, "forget", memory_id=memory["id"]).undo_execution().raise_for_status()
    assert owner.list("memories", "scope") == ["project"]
    owner.delete(entry).raise_for_status()
    assert remember_result.undo_execution().status_code == 409


def test_a_learned_memory_is_scoped_to_its_private_project(team, private_content, model):
    owner, other_project = team.member, create_filled_project(team.member)
    shared_memory = team.admin.create("memories", content="Offers go out on Mondays.")

    def learn_memory_after_reading(memory_text, *filled_projects):
        chat = owner.create_chat()
        model.queue_steps(
            *(
                Call("explore_page", {"page_id": filled_project.page.id})
                for filled_project in filled_projects
            )
        )
        chat.run_turn("Hello")
        chat.run_turn(memory_text)
        model.queue_steps(
            build_extraction_reply(build_memory_candidate(memory_text, replaces=[1])),
            build_review_reply("nothing"),
        )
        assert run_learning(chat) == 0
        memory = owner.list("memories")[0]
        return memory["content"], memory["scope"], memory["project_id"]

    assert learn_memory_after_reading(MEMORY_TEXT, private_content) == (
        MEMORY_TEXT,
        "project",
        private_content.project.id,
    )
    assert learn_memory_after_reading("Lunch is at noon.", private_content, other_project)[1:] == (
        "user",
        None,
    )
    assert team.admin.list("memories", "id") == [shared_memory.id]


def test_compaction_preserves_the_scope_of_private_project_content(team, private_content, model):
    owner = team.member
    owner.create("memories", content=MEMORY_TEXT)
    for _ in range(2):
        add_project_memory(owner, private_content.project)
    chat = owner.create_chat(project_id=private_content.project.id)
    for text in ("Hello", private_content.marker):
        chat.run_turn(text)
    model.reset()
    owner.run_sql("UPDATE engine_chats SET last_sent_at = now() - interval '8 days' RETURNING 1")
    due_sql = "UPDATE workspaces_members SET compact_at = now() WHERE user_id = %s RETURNING 1"
    owner.run_sql(due_sql, owner.user.id)

    send_task("compact_memory")

    wait_for(lambda: sorted(owner.list("memories", "scope")) == ["project", "workspace"])
    assert model.requests == []


def test_adding_a_project_memory_on_the_memory_page(page, alice):
    project = alice.create("projects", name="Hiring", visibility="private")
    alice.create("memories", content="Lunch is at noon.")
    page.goto(f"/w/{alice.workspace_id}/memory/new/")
    page.get_by_label("What to remember").fill(MEMORY_TEXT)
    page.get_by_label("Who sees it").select_option(label="The members of Hiring")
    page.get_by_role("button", name="Save").click()

    expect(page.locator(".memories > li")).to_have_count(2)
    page.locator(".memories").get_by_role("link", name="Hiring").click()

    expect(page.locator(".memories > li")).to_have_count(1)
    assert alice.list("memories", "project_id") == [project.id, None]
