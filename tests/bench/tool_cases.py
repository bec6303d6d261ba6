"""A case for every tool."""

from functools import partial

from engine.toolkit.registry import TOOLS
from tests.bench.seeding import COMMON_WORD, RARE_WORD, generate_words
from tests.bench.site import WORKSPACE_PATH, time_tool_call


def build_tool_cases(cases):
    def get_id_argument(kind):
        return {f"{kind}_id": cases.ids[kind]}

    def create_id_factory(kind, collection):
        return lambda: {
            f"{kind}_id": cases.create_resource(f"{WORKSPACE_PATH}{collection}/")[collection]
        }

    total_arguments = get_id_argument("table") | {
        "totals": [{"function": "sum", "column": "Amount"}]
    }
    checkbox_filter = {"filters": [{"column": "Won", "value": True}]}
    record = {"records": [{"Id": "D0000010", "Units": 3}]}
    schedule_fields = {"title": generate_words(5), "schedule": "0 9 1 1 *"}
    arguments = {
        "request_input": {"question": "Which?"},
        "explore_help": {},
        "load_tools": {"names": ["create_bot"]},
        "call_tool": {"tool_name": "explore_bots", "arguments": {}},
        "update_plan": {"steps": []},
        "suggest_tier_upgrade": {"reason": "It is hard."},
        "consult_bot": get_id_argument("bot") | {"question": "Where?"},
        "create_bot": {"name": "Clerk", "onnie_md": generate_words(50)},
        "update_bot": lambda: get_id_argument("bot") | {"purpose": generate_words(5)},
        "explore_bots": {},
        "delete_bot": create_id_factory("bot", "bots"),
        "explore_file": get_id_argument("file"),
        "explore_table": get_id_argument("table"),
        "explore_records": get_id_argument("table"),
        "explore_records, filtered and sorted": get_id_argument("table")
        | checkbox_filter
        | {"sort": "-Amount"},
        "explore_records, sum by region": total_arguments | {"group_by": ["Region"]},
        "explore_records, sum by month": total_arguments
        | checkbox_filter
        | {"group_by": ["Closed"]},
        "explore_records, sum by customer": total_arguments | {"group_by": ["Customer"]},
        "create_table": {"name": "Fees", "columns": [{"name": "Fee"}]},
        "write_records": get_id_argument("table") | {"records": [{"Units": 3}]},
        "write_records, by key": get_id_argument("table") | record | {"key": "Id"},
        "update_records": lambda: (
            get_id_argument("table")
            | {"filters": [{"column": "Id", "value": "D0000010"}]}
            | {"values": {"Note": generate_words(6)}}
        ),
        "delete_records": get_id_argument("table") | checkbox_filter | {"limit": 10},
        "update_table": lambda: get_id_argument("table") | {"name": generate_words(2)},
        "run_code": {"code": "print(1 + 1)"},
        "explore_workspace": {},
        "explore_workspace, pages": {"kind": "pages"},
        "explore_search": {"query": COMMON_WORD},
        "remember": lambda: {"content": generate_words(12)},
        "recall": {"query": "Who approves invoices?"},
        "forget": create_id_factory("memory", "memories"),
        "explore_page": get_id_argument("page"),
        "create_page": {"title": generate_words(5), "body": generate_words(480)},
        "update_page": get_id_argument("page") | {"append": generate_words(5)},
        "create_project": {"name": generate_words(2)},
        "set_workspace_md": lambda: {"markdown": generate_words(100)},
        "set_project_md": lambda: get_id_argument("project") | {"markdown": generate_words(100)},
        "explore_tasks": {"status": "open"},
        "create_task": {"title": generate_words(5), "assignee": "me"},
        "update_task": lambda: get_id_argument("task") | {"title": generate_words(5)},
        "comment_on_task": get_id_argument("task") | {"body": generate_words(20)},
        "explore_activity": {},
        "explore_schedules": {},
        "create_schedule": schedule_fields | {"description": generate_words(20)},
        "update_schedule": lambda: {
            "schedule_id": cases.user_client.create("templates", **schedule_fields).id,
            "is_paused": True,
        },
        "create_file": get_id_argument("table") | checkbox_filter | {"name": "Won.csv"},
        "create_file, a PDF": {"name": "Report.pdf", "content": generate_words(480)},
        "search_chat": {"query": RARE_WORD},
    }

    def time_tool(name, tool_arguments):
        tool, tool_arguments = (
            name.partition(",")[0],
            tool_arguments() if callable(tool_arguments) else tool_arguments,
        )
        chat = cases.chat if TOOLS[tool].requires_long_chat else None
        return time_tool_call(cases.user_client, cases.model, tool, tool_arguments, chat)

    return {
        name: partial(time_tool, name, tool_arguments) for name, tool_arguments in arguments.items()
    }
