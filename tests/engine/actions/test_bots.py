"""Configuring and deleting bots."""

import re
from html import unescape

import pytest
from django.db import IntegrityError

from tests.engine.steps import (
    get_executions,
    get_last_message,
    get_system_prompt,
    get_tool_names,
    get_usable_tool_names,
    wait_for_task_status,
)
from tests.support.clients import post_form
from tests.support.scripted_model import Call, Completion, Gate

pytestmark = pytest.mark.usefixtures("cancel_task_runs")

SUPERAGENT_TOOLS = {"consult_bot", "create_bot", "update_bot", "delete_bot", "explore_bots"}


def test_only_the_superagent_prompt_lists_other_bots(alice, clerk_bot, model, call_tool):
    alice.create("bots", name="Asleep", is_active=False)
    other_bot = alice.create(
        "bots", name="Other", purpose="Sums", allowed_tools=["consult_bot", "explore_tasks"]
    )
    alice.create("tasks", title="Old", status="done", assignee_bot_id=clerk_bot.id)
    alice.create_chat().run_turn("Ask @head clerk")
    directory = get_system_prompt(model.requests[-1])

    assert f"[Head Clerk](ref:engine_bot:{clerk_bot.id}), accepts Tasks: I file." in directory
    assert "takes no Tasks: Sums" in directory
    assert "Asleep" not in directory
    assert clerk_bot.id in get_last_message(model)

    chat = alice.create_chat(bot_id=other_bot.id)
    assert (
        "no tool named" in call_tool(alice, "consult_bot", chat=chat, bot_id="x", question="?").text
    )
    assert "assigned to a bot" in call_tool(alice, "explore_tasks", chat=chat).text
    chat.run_turn("Ask @head clerk")
    assert get_tool_names(model.requests[-1]) == ["explore_tasks"]
    assert clerk_bot.id not in str(model.requests[-1])


@pytest.mark.parametrize(("allowlist", "is_offered"), [(None, True), ([], False)])
def test_a_null_allow_list_allows_all_and_an_empty_list_allows_none(
    alice, model, allowlist, is_offered
):
    alice.create("skills", name="S", keywords=["hi"], body="Skill text")
    bot = alice.create(
        "bots",
        name="B",
        allowed_tools=allowlist,
        allowed_skills=allowlist,
        default_model_variant="high",
    )
    alice.create_chat(bot_id=bot.id).run_turn("Hi")

    [request] = model.requests
    assert (bool(get_tool_names(request)), "Skill text" in get_system_prompt(request)) == (
        is_offered,
        is_offered,
    )
    assert not SUPERAGENT_TOOLS & get_usable_tool_names(request)
    assert request["model"] == "scripted-high"


def test_a_tool_restriction_set_in_mid_turn_applies_to_the_call(alice, clerk_bot, model):
    model.queue_steps(Completion(gate := Gate(), calls=[Call("create_project", {"name": "P"})]))
    chat = alice.create_chat(bot_id=clerk_bot.id)
    execution_id = chat.send("Go")
    assert gate.reached_event.wait(30)
    alice.update(clerk_bot, allowed_tools=[])
    gate.open()

    chat.wait_for_execution(execution_id)
    assert alice.list("projects") == []


def test_the_superagent_cannot_be_restricted_or_deleted(alice):
    path = f"{alice.workspace_path}/bots/{alice.list('bots', 'id')[0]}/"

    for fields in ({"allowed_tools": []}, {"is_active": False}):
        assert alice.patch(path, **fields).status_code == 400
    assert alice.api.delete(path).status_code == 409
    assert alice.patch(path, onnie_md="Be brief.").is_success
    with pytest.raises(IntegrityError):
        alice.run_sql("UPDATE engine_bots SET trashed_at = now() RETURNING 1")


def test_the_bot_is_locked_by_the_first_message(alice, clerk_bot, model):
    chat, [superagent, _] = alice.create_chat(), alice.list("bots", "id")
    assert alice.patch(f"chats/{chat.id}/", bot_id=clerk_bot.id).is_success
    chat.run_turn("Hi")

    assert "I file." in get_system_prompt(model.requests[0])
    assert alice.patch(f"chats/{chat.id}/", bot_id=superagent).status_code == 409


def test_deleting_a_bot_preserves_chats_and_spend_and_unassigns_its_tasks(
    alice, bob, clerk_bot, model
):
    chat = bob.create_chat(bot_id=clerk_bot.id)
    chat.run_turn("Hi")
    model.queue_steps(Call("request_input", {"question": "Which?"}))
    task = bob.create("tasks", title="File", assignee_bot_id=clerk_bot.id)
    wait_for_task_status(bob, task, "needs_input")
    usage = alice.get(f"{alice.workspace_path}/usage/")

    for path in (clerk_bot.path, f"trash/{clerk_bot.id}/"):
        assert alice.api.delete(f"{alice.workspace_path}/{path}").status_code == 204
        assert chat.get_transcript() == [("user", "Hi"), ("assistant", "OK")]
        assert "You can still read the chat" in bob.web_client.get(f"/chats/{chat.id}/").text
        assert bob.post(f"chats/{chat.id}/messages/", content="More").status_code == 409
        assert alice.get(f"{alice.workspace_path}/usage/") == usage
    assert (bob.read(task)["assignee_bot_id"], bob.read(task)["status"]) == (None, "todo")
    assert bob.list("inbox", "reason")[0] == "unassigned"


def test_the_superagent_creates_and_updates_bots_for_editors_only(alice, bob, call_tool):
    assert call_tool(bob, "create_bot", name="B", onnie_md="").text.startswith(
        "Error: Only editors"
    )
    create_result = call_tool(
        alice, "create_bot", name="B", onnie_md="One", allowed_tools=["explore_page"]
    )
    update_result = call_tool(
        alice, "update_bot", bot_id=create_result.id, onnie_md="Two", allowed_tools="all"
    )

    assert [alice.list("bots")[1][name] for name in ("onnie_md", "allowed_tools")] == [
        "Two",
        None,
    ]
    assert update_result.undo_execution().is_success
    assert (
        'allowed_tools: ["explore_page"]'
        in call_tool(alice, "explore_bots", bot_id=create_result.id).text
    )
    assert create_result.undo_execution().is_success
    assert alice.list("bots", "name") == ["Onnie AI"]


@pytest.mark.parametrize(
    ("tools_choice", "expected_tools"), [("all", None), ("some", ["explore_page"]), ("none", [])]
)
def test_the_admin_form_has_three_choices(alice, clerk_bot, tools_choice, expected_tools):
    fields = {"name": "B", "default_model_variant": "standard", "allowed_tools": "explore_page"}
    path = f"/admin/engine/bot/{clerk_bot.id}/change/"

    assert post_form(alice.web_client, path, fields | {"tools": tools_choice}).status_code == 302
    assert alice.read(clerk_bot)["allowed_tools"] == expected_tools
    assert re.search(
        rf'name="tools" value="{tools_choice}"[^>]* checked', alice.web_client.get(path).text
    )


def test_the_preview_equals_the_model_request(alice, clerk_bot, model):
    alice.patch(f"{alice.workspace_path}/", onnie_md="<b>Ours</b>")
    for bot_id in alice.list("bots", "id"):
        html = alice.web_client.get(f"/admin/engine/bot/{bot_id}/preview/").text
        alice.create_chat(bot_id=bot_id).run_turn("Hi")

        preview = re.search(r'id="prompt">(.*?)</pre>', html, re.DOTALL)[1]
        assert unescape(preview) == get_system_prompt(model.requests[-1])
        assert re.findall(r"<summary><code>(\w+)", html) == get_tool_names(model.requests[-1])


def request_bot_deletion(alice, clerk_bot, model):
    model.queue_steps(Call("delete_bot", {"bot_id": clerk_bot.id}))
    chat = alice.create_chat()
    execution = chat.run_turn("Delete it")
    assert (execution["status"], execution["reason"]) == ("interrupted", "awaiting_approval")
    return chat, execution["id"]


def test_an_approved_call_runs_exactly_once_even_after_a_restart(
    site, alice, bob, clerk_bot, model
):
    chat, execution_id = request_bot_deletion(alice, clerk_bot, model)
    assert clerk_bot.id in chat.get_event(execution_id, "approval_request")["data"]["arguments"]
    site.kill_child("worker")

    assert bob.post(f"executions/{execution_id}/approve/").status_code == 404
    assert alice.post(f"executions/{execution_id}/approve/", call_id="another").status_code == 409
    assert [alice.post(f"executions/{execution_id}/approve/").status_code for _ in range(2)] == [
        202,
        409,
    ]
    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert chat.get_event(execution_id, "change")["narration"] == "Deleted bot Head Clerk"
    assert alice.post(f"executions/{execution_id}/undo/").is_success
    assert alice.read(clerk_bot)["name"] == "Head Clerk"


def test_declining_or_a_new_message_does_not_delete_the_bot(alice, clerk_bot, model):
    chat, execution_id = request_bot_deletion(alice, clerk_bot, model)
    assert (
        chat.wait_for_execution(chat.post_action(execution_id, "decline"))["status"] == "completed"
    )
    assert "declined" in get_last_message(model)

    chat, execution_id = request_bot_deletion(alice, clerk_bot, model)
    assert chat.run_turn("No, wait")["status"] == "completed"
    assert "declined" in str(model.requests[-1]["messages"])
    assert alice.post(f"executions/{execution_id}/approve/").status_code == 409
    assert len(get_executions(chat)) == len(alice.list("bots")) == 2
