"""What prompts and tools show of a private project, before and after a loss of access."""

import json

from tests.engine.executions.steps import PAGE_CALL, get_request, get_source_names
from tests.engine.steps import get_system_prompt
from tests.privacy.projects.steps import add_project_member, create_filled_project
from tests.support.scripted_model import Call, Completion, Gate


def test_no_cache_prompt_or_tool_shows_the_project_to_a_non_member(team, private_content, model):
    owner, admin = team.member, team.admin
    owner.update(private_content.project, name="Hiring").raise_for_status()
    text = f"About Hiring, @Hiring and {private_content.page.reference}"
    owner.create_chat().run_turn(text)  # Fills the caches.
    assert private_content.marker in get_system_prompt(model.requests[-1])
    model.reset()
    calls = [
        Call("explore_workspace"),
        *(Call("explore_workspace", {"kind": kind}) for kind in ("projects", "pages", "files")),
        Call("explore_workspace", {"project_id": private_content.project.id}),
        Call("explore_search", {"query": private_content.marker[:12]}),
        Call("explore_tasks"),
        Call("explore_page", {"page_id": private_content.page.id}),
        Call("run_code", {"code": f"explore_records('{private_content.table.id}')"}),
    ]
    model.queue_steps(Completion(calls=calls))
    chat = admin.create_chat()

    execution = chat.run_turn(text)

    assert execution["status"] == "completed"
    assert private_content.marker not in json.dumps(
        [model.requests, chat.list_events(execution["id"])]
    )
    assert "Hiring" not in get_system_prompt(model.requests[-1])
    owner.create_chat().run_turn("About Hiring")
    assert "# Private project: [Hiring]" in get_system_prompt(model.requests[-1])


def test_revocation_applies_to_a_running_turn_at_its_next_model_call(team, private_content, model):
    user_client = team.editor
    entry = add_project_member(team.member, private_content.project, user_client)
    user_client.update(private_content.project, onnie_md=private_content.marker).raise_for_status()
    bot = team.admin.create("bots", name="Clerk")
    calls = [
        Call("explore_page", {"page_id": private_content.page.id}),
        Call("consult_bot", {"bot_id": bot.id, "question": "Which project is this?"}),
    ]
    model.queue_steps(
        Completion("Reading", gate := Gate(), calls=calls), Completion("None"), PAGE_CALL
    )
    chat = user_client.create_chat(project_id=private_content.project.id)
    execution_id = chat.send("Go")
    assert gate.reached_event.wait(30)

    team.member.delete(entry).raise_for_status()
    gate.open()

    request = get_request(chat, chat.wait_for_execution(execution_id))
    assert get_source_names(request) == ["A project that you can no longer see"]
    assert [
        private_content.marker in json.dumps(model_request) for model_request in model.requests
    ] == [True, False, False]
    assert user_client.get(f"chats/{chat.id}/")["project_id"] is None


def test_a_stored_overview_is_rebuilt_only_if_it_references_a_restricted_item(
    team, private_content, model
):
    owner, project_content = team.member, create_filled_project(team.member, "workspace")
    page = owner.create("pages", title="Layoffs")
    entry = add_project_member(owner, private_content.project, team.admin)
    chats = [owner.create_chat(), team.admin.create_chat()]

    def get_system_prompts():
        for chat in chats:
            assert chat.run_turn("Hello")["status"] == "completed"
        return [get_system_prompt(request) for request in model.requests[-2:]]

    initial_prompts = get_system_prompts()
    assert all(
        project_content.marker in prompt and "Layoffs" in prompt for prompt in initial_prompts
    )
    owner.create("pages", title="Later")
    owner.delete(entry).raise_for_status()
    assert get_system_prompts() == initial_prompts

    owner.update(page, project_id=private_content.project.id).raise_for_status()
    assert "Layoffs" not in str(get_system_prompts())
    owner.update(project_content.project, visibility="private").raise_for_status()
    assert project_content.marker not in str(get_system_prompts())
