"""The query count of each page, list and tool is independent of the workspace's size."""

import json

from engine.executions.chat_writer import ChatWriter
from engine.models import Chat, Execution
from engine.providers.types import ToolCall
from engine.toolkit.context import ToolContext
from engine.toolkit.execution import complete_tool_call, start_tool_call
from engine.toolkit.results import DeferredCall
from engine.toolkit.tool_set import ToolSet
from memory.knowledge.search import Query
from onnie.setup.demo.populate import populate_workspace
from tests.engine.integrations.documents import build_pdf
from tests.support.queries import count_queries, list_queries
from workspaces.db.transactions import open_user_transaction

PAGE_QUERY_COUNTS = {
    "activity/": 15,
    "board/": 11,
    "inbox/": 10,
    "trash/": 16,
    "bots/": 9,
    "memory/": 10,
    "templates/": 8,
    "projects/": 12,
    "projects/{projects}/": 15,
    "pages/": 10,
    "pages/?expanded={pages}": 11,
    "pages/?view=recent": 9,
    "pages/{pages}/": 12,
    "pages/{pages}/move/": 12,
    "pages/{pages}/history/": 12,
    "tables/": 9,
    "tables/{tables}/?sort=-Kind": 9,
    "tasks/{tasks}/": 18,
    "search/?q=caf": 12,
    "files/{files}/?page=2": 9,
    "mentions/?q=": 8,
}
LIST_QUERY_COUNTS = {
    "projects/": 5,
    "pages/": 5,
    "pages/{pages}/backlinks/": 6,
    "tables/": 5,
    "tables/{tables}/records/": 7,
    "tasks/": 7,
    "tasks/{tasks}/comments/": 6,
    "skills/": 4,
    "inbox/": 5,
    "trash/": 13,
    "bots/": 5,
    "memories/": 4,
    "templates/": 5,
    "activity/": 12,
}
TOOL_QUERY_COUNTS = {
    ("explore_workspace", ""): 9,
    ("explore_search", '"query": "caf"'): 7,
    ("explore_activity", ""): 9,
    ("explore_tasks", ""): 3,
    ("explore_page", '"page_id": "{pages}"'): 4,
    ("explore_table", '"table_id": "{tables}"'): 4,
    ("explore_records", '"table_id": "{tables}", "group_by": ["Kind"]'): 2,
}


def test_query_counts_match_the_expected_values(alice, model):
    bob, chat = alice.add_member("editor"), alice.create_chat()
    chat.run_turn("Hi")
    for user_client in (alice, bob, alice):
        with open_user_transaction(user_client.user.id):
            populate_workspace(user_client.member)
        for skill in alice.list("skills", "id"):
            alice.api.delete(f"{alice.workspace_path}/skills/{skill}/")
    ids = {kind: alice.list(kind, "id")[0] for kind in ("projects", "pages", "tables", "tasks")}
    ids["files"] = alice.upload_file("files", build_pdf(["One"], ["Two"]), "a.pdf").json()["id"]
    for user_client in (alice, bob, alice):
        user_client.create(f"tasks/{ids['tasks']}/comments", body=f"[a](ref:page:{ids['pages']})")
        link = f"[a](ref:page:{ids['pages']})"
        user_client.create("pages", title="Part", body=link, parent_id=ids["pages"])
        user_client.create("memories", content=f"{user_client.user.email} looks after the till.")
        user_client.patch(
            f"{alice.workspace_path}/tasks/{ids['tasks']}/", description=user_client.user.email
        )
    alice.list("search", q="hi")  # A search polls a backlog, which includes the chat.
    alice.wait_for_indexing()

    def get_query_counts(root_path, paths):
        return {path: count_queries(alice, root_path + path.format_map(ids)) for path in paths}

    def count_tool_queries(name, arguments):
        with open_user_transaction(alice.user.id):
            stored_chat = Chat.objects.select_related("bot").get(pk=chat.id)
        call = ToolCall("id", name, json.dumps(json.loads(f"{{{arguments.format_map(ids)}}}")))
        context = ToolContext(
            alice.member,
            stored_chat.bot,
            Execution(),
            Execution(),
            None,
            ToolSet(),
            ChatWriter(stored_chat),
            call,
        )
        results = []

        def run_tool():
            step = start_tool_call(context)
            if isinstance(step, DeferredCall):  # A search, which embeds its query in between.
                step = complete_tool_call(context, step, Query("caf"))
            results.append(step)

        queries = list_queries(alice, run_tool)
        assert results[0].ok
        return len(queries)

    assert get_query_counts(f"/w/{alice.workspace_id}/", PAGE_QUERY_COUNTS) == PAGE_QUERY_COUNTS
    assert (
        get_query_counts(f"/api/v1/{alice.workspace_path}/", LIST_QUERY_COUNTS) == LIST_QUERY_COUNTS
    )
    assert {tool: count_tool_queries(*tool) for tool in TOOL_QUERY_COUNTS} == TOOL_QUERY_COUNTS
