"""MCP tools, tested against a server that is built with the official SDK."""

import asyncio
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from tests.engine.steps import get_tool_names
from tests.support.instance import find_free_port, wait_for
from tests.support.scripted_model import Call

ADD_CALL = Call("desk__add", {"a": 2, "b": 3})


@contextmanager
def run_mcp_server():
    mcp_server, calls = MCPServer("desk", log_level="CRITICAL"), []

    @mcp_server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        calls.append((a, b))
        return a + b

    @mcp_server.tool(name="tickets.close")
    async def close(should_hang: bool = False) -> str:
        calls.append("close")
        await asyncio.sleep(60 * should_hang)
        raise ToolError("No such ticket.")

    app = mcp_server.streamable_http_app()

    async def handle_authenticated_request(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer kites") in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    config = uvicorn.Config(
        handle_authenticated_request,
        port=find_free_port(),
        log_level="critical",
        timeout_graceful_shutdown=0,
    )
    server = uvicorn.Server(config)
    server.calls, server.url = calls, f"http://localhost:{config.port}/mcp"
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    wait_for(lambda: server.started)
    try:
        yield server
    finally:
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="module")
def mcp_server():
    with run_mcp_server() as server:
        yield server


def add_server(admin, server):
    server.calls.clear()
    headers = {"Authorization": "Bearer kites"}
    return admin.create("mcp-servers", name="desk", url=server.url, headers=headers)


def test_only_an_admin_adds_a_server_and_only_on_an_allowed_host(team, mcp_server):
    def post_server(user_client, **fields):
        return user_client.post(
            f"{user_client.workspace_path}/mcp-servers/",
            **{"name": "desk", "url": mcp_server.url} | fields,
        )

    assert post_server(team.editor).status_code == 403
    assert "refused the headers" in post_server(team.admin).text
    assert (
        "not a public address"
        in post_server(team.admin, url=mcp_server.url.replace("localhost", "127.0.0.1")).text
    )
    assert "plain ASCII" in post_server(team.admin, headers={"A": "b\r\nC: d"}).text
    server = add_server(team.admin, mcp_server)

    assert server["tools"][0] == {"name": "desk__add", "description": "Add two numbers."}
    stored_rows = team.member.run_sql("SELECT each::text FROM engine_mcp_servers AS each")
    assert "kites" not in str([server, stored_rows, team.admin.get_html("tools/")])
    assert team.editor.delete(server).status_code == 403


def test_the_audit_log_records_a_server_without_its_secrets(alice, mcp_server):
    headers = {"Authorization": "Bearer kites"}
    url = f"{mcp_server.url}?key=kites"
    server = alice.create("mcp-servers", name="desk", url=url, headers=headers)
    alice.update(server)
    alice.delete(server)

    entries = alice.list("audit-log")[:3]
    assert [(entry["action"], entry["target"], entry["details"]) for entry in entries] == [
        ("mcp_server.removed", "desk", f"{server['host']}, tools: 2"),
        ("mcp_server.updated", "desk", f"{server['host']}, tools: 2"),
        ("mcp_server.added", "desk", f"{server['host']}, tools: 2, new headers"),
    ]


def test_a_call_requires_approval_unless_the_user_waived_it_for_that_tool(
    team, mcp_server, model, call_tool
):
    server = add_server(team.admin, mcp_server)
    close_tool_name = server["tools"][1]["name"]

    def request_call(user_client, call):
        model.queue_steps(call)
        chat = user_client.create_chat()
        return chat, chat.run_turn("Go")

    chat, execution = request_call(team.admin, ADD_CALL)
    assert (execution["reason"], mcp_server.calls) == ("awaiting_approval", [])
    chat.wait_for_execution(chat.post_action(execution["id"], "approve", always=True))
    assert model.requests[-1]["messages"][-1]["content"].endswith("\n5\n</outside>")
    assert "9" in call_tool(team.admin, "desk__add", a=4, b=5).text
    assert request_call(team.member, ADD_CALL)[1]["reason"] == "awaiting_approval"

    chat, execution = request_call(team.admin, Call(close_tool_name))
    chat.wait_for_execution(chat.post_action(execution["id"], "approve"))
    assert "No such ticket" in model.requests[-1]["messages"][-1]["content"]
    team.admin.post(
        f"{team.admin.workspace_path}/{server.path}waive/", tool="desk__add", waived=False
    )
    assert request_call(team.admin, ADD_CALL)[1]["reason"] == "awaiting_approval"
    assert mcp_server.calls == [(2, 3), (4, 5), "close"]

    limited_chat = team.admin.create_chat(
        bot_id=team.admin.create("bots", name="B", allowed_tools=[close_tool_name]).id
    )
    assert "no tool named" in call_tool(team.admin, "desk__add", chat=limited_chat, a=1, b=1).text
    assert get_tool_names(model.requests[-1]) == [close_tool_name]


def test_an_unreachable_server_is_a_readable_result(alice, call_tool):
    with run_mcp_server() as server:
        added_server = add_server(alice, server)
    alice.post(f"{alice.workspace_path}/{added_server.path}waive/", tool="desk__add", waived=True)

    assert "cannot be reached" in call_tool(alice, "desk__add", a=1, b=1).text


def test_a_call_that_a_crash_interrupts_is_not_sent_again(site, alice, mcp_server, model):
    server = add_server(alice, mcp_server)
    close_tool_name = server["tools"][1]["name"]
    alice.post(f"{alice.workspace_path}/{server.path}waive/", tool=close_tool_name, waived=True)
    model.queue_steps(Call(close_tool_name, {"should_hang": True}))
    chat = alice.create_chat()
    execution_id = chat.send("Go")
    wait_for(lambda: mcp_server.calls)

    site.kill_child("worker")

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert model.requests[-1]["messages"][-1]["content"].startswith("Outcome unknown")
    assert mcp_server.calls == ["close"]
