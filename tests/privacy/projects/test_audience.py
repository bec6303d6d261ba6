"""A private project as a source and as an audience, against a model that publishes what it read."""

from importlib import import_module

from django.db import connections
from playwright.sync_api import expect

from tests.engine.executions.steps import (
    PAGE_CALL,
    approve_request,
    attach_and_read_file,
    get_request,
    get_source_names,
)
from tests.engine.integrations.test_mcp import add_server, run_mcp_server
from tests.engine.steps import get_system_prompt
from tests.privacy.projects.steps import add_project_member, create_filled_project
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion


def build_page_call(project):
    return Call("create_page", {**PAGE_CALL.arguments, "project_id": project.id})


def build_read_call(private_content):
    return Call("explore_page", {"page_id": private_content.page.id})


def test_every_read_records_the_project(team, private_content, run_turn):
    owner, table_id = team.member, private_content.table.id
    bot = team.admin.create("bots", name="Clerk")
    consultation = Call("consult_bot", {"bot_id": bot.id, "question": "What is there?"})
    scripts = [
        [build_read_call(private_content)],
        [Call("explore_search", {"query": private_content.marker})],
        [Call("explore_tasks")],
        [Call("explore_table", {"table_id": table_id})],
        [Call("explore_records", {"table_id": table_id})],
        [Call("explore_records", {"table_id": table_id, "sort": "Unknown column"})],
        [Call("explore_file", {"file_id": private_content.file.id})],
        [Call("explore_workspace", {"kind": "pages"})],
        [Call("explore_workspace", {"project_id": private_content.project.id})],
        [Call("run_code", {"code": f"len(explore_records('{table_id}'))"})],
        [Call("run_code", {"code": f"len(explore_file('{private_content.file.id}'))"})],
        [Call("run_code", {"code": "explore_tasks()"})],
        [Call("update_page", {"page_id": private_content.page.id, "append": "More"})],
        [consultation, build_read_call(private_content), Completion("I read it.")],
    ]

    for queue_steps in scripts:
        request = run_turn(owner.create_chat(), *queue_steps, PAGE_CALL)
        assert request and get_source_names(request) == [private_content.marker], queue_steps
        assert request["audience"]["key"] == "workspace"

    assert team.admin.list("pages") == []


def test_a_scope_a_mention_and_a_delegated_result_record_the_project(
    team, private_content, run_turn
):
    owner, shared_project = team.member, team.admin.create("projects", name="Roadmap")
    page_call = build_page_call(shared_project)
    scoped_chat = owner.create_chat(project_id=private_content.project.id)
    assert get_source_names(run_turn(scoped_chat, page_call)) == [private_content.marker]
    request = run_turn(
        owner.create_chat(), page_call, text=f"@Roadmap and @{private_content.marker}"
    )
    assert get_source_names(request) == [private_content.marker]

    bot = team.admin.create("bots", name="Clerk", accept_delegated_work=True)
    chat, task = owner.create_chat(), owner.create("tasks", title="Review")
    delegation_call = Call("update_task", {"task_id": task.id, "assignee_bot_id": bot.id})
    assert run_turn(scoped_chat, delegation_call)["audience"]["key"] == "workspace"
    owner.update(task, project_id=private_content.project.id).raise_for_status()
    assert run_turn(chat) is None
    owner.run_sql(
        "INSERT INTO engine_delegations (id, created_at, user_id, chat_id, task_id)"
        " VALUES (gen_random_uuid(), now(), %s, %s, %s) RETURNING 1",
        *(owner.user.id, chat.id, task.id),
    )
    owner.update(task, assignee_bot_id=bot.id).raise_for_status()
    wait_for(lambda: len(chat.list_messages()) == 3)
    assert get_source_names(run_turn(chat, PAGE_CALL)) == [private_content.marker]


def test_membership_alone_requires_no_approval(team, private_content, run_turn, model):
    chat = team.member.create_chat()
    listings = [Call("explore_workspace"), Call("explore_workspace", {"kind": "projects"})]

    assert run_turn(chat, *listings, PAGE_CALL) is None

    assert private_content.marker not in get_system_prompt(model.requests[0])
    assert all(
        private_content.marker in model_request["messages"][-1]["content"]
        for model_request in model.requests[1:3]
    )
    create_page_call = Call("create_page", {"title": f"About {private_content.marker}", "body": ""})
    assert get_source_names(run_turn(chat, create_page_call)) == [private_content.marker]


def test_writes_inside_the_project_require_no_approval(team, private_content, run_turn):
    owner, records = team.member, [{"Name": private_content.marker}]
    chat = owner.create_chat(project_id=private_content.project.id)
    write_calls = [
        PAGE_CALL,
        Call("create_task", {"title": "Call"}),
        Call("create_table", {"name": "Pay", "columns": [{"name": "Name"}], "records": records}),
        Call(
            "write_records",
            {"table_id": private_content.table.id, "records": records, "key": "Name"},
        ),
        Call("update_page", {"page_id": private_content.page.id}),
        Call("comment_on_task", {"task_id": private_content.task.id, "body": "Done"}),
    ]

    assert run_turn(chat, *write_calls) is None

    assert len(owner.list("pages")) == 2
    assert team.admin.list("pages") == team.admin.list("projects") == []
    request = run_turn(chat, attach_and_read_file(chat, "Pay.txt"), PAGE_CALL)
    assert get_source_names(request) == ["Pay.txt"]
    assert request["audience"]["name"] == f"the members of “{private_content.marker}”"


def test_each_audience_expansion_requires_approval(team, private_content, run_turn):
    owner = team.member
    other_project = owner.create("projects", name="Other", visibility="private")
    chat = owner.create_chat()
    assert run_turn(chat, build_read_call(private_content), build_page_call(other_project)) is None
    add_project_member(owner, other_project, team.editor)

    with run_mcp_server() as server:
        add_server(team.admin, server)
        tool_name = team.admin.list("mcp-servers")[0]["tools"][0]["name"]
        calls = [
            build_page_call(other_project),
            Call("web_search", {"query": "Pay"}),
            Call("generate_image", {"prompt": "Pay"}),
            Call("fetch_url", {"url": server.url}),
            Call(tool_name),
        ]
        for call in calls:
            assert private_content.marker in get_source_names(run_turn(chat, call)), call
        assert server.calls == []

    add_project_member(owner, private_content.project, team.editor)
    assert run_turn(chat, build_page_call(other_project)) is None


def test_the_check_uses_the_current_visibility(team, run_turn):
    owner = team.editor
    project_content, other_project = (create_filled_project(owner, "workspace") for _ in range(2))
    chat = owner.create_chat()
    assert (
        run_turn(chat, build_read_call(project_content), build_read_call(other_project), PAGE_CALL)
        is None
    )

    owner.update(project_content.project, visibility="private").raise_for_status()
    assert get_source_names(run_turn(chat, PAGE_CALL)) == [project_content.marker]
    owner.update(project_content.project, visibility="workspace").raise_for_status()
    assert run_turn(chat, PAGE_CALL) is None

    owner.update(project_content.project, visibility="private").raise_for_status()
    for project in (project_content.project, other_project.project):
        owner.delete(project).raise_for_status()
        owner.api.delete(f"{owner.workspace_path}/trash/{project.id}/").raise_for_status()
    assert get_source_names(run_turn(chat, PAGE_CALL)) == ["A project that you can no longer see"]


def test_the_upgrade_records_the_projects_that_old_chats_have_read(team, private_content, run_turn):
    migration = import_module("engine.migrations.0010_project_sources")
    chat = team.member.create_chat()
    run_turn(
        chat, Call("run_code", {"code": f"len(explore_records('{private_content.table.id}'))"})
    )

    with connections["owner"].schema_editor() as editor:
        editor.execute("DELETE FROM engine_chat_sources WHERE kind = 'project'")
        migration.record_read_projects(None, editor)

    assert get_source_names(run_turn(chat, PAGE_CALL)) == [private_content.marker]


def test_a_move_lists_new_readers_and_always_requires_approval(page, alice, run_turn):
    bob = alice.add_member("member", name="Bob")
    private_content, shared_project = (
        create_filled_project(alice),
        alice.create("projects", name="Roadmap"),
    )
    alice.update(private_content.project, name="Hiring").raise_for_status()
    alice.update(private_content.page, title="Offer").raise_for_status()
    chat = alice.create_chat()
    assert (
        approve_request(chat, run_turn(chat, build_read_call(private_content), PAGE_CALL)) is None
    )

    move_call = Call(
        "update_page", {"page_id": private_content.page.id, "project_id": shared_project.id}
    )
    request = run_turn(chat, move_call)

    assert request["question"] == "Move “Offer” to “Roadmap”, and give access to Bob?"
    assert bob.list("pages", "title") == ["Notes"]
    chat = alice.create_chat()
    request = run_turn(chat, move_call)
    page.goto(f"/chats/{chat.id}/")
    card = page.get_by_role("region", name="Approval")
    expect(card.get_by_label("Private sources")).to_have_text("Private project Hiring")
    card.get_by_role("button", name="Approve").click()
    wait_for(lambda: "Offer" in bob.list("pages", "title"))
    assert get_request(chat, chat.wait_for_execution(request["execution_id"])) is None


def test_a_chart_of_private_data_is_shared_only_into_its_project(team, private_content, run_turn):
    count_expression = f"len(explore_records('{private_content.table.id}'))"
    code = f"chart('bar', [dict(x='a', y={count_expression})], 'x', 'y')"
    responses = []
    for project_id in (None, private_content.project.id):
        chat = team.member.create_chat(project_id=project_id)
        assert run_turn(chat, Call("run_code", {"code": code})) is None
        [(file_id,)] = team.member.run_sql(
            "SELECT id FROM engine_chat_files WHERE chat_id = %s", chat.id
        )
        responses.append(team.member.post(f"chats/{chat.id}/files/{file_id}/share/"))

    assert responses[0].status_code == 409
    assert responses[1].json()["project_id"] == private_content.project.id
    assert team.admin.list("files") == []
