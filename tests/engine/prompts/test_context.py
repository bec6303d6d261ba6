"""Which workspace context the prompt contains, and when it is refreshed."""

from itertools import pairwise

import pytest

from engine.models import Bot
from engine.prompts.matching import PhraseMatcher
from tests.engine.steps import get_usable_tool_names
from tests.support.scripted_model import Call
from workspaces.db.transactions import open_user_transaction


@pytest.fixture
def capture_prompt(model):
    """Send `text`, and return the system prompt and the last message of the model request."""

    def capture_prompt(chat, text="Hi"):
        chat.execution_id = chat.run_turn(text)["id"]
        system_message, *_, last_message = model.requests[-1]["messages"]
        return system_message["content"], last_message["content"]

    return capture_prompt


def get_project_id(chat):
    return chat.owner.get(f"chats/{chat.id}/")["project_id"]


def test_an_edit_applies_to_the_next_turn(alice, model, capture_prompt):
    project = alice.create("projects", name="Apollo", onnie_md="Project one")
    first_skill = alice.create("skills", name="First", keywords=["alpha"], body="First one")
    later_skill = alice.create("skills", name="Later", keywords=["beta"], body="Later one")
    chat = alice.create_chat(project_id=project.id)
    assert "First one" in capture_prompt(chat, "alpha")[0]
    assert "Later one" in capture_prompt(chat, "beta")[1]

    alice.patch(f"{alice.workspace_path}/", onnie_md="Workspace two")
    alice.update(project, onnie_md="Project two")
    alice.update(first_skill, body="First two")
    alice.delete(later_skill)
    system_message, _ = capture_prompt(chat)

    assert all(f"{name} two" in system_message for name in ("Workspace", "Project", "First"))
    assert "Later one" not in str(model.requests[-1])


def test_each_request_extends_the_previous_request(alice, model, capture_prompt):
    alice.create("skills", name="Later", keywords=["beta"], body="Later one")
    chat = alice.create_chat()
    for text in ("Hi", "beta for @Page 0", "beta again", "Bye"):
        capture_prompt(chat, text)
        alice.create("pages", title=f"Page {len(model.requests) - 1}")

    for previous_request, next_request in zip(model.requests, model.requests[1:], strict=False):
        assert next_request["tools"] == previous_request["tools"]
        assert (
            next_request["messages"][: len(previous_request["messages"])]
            == previous_request["messages"]
        )
    assert str(model.requests[-1]).count("Later one") == 1
    assert "Pages: 4" in capture_prompt(alice.create_chat())[0]


def test_twenty_turns_with_tools_preserve_their_prefix_during_concurrent_edits(alice, model):
    teammate, chat = alice.add_member("member"), alice.create_chat()
    task = teammate.create("tasks", title="Roast")
    for item_index in range(20):
        model.queue_steps(
            Call("explore_tasks") if item_index % 2 else Call("recall", {"query": "beans"})
        )
        chat.run_turn(f"Step {item_index}")
        teammate.update(task, title=f"Roast {item_index}").raise_for_status()
        kind = ("fact", "correction", "preference", "pattern")[item_index % 4]
        teammate.create("memories", content=f"Beans rest for {item_index} days.", kind=kind)

    assert len(model.bodies) == 40
    for previous_request, next_request in pairwise(model.bodies):
        assert next_request.startswith(previous_request.removesuffix(b"]}"))


def test_the_overview_has_a_size_limit(alice, capture_prompt, call_tool):
    for item_index in range(25):
        long_name = f"{item_index} " + "長" * 95
        alice.create("projects", name=long_name)
        alice.create("pages", title=long_name)
        alice.create("tasks", title=long_name)
        alice.create(
            "tables",
            name=long_name,
            columns=[{"name": f"{index}{long_name}"} for index in range(5)],
        )

    system_message, _ = capture_prompt(alice.create_chat())

    assert len(system_message.encode()) < 8000
    assert "Open Tasks: 25" in system_message
    assert '22 more: explore_workspace(kind="pages")' in system_message
    assert call_tool(alice, "explore_workspace", kind="pages").text.count("ref:page") == 25


@pytest.mark.parametrize(
    ("text", "expected_project"),
    [
        ("How is APOLLO going?", "Apollo"),
        ("And apollo two?", "Apollo Two"),
        ("Apollonian art", None),
        ("See https://example.com/apollo or apollo@example.com", None),
        ("Sum up @launch plan, unlike Apollo", "Apollo Two"),
        ("Sum up {page}", "Apollo Two"),
        ("Write to a@Launch Plan", None),
        ("@Apollo Reviewer, is this right?", None),
        ("Ask the apollo reviewer", None),
        ("Sum up @Apollo 13 notes", None),
        ("Ask @Apollo Reviewer about Apollo", "Apollo"),
    ],
)
def test_a_message_scopes_the_chat_to_a_project(alice, capture_prompt, text, expected_project):
    projects = {
        name: alice.create("projects", name=name, onnie_md=f"On {name}.")
        for name in ("Apollo", "Apollo Two")
    }
    page = alice.create("pages", title="Launch Plan", project_id=projects["Apollo Two"].id)
    alice.create("pages", title="Launch")
    alice.create("pages", title="Apollo 13 notes")
    alice.create("bots", name="Apollo Reviewer")
    chat = alice.create_chat()

    system_message, _ = capture_prompt(chat, text.format(page=page.reference))

    assert [name for name in projects if f"On {name}." in system_message] == [
        expected_project
    ] * bool(expected_project)
    assert get_project_id(chat) == (expected_project and projects[expected_project].id)


def test_a_scope_persists_until_cleared_and_applies_to_new_entities(
    alice, capture_prompt, call_tool
):
    project, chat = (
        alice.create("projects", name="Apollo", onnie_md="On Apollo."),
        alice.create_chat(),
    )
    capture_prompt(chat, "Apollo?")
    call_tool(alice, "create_page", chat=chat, title="Plan", body="")
    assert alice.list("pages", "project_id") == [project.id]

    alice.patch(f"chats/{chat.id}/", project_id=None)

    assert "On Apollo." not in capture_prompt(chat)[0]


def test_a_mention_is_resolved_and_a_foreign_one_is_not(team, capture_prompt):
    page = team.admin.create("pages", title="Q3 plan (draft)")
    foreign_project = team.outsider.create("projects", name="Secret", onnie_md="Their context")
    chat = team.admin.create_chat()

    system_message, message = capture_prompt(
        chat, f"See @Q3 plan (draft), @Secret and {foreign_project.reference}"
    )

    assert f"@Q3 plan (draft) is [Q3 plan (draft)](ref:page:{page.id})." in message
    assert "@Secret is" not in message
    assert "Their context" not in system_message


@pytest.mark.parametrize(
    ("keyword", "text", "is_match"),
    [
        ("résumé", "My RESUME, please", True),
        ("resume", "My re\u0301sume\u0301", True),
        ("Straße", "strasse", True),
        ("weekly update", "the Weekly\nupdate.", True),
        ("C++", "in c++?", True),
        ("請求書", "この請求書を見て", True),
        ("art", "party", False),
        ("C++", "in C", False),
        ("weekly update", "update it weekly", False),
        ("?", "What?", False),
    ],
)
def test_keywords_match_whole_words(keyword, text, is_match):
    assert any(PhraseMatcher(text).find_all(keyword)) == is_match


def test_the_trace_lists_the_loaded_skills(alice, capture_prompt):
    alice.create("skills", name="Quote", keywords=["quote"], body="Be brief.")
    chat = alice.create_chat()
    capture_prompt(chat, "A quote")

    assert chat.get_event(chat.execution_id, "skills_loaded")["narration"] == "Loaded skill Quote"
    chat.wait_for_execution(chat.post_action(chat.execution_id, "edit", content="Something else"))
    assert "Be brief." not in capture_prompt(chat)[0]


def get_offered_tools(model):
    return {tool["function"]["name"]: tool["function"] for tool in model.requests[-1]["tools"]}


def test_context_tools_are_offered_to_editors(team, model, capture_prompt):
    for user_client, expected in [(team.member, False), (team.editor, True)]:
        capture_prompt(user_client.create_chat())
        assert (
            {"set_workspace_md", "set_project_md"} <= get_usable_tool_names(model.requests[-1])
        ) == expected


def test_an_onniebot_receives_its_subset(alice, model, capture_prompt, call_tool):
    for skill_key in ("allowed", "other"):
        alice.create("skills", name=skill_key, keywords=["go"], body=f"Skill {skill_key}")
    with open_user_transaction(alice.user.id):
        bot = Bot.objects.create(
            workspace_id=alice.workspace_id,
            name="Clerk",
            allowed_tools=["create_task", "set_workspace_md"],
            allowed_skills=["allowed"],
        )
    chat = alice.create_chat(bot_id=str(bot.id))

    system_message, _ = capture_prompt(chat, "go")

    assert ("Skill allowed" in system_message, "Skill other" in system_message) == (True, False)
    assert "Overview" not in system_message
    assert list(get_offered_tools(model)) == ["create_task"]
    assert (
        "assignee_bot_id" not in get_offered_tools(model)["create_task"]["parameters"]["properties"]
    )
    assert "no tool named" in call_tool(alice, "set_workspace_md", chat=chat, markdown="x").text
    tool_result = call_tool(alice, "create_task", chat=chat, title="T", assignee_bot_id=str(bot.id))
    assert tool_result.text.startswith("Error")


def test_a_long_page_is_paginated_and_never_truncated_by_a_rewrite(alice, call_tool):
    page = alice.create("pages", title="Long", body="a" * 12_000 + "b" * 500)

    assert call_tool(alice, "explore_page", page_id=page.id).text.endswith(
        "a\n\n(500 more characters. Call again with offset=12000.)"
    )
    assert call_tool(alice, "explore_page", page_id=page.id, offset=12_000).text.endswith(
        "\n" + "b" * 500
    )
    assert "to its end" in call_tool(alice, "update_page", page_id=page.id, body="a" * 12_000).text


def test_a_rewrite_never_discards_text_added_after_the_last_read(alice, call_tool):
    page = alice.create("pages", title="Plan", body="First")
    chat = call_tool(alice, "explore_page", page_id=page.id).chat
    alice.update(page, body="First and more")

    def rewrite_page():
        return call_tool(alice, "update_page", chat=chat, page_id=page.id, body="Mine").text

    assert "was changed after you read it" in rewrite_page()
    call_tool(alice, "explore_page", chat=chat, page_id=page.id)
    assert rewrite_page().startswith("Updated page")


def test_a_word_in_the_name_of_a_mentioned_member_matches_no_project(alice, model):
    project = alice.create("projects", name="Legal")
    alice.add_member("member", name="Legal Counsel")

    for text, expected in [("Ask @Legal Counsel", None), ("@Legal Counsel, @Legal", project.id)]:
        (chat := alice.create_chat()).run_turn(text)
        assert alice.get(f"chats/{chat.id}/")["project_id"] == expected
