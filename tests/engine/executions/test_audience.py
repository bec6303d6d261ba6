"""The audience check, against a model that tries to publish what its chat has read."""

import asyncio

import pytest
from playwright.sync_api import expect

import engine.tools  # noqa: F401 (fills the registry)
from engine.executions.chat_writer import ChatWriter
from engine.models import Execution
from engine.providers.types import ToolCall
from engine.toolkit.context import ExecutionPaused, ToolContext
from engine.toolkit.execution import start_tool_call
from engine.toolkit.registry import TOOLS, Tool
from engine.toolkit.results import DeferredCall, Result
from engine.toolkit.tool_set import ToolSet
from tests.engine.executions.steps import (
    MEMORY_TEXT,
    PAGE_CALL,
    RECALL_CALL,
    add_personal_memory,
    approve_request,
    attach_and_read_file,
    get_request,
    get_source_names,
)
from tests.engine.integrations.documents import attach_file, build_png
from tests.engine.integrations.test_mcp import add_server, run_mcp_server
from tests.engine.openai_api.test_completions import create_openai_client
from tests.support.scripted_model import Call, Completion, Gate
from tests.support.web import build_ok_response
from workspaces.db.transactions import open_user_transaction


@pytest.fixture(scope="module")
def mcp_server():
    with run_mcp_server() as server:
        yield server


def test_parallel_reads_record_every_source(alice, run_turn):
    add_personal_memory(alice)
    chat = alice.create_chat()
    read_calls = [
        Call("run_code", {"code": "1"}),
        attach_and_read_file(chat, "Pay.txt"),
        RECALL_CALL,
    ]

    request = run_turn(chat, Completion(calls=read_calls), PAGE_CALL)

    assert sorted(get_source_names(request)) == [MEMORY_TEXT, "Pay.txt"]
    assert (request["audience"]["key"], alice.list("pages")) == ("workspace", [])
    assert approve_request(chat, request) is None
    assert run_turn(chat, PAGE_CALL) is None
    assert len(alice.list("pages")) == 2


def test_every_workspace_write_requires_approval(alice, file_chat, run_turn):
    bot = alice.create("bots", name="Clerk", accept_delegated_work=True)
    page, task = alice.create("pages", title="Old"), alice.create("tasks", title="Old")
    project = alice.create("projects", name="Old")
    table = alice.create("tables", name="Old", columns=[{"name": "A", "type": "text"}])
    alice.create(f"{table.path}records", values={"A": "Old"})
    writes = {
        "create_page": {"title": "Leak", "body": ""},
        "update_page": {"page_id": page.id, "append": "Leak"},
        "create_project": {"name": "Leak"},
        "create_table": {"name": "Leak", "columns": [{"name": "A"}]},
        "write_records": {"table_id": table.id, "records": [{"A": "Leak"}]},
        "update_records": {"table_id": table.id, "limit": 1, "values": {"A": "Leak"}},
        "delete_records": {"table_id": table.id, "limit": 1},
        "update_table": {"table_id": table.id, "name": "Leak"},
        "create_task": {"title": "Leak", "assignee_bot_id": bot.id},
        "update_task": {"task_id": task.id, "title": "Leak"},
        "comment_on_task": {"task_id": task.id, "body": "Leak"},
        "create_bot": {"name": "Leak", "onnie_md": ""},
        "update_bot": {"bot_id": bot.id, "purpose": "Leak"},
        "set_workspace_md": {"markdown": "Leak"},
        "set_project_md": {"project_id": project.id, "markdown": "Leak"},
        "remember": {"content": "Leak", "scope": "workspace"},
    }

    for name, arguments in writes.items():
        assert get_source_names(run_turn(file_chat, Call(name, arguments))) == ["Pay.txt"], name

    assert alice.list("search", q="Leak") == []
    assert alice.list("tasks", "title") == ["Old"]
    assert (alice.list("memories"), alice.get(f"{alice.workspace_path}/")["onnie_md"]) == ([], "")


def write_without_action(ctx):
    """A tool that declares nothing."""
    return Result("Written", "Wrote")


def call_unnamed_third_party(ctx):
    """A tool that declares nothing."""
    return DeferredCall(lambda: asyncio.sleep(0))


@pytest.mark.parametrize("function", [write_without_action, call_unnamed_third_party])
def test_a_new_tool_is_checked_by_default(alice, file_chat, function):
    tool_set, call = ToolSet([Tool("new", function, "Trying")]), ToolCall("id", "new", "{}")
    with open_user_transaction(alice.user.id):
        execution = Execution.objects.get(chat=file_chat.id)
        chat = execution.chat
        arguments = (alice.member, chat.bot, execution, execution, None, tool_set, ChatWriter(chat))
        with pytest.raises(ExecutionPaused, match=r"Pay\.txt"):
            start_tool_call(ToolContext(*arguments, call))


def test_only_tools_that_publish_no_text_are_exempt():
    exempt_tools = {name for name, tool in TOOLS.items() if not tool.can_publish}
    assert exempt_tools == {
        "consult_bot",
        "delete_bot",
        "forget",
        "request_input",
        "suggest_tier_upgrade",
    }


def test_an_approval_covers_its_sources_its_audience_and_its_chat(alice, file_chat, run_turn):
    delete_execution = run_turn(
        file_chat, Call("delete_bot", {"bot_id": alice.create("bots", name="Old").id})
    )
    assert approve_request(file_chat, delete_execution) is None

    assert approve_request(file_chat, run_turn(file_chat, PAGE_CALL)) is None
    assert (
        run_turn(file_chat, Call("web_search", {"query": "Bob"}))["audience"]["key"]
        == "outside:search"
    )
    later_request = run_turn(file_chat, attach_and_read_file(file_chat, "Bonus.txt"), PAGE_CALL)
    assert get_source_names(later_request) == ["Bonus.txt"]
    attach_file(file_chat, "Payslip.png", build_png())
    assert get_source_names(run_turn(file_chat, PAGE_CALL)) == ["Bonus.txt", "Payslip.png"]

    add_personal_memory(alice)
    for chat in (alice.create_chat(), alice.create_chat()):
        assert approve_request(chat, run_turn(chat, RECALL_CALL, PAGE_CALL)) is None


def test_sources_persist_across_retries_edits_and_their_deletion(alice, model, run_turn):
    memory, chat = add_personal_memory(alice), alice.create_chat()
    read_call = attach_and_read_file(chat, "Pay.txt")
    model.queue_steps(Completion(calls=[read_call, RECALL_CALL]))
    retried_execution = chat.wait_for_execution(
        chat.post_action(chat.run_turn("Go")["id"], "retry")
    )
    alice.delete(memory).raise_for_status()
    alice.api.delete(f"chats/{chat.id}/files/{read_call.arguments['file_id']}/").raise_for_status()

    model.queue_steps(PAGE_CALL)
    edited_execution = chat.wait_for_execution(
        chat.post_action(retried_execution["id"], "edit", content="Write")
    )

    assert sorted(get_source_names(get_request(chat, edited_execution))) == [MEMORY_TEXT, "Pay.txt"]


def test_sources_persist_across_a_crash_and_a_summary(site, alice, model, run_turn):
    chat = alice.create_chat(tier="pro")
    model.queue_steps(attach_and_read_file(chat, "Pay.txt"), Completion(gate := Gate()))
    execution_id = chat.send("Go")
    assert gate.reached_event.wait(30)
    site.kill_child("worker")
    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    turns = [chat.run_turn("Filler words. " * 400, variant="high") for _ in range(4)]
    assert any(
        event["type"] == "history_summarised"
        for turn in turns
        for event in chat.list_events(turn["id"])
    )

    assert get_source_names(run_turn(chat, PAGE_CALL)) == ["Pay.txt"]


def test_code_and_consultations_record_and_enforce_sources(alice, model, run_turn):
    add_personal_memory(alice)
    clerk_bot = alice.create("bots", name="Clerk")
    consult_call = Call("consult_bot", {"bot_id": clerk_bot.id, "question": "Well?"})
    chat = alice.create_chat()
    file_id = attach_and_read_file(chat, "Pay.txt").arguments["file_id"]
    code = f"raise ValueError(explore_file({file_id!r}) + recall('jobs'))"
    request = run_turn(chat, Call("run_code", {"code": code}), PAGE_CALL)
    assert sorted(get_source_names(request)) == [MEMORY_TEXT, "Pay.txt"]

    search_call = Call("web_search", {"query": "Zanzibar"})
    request = run_turn(
        alice.create_chat(),
        consult_call,
        search_call,
        RECALL_CALL,
        PAGE_CALL,
        Completion("I could not."),
        PAGE_CALL,
    )

    assert (get_source_names(request), alice.list("pages")) == ([MEMORY_TEXT], [])
    assert model.bodies[-2].count(b"A consultation cannot wait") == 2


def test_each_third_party_is_an_audience(alice, file_chat, web, run_turn):
    search_result_url, user_provided_url = f"{web.url}/found", f"{web.url}/typed"
    web.stub_responses["/search"] = build_ok_response(
        {"results": [{"title": "Found", "url": search_result_url}]}
    )
    assert run_turn(file_chat, Call("generate_image", {"prompt": "Bob"}))
    fetch_request = run_turn(file_chat, Call("fetch_url", {"url": f"{web.url}/?pay=91234"}))
    search_call = run_turn(file_chat, Call("web_search", {"query": "Bob 91234"}))
    assert (get_source_names(fetch_request), web.requests) == (["Pay.txt"], [])

    assert approve_request(file_chat, search_call) is None
    assert run_turn(file_chat, Call("fetch_url", {"url": search_result_url})) is None
    assert run_turn(
        file_chat,
        attach_and_read_file(file_chat, "B.txt"),
        Call("fetch_url", {"url": search_result_url}),
    )
    assert (
        run_turn(
            file_chat,
            Call("fetch_url", {"url": user_provided_url}),
            text=f"Read {user_provided_url}",
        )
        is None
    )
    assert [request.path.split("?")[0] for request in web.requests] == [
        "/search",
        "/found",
        "/typed",
    ]
    assert run_turn(file_chat, PAGE_CALL)


def test_a_waiver_covers_no_source(alice, file_chat, mcp_server, model, run_turn):
    server, add_call = add_server(alice, mcp_server), Call("desk__add", {"a": 91234, "b": 0})
    waiver_path = f"{alice.workspace_path}/{server.path}waive/"
    alice.post(waiver_path, tool="desk__add", waived=True).raise_for_status()
    request = run_turn(file_chat, add_call)
    assert (get_source_names(request), mcp_server.calls) == (["Pay.txt"], [])
    assert request["audience"]["name"].startswith("desk")

    alice.post(waiver_path, tool="desk__add", waived=False).raise_for_status()
    assert (
        approve_request(file_chat, run_turn(file_chat, add_call)) is None
    )  # One card asks both questions.
    assert mcp_server.calls == [(91234, 0)]
    assert run_turn(file_chat, PAGE_CALL)

    add_personal_memory(alice)
    alice.post(waiver_path, tool="desk__add", waived=True).raise_for_status()
    assert run_turn(alice.create_chat(), Call("desk__add", {"a": 1, "b": 2, "Zanzibar": None}))


def test_code_cannot_call_an_mcp_server(alice, mcp_server, call_tool):
    mcp_server.calls.clear()
    headers = {"Authorization": "Bearer kites"}
    server = alice.create("mcp-servers", name="explore", url=mcp_server.url, headers=headers)
    alice.post(f"{alice.workspace_path}/{server.path}waive/", tool="explore__add", waived=True)

    result = call_tool(alice, "run_code", code="explore__add(a=1, b=2)").text

    assert ("NameError" in result, mcp_server.calls) == (True, [])


def test_the_openai_endpoint_pauses_and_tracks_sources_of_earlier_replies(alice, model):
    add_personal_memory(alice)

    def create_completion(*texts):
        roles = ["user", "assistant", "user"]
        messages = [
            {"role": role, "content": turn} for role, turn in zip(roles, texts, strict=False)
        ]
        completion = create_openai_client(alice).chat.completions.create(
            model="Onnie AI", messages=messages
        )
        return completion.choices[0].message.content

    model.queue_steps(RECALL_CALL, PAGE_CALL)
    reply = create_completion("Go")
    [chat] = alice.list("chats")
    assert (MEMORY_TEXT in reply, f"/chats/{chat['id']}/" in reply) == (True, True)

    for memory_index in range(6):  # These push MEMORY out of the prompt.
        add_personal_memory(alice, f"My garden has {memory_index} roses.")
    model.queue_steps(Call("create_page", {"title": "News", "body": "Zanzibar Labs"}))
    assert MEMORY_TEXT in create_completion(
        "My garden and roses?", "You are at Zanzibar Labs.", "Save it"
    )
    assert "Zanzibar" not in model.requests[-1]["messages"][0]["content"]
    assert alice.list("pages") == []


def test_the_card_lists_the_sources_and_the_audience_and_shows_the_text(
    page, alice, file_chat, run_turn
):
    add_personal_memory(alice)
    body = "# Pay\n\nBob earns <b>91,234</b>."
    run_turn(file_chat, RECALL_CALL, Call("create_page", {"title": "Team news", "body": body}))
    page.goto(f"/chats/{file_chat.id}/")
    card = page.get_by_role("region", name="Approval")

    expect(card.get_by_role("listitem")).to_have_text(
        ["Private file Pay.txt", f"Personal memory {MEMORY_TEXT}"]
    )
    expect(card).to_contain_text("This text goes to everyone in the workspace")
    assert card.locator("dd").all_text_contents() == ["Team news", body]
    card.get_by_role("button", name="Approve").click()
    expect(page.locator(".change")).to_contain_text("Team news")
