"""A viewer tries every table, route and tool. A new one must deny them, or be listed here."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urljoin
from uuid import uuid4

import pytest
from django.db import ProgrammingError
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from engine.models import McpServer
from engine.toolkit.tool_set import ToolSet
from tests.engine.integrations.documents import attach_file
from tests.engine.steps import get_tool_names, get_usable_tool_names
from tests.memory.steps import build_memory_candidate, learn_from_chat
from tests.support.clients import UserClient
from tests.support.scripted_model import Call, Completion
from tests.workspaces.archives.steps import run_import
from workspaces.db.transactions import execute_query, open_user_transaction

# Writes to the viewer's own data, as `METHOD PATH` with `*` for an id.
PERSONAL_WRITE_PATTERN = re.compile(
    r"""\w+\ (me|tokens|tokens/\*|chats/\*|chats/\*/(messages|files|files/\*))/
    | POST\ executions/\*/(stop|retry|edit|approve|decline)/
    | \w+\ workspaces/\*/(chats|chats/\*|exports|exports/\*|inbox/read|mcp-servers/\*/waive)/""",
    re.VERBOSE,
)
VIEWER_TOOLS = {
    *("consult_bot", "request_input", "update_plan", "suggest_tier_upgrade", "search_chat"),
    *("remember", "recall", "forget", "run_code", "web_search", "fetch_url", "generate_image"),
    "create_file",
}
MCP_TOOLS = [
    {"name": f"desk__{name}", "remote_name": name, "description": "", "reads": name == "find"}
    | {"parameters": {"type": "object", "properties": {}}}
    for name in ("find", "close")
]
# Valid for every write, so that a rejection is not merely a validation error.
REQUEST_BODY = {
    **dict.fromkeys(["title", "name", "body", "content", "tool"], "changed"),
    "role": "admin",
    "credits": 1,
    "url": "https://example.com/",
    "verdict": "keep_private",
    "task_ids": [],
    "records": [],
    "values": {"A": "changed"},
}


@pytest.fixture(scope="module")
def demoted_viewer_setup(site, _model_server):
    """An editor who wrote one of everything, and then became a viewer. `ids` is by path segment."""
    admin, model = UserClient.create_with_workspace(site), _model_server
    user_client = admin.add_member("editor")
    model.reset()
    project = user_client.create("projects", name="Plans", visibility="private")
    project_member = user_client.create(f"{project.path}members", user_id=str(admin.user.id))
    table = user_client.upload_file("tables/import", b"A\nfirst").json()
    task = admin.create("tasks", title="Call", assignee_user_id=str(user_client.user.id))
    page = user_client.create("pages", title="Notes")
    user_client.update(page, body="Second version")
    user_client.delete(trashed_page := user_client.create("pages", title="Old"))
    chat = learn_from_chat(
        user_client, model, "Invoices go out.", build_memory_candidate("Invoices go out.")
    )
    attachment = attach_file(chat, "Plan.txt", b"Private").json()
    model.queue_steps(Call("create_project", {"name": "By a bot"}), Completion("Done."))
    execution_id = chat.run_turn("Go")["id"]
    with open_user_transaction(admin.user.id):
        server = McpServer.objects.create(
            workspace_id=admin.workspace_id,
            name="desk",
            listed_at=timezone.now(),
            encoded_tools=json.dumps(MCP_TOOLS),
        )
    ids = {
        **dict.fromkeys(["w", "workspaces"], admin.workspace_id),
        **dict.fromkeys(["memories", "memory", "learned"], user_client.list("memories", "id")[0]),
        "projects": project.id,
        "projects/*/members": project_member.id,
        "pages": page.id,
        "versions": page["version"],
        "trash": trashed_page.id,
        "tables": table["id"],
        "import": table["import_id"],
        "imports": run_import(user_client, {"Imported.md": ""}).id,
        "tasks": task.id,
        "chats": chat.id,
        "chats/*/files": attachment["id"],
        "executions": execution_id,
        "members": admin.member.id,
        "mcp-servers": server.id,
        "records": user_client.list(f"tables/{table['id']}/records", "id")[0],
        "comments": user_client.create(f"{task.path}comments", body="Mine").id,
        "files": user_client.upload_file("files", b"The fee is 40.", "Fees.txt").json()["id"],
        "templates": user_client.create("templates", title="Weekly").id,
        "bots": user_client.create("bots", name="Clerk").id,
        "skills": user_client.create("skills", name="Fees").id,
        "changes": user_client.get(f"executions/{execution_id}/changes/")["results"][0]["id"],
    }
    admin.create("invitations", role="member")
    member_path = f"{admin.workspace_path}/members/{user_client.member.id}/"
    admin.patch(member_path, role="viewer").raise_for_status()
    admin.wait_for_indexing()
    return SimpleNamespace(admin=admin, user_client=user_client, ids=ids)


def dump_shared_rows(admin):
    """Return the rows of each table that `admin` can read, as JSON text."""
    with open_user_transaction(admin.user.id):
        names = execute_query("SELECT DISTINCT tablename FROM pg_policies")
        return {
            name: sorted(row for (row,) in execute_query(f"SELECT to_json(t)::text FROM {name} t"))
            for (name,) in names
        }


def iterate_routes(resolver=None, prefix="/"):
    """Yield (method, path) for each route, with `*` for each parameter."""
    for entry in (resolver or get_resolver()).url_patterns:
        path = prefix + re.sub("<.*?>", "*", str(entry.pattern))
        if isinstance(entry, URLResolver):
            yield from iterate_routes(entry, path)
        else:
            yield from (
                (method.upper(), path) for method in getattr(entry.callback, "actions", ["get"])
            )


def fill_path(path, ids):
    def get_id(match):
        collection_names = [
            collection_name
            for collection_name in ids
            if path[: match.start()].endswith(f"/{collection_name}/")
        ]
        return str(ids[max(collection_names, key=len)] if collection_names else uuid4())

    return re.sub(r"\*", get_id, path)


def test_every_table_that_members_write_has_the_viewer_policies(site):
    shared_writes = execute_query("""
        SELECT DISTINCT tablename, command
        FROM pg_policies, unnest(ARRAY['INSERT', 'UPDATE', 'DELETE']) AS command
        WHERE permissive = 'PERMISSIVE' AND roles = '{public}' AND cmd IN ('ALL', command)
        AND concat(qual, with_check) ~ 'workspaces|projects'
    """)
    restricted_writes = execute_query("""
        SELECT tablename, cmd FROM pg_policies WHERE permissive = 'RESTRICTIVE'
        AND concat(qual, with_check) ~ 'my_writable_workspaces'
    """)
    assert len(shared_writes) > 70
    assert sorted(set(shared_writes) - set(restricted_writes)) == []


def test_a_viewer_changes_no_shared_row_in_sql(demoted_viewer_setup):
    initial_rows, viewer = (
        dump_shared_rows(demoted_viewer_setup.admin),
        demoted_viewer_setup.user_client,
    )
    visible_tables = {name for name, rows in dump_shared_rows(viewer).items() if rows}
    tables = [
        name for name in visible_tables if initial_rows[name] and name != "workspaces_api_tokens"
    ]
    assert len(tables) > 20
    for table in tables:
        columns_sql = (
            "SELECT quote_ident(column_name) FROM information_schema.columns"
            " WHERE table_name = %s AND is_generated = 'NEVER'"
        )
        names = [name for (name,) in execute_query(columns_sql, table)]
        for row in initial_rows[table][:3]:
            with pytest.raises(ProgrammingError, match="row-level security"):
                viewer.run_sql(
                    f"WITH _ AS (INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(names)}"
                    f" FROM json_populate_record(NULL::{table}, %s)) SELECT 1",
                    row,
                )
        shared_rows = f"to_json({table})::text = ANY (%s) AND {table}::text !~ %s"
        viewer_member_id = str(
            viewer.member.id
        )  # A viewer updates `compact_at` in their own membership.
        for statement in (f"UPDATE {table} SET {names[0]} = {names[0]}", f"DELETE FROM {table}"):
            sql = f"{statement} WHERE {shared_rows} RETURNING 1"
            assert viewer.run_sql(sql, initial_rows[table], viewer_member_id) == [], statement
    for statement in [
        "UPDATE workspaces_members SET role = 'member' RETURNING 1",
        "WITH _ AS (INSERT INTO workspaces_discarded_blobs SELECT gen_random_uuid(), now(), blob"
        " FROM workspaces_files) SELECT 1",
    ]:
        with pytest.raises(ProgrammingError, match="row-level security"):
            viewer.run_sql(statement)
    assert dump_shared_rows(demoted_viewer_setup.admin) == initial_rows


def test_every_shared_write_in_the_api_returns_403_to_a_viewer(demoted_viewer_setup):
    initial_rows, statuses = dump_shared_rows(demoted_viewer_setup.admin), {}
    for method, route in iterate_routes():
        name = f"{method} {route.removeprefix('/api/v1/')}"
        if method in ("GET", "HEAD") or PERSONAL_WRITE_PATTERN.fullmatch(name):
            continue
        path = fill_path(route, demoted_viewer_setup.ids).removeprefix("/api/v1/")
        is_upload = method == "POST" and re.search("/(files|imports?|preview)/$", route)
        body = REQUEST_BODY | {"user_id": str(demoted_viewer_setup.admin.user.id)}
        options = {"files": {"file": ("A.csv", b"A\n1")}} if is_upload else {"json": body}
        response = demoted_viewer_setup.user_client.api.request(method, path, **options)
        statuses[name] = response.status_code
        if response.status_code == 403:
            assert response.json()["detail"].startswith(("Viewers can", "Only ")), name
    assert len(statuses) > 60
    assert {name: status for name, status in statuses.items() if status != 403} == {}
    assert dump_shared_rows(demoted_viewer_setup.admin) == initial_rows


def test_no_page_shows_a_viewer_a_control_that_they_cannot_use(demoted_viewer_setup):
    client, denied_paths, links = demoted_viewer_setup.user_client.web_client, set(), set()
    routes = [route for _, route in iterate_routes() if route.startswith(("/w/*/", "/chats/*/"))]
    for route in routes:
        response = client.get(path := fill_path(route, demoted_viewer_setup.ids))
        if response.status_code == 403:
            denied_paths.add(path)
        assert response.status_code in (200, 403) or route.endswith(
            ("/preview/", "/page-image/")
        ), route
        html = response.text
        links |= {urljoin(path, link) for link in re.findall(r'href="([^"?#]+)', html)}
        write_routes = re.findall(r'data-api="([^"]*)"', re.sub("[0-9a-f-]{36}", "*", html))
        shared_writes = [
            write_route
            for write_route in write_routes
            if not PERSONAL_WRITE_PATTERN.fullmatch(write_route)
        ]
        assert shared_writes == ["POST workspaces/*/memories/"] * route.endswith("memory/new/")
        assert not re.search(
            r'data-upload-path|draggable="true"|data-action="(save|share|undo|review-lesson'
            r'|delete-row)"|<option value="workspace"[^>]*>The whole team',
            html,
        ), route
    assert len(denied_paths) > 10
    assert not {link for link in links if link in denied_paths or link.startswith("/admin/")}


def test_a_viewers_bots_cannot_list_or_call_write_tools(demoted_viewer_setup, model):
    initial_rows, chat, tools = (
        dump_shared_rows(demoted_viewer_setup.admin),
        demoted_viewer_setup.user_client.create_chat(),
        ToolSet(),
    )
    allowed_tools = VIEWER_TOOLS | {name for name in tools if name.startswith("explore_")}
    tool_names = [name for name, tool in tools.items() if not tool.is_loader]
    calls = [Call(name, {}) for name in [*tool_names, "desk__close"] if name not in allowed_tools]
    calls.append(Call("call_tool", {"tool_name": "create_project", "arguments": {"name": "N"}}))
    allowed_tools.add("desk__find")
    calls.append(Call("remember", {"content": "The lift is slow.", "scope": "workspace"}))
    calls.append(Call("forget", {"memory_id": demoted_viewer_setup.ids["memories"]}))
    consultation = Call(
        "consult_bot", {"bot_id": demoted_viewer_setup.ids["bots"], "question": "Write it"}
    )
    model.queue_steps(Completion(calls=calls), consultation, Completion(calls=calls[-5:]))
    assert chat.run_turn("Go")["status"] == "completed"

    superagent_request, consultation_request = model.requests[1], model.requests[3]
    assert get_usable_tool_names(superagent_request) == allowed_tools - {"search_chat"}
    assert "explore_page" in get_tool_names(consultation_request)
    assert get_usable_tool_names(consultation_request) < allowed_tools
    for request, call_count in [(superagent_request, len(calls)), (consultation_request, 5)]:
        results = [entry["content"] for entry in request["messages"] if entry["role"] == "tool"]
        assert [text.startswith("Error: Viewers can") for text in results] == [True] * call_count
    assert dump_shared_rows(demoted_viewer_setup.admin) == initial_rows
