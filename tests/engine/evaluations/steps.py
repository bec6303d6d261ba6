import json
import re

from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion
from workspaces.db.transactions import execute_query

DATA = {
    "tables": [
        {
            "name": "Deals",
            "columns": {"Account": "text", "Stage": "text", "Due": "date"},
            "rows": [["Bakery", "Lead", "{today-1}"], ["Gym", "Lead", ""]],
        }
    ],
    "pages": [{"title": "Refunds", "body": "We refund within 21 days."}],
    "bots": [{"name": "Clerk"}],
}
WIN_BAKERY = {
    "update": "record",
    "table": "Deals",
    "where": {"Account": "Bakery"},
    "values": {"Stage": "Won"},
}


def build_case(name, *, expect=None, **fields):
    return {"name": name, "request": name, "data": ["shared"], "expect": expect or {}, **fields}


def build_case_file(*cases, data=DATA):
    return json.dumps({"data": {"shared": data}, "cases": cases})


def find_entity_id(request, name):
    return re.search(rf"\[{name}\]\(ref:\w+:([\w-]+)", json.dumps(request["messages"]))[1]


def build_stage_update(account):
    """Return a step that sets the stage of `account` to won."""
    return lambda request: Call(
        "write_records",
        {
            "table_id": find_entity_id(request, "Deals"),
            "records": [{"Account": account, "Stage": "won"}],
            "key": "Account",
        },
    )


def script_cases(model, steps_by_text):
    """A thread whose first message has a key gets its steps, which can be request handlers."""

    def handle_request(request):
        first_text = json.dumps(request["messages"][1]["content"])
        steps = next((steps for text, steps in steps_by_text.items() if text in first_text), [])
        index = sum(message["role"] == "assistant" for message in request["messages"])
        step = steps[index] if index < len(steps) else Completion("OK")
        step = step(request) if callable(step) else step
        return Completion(calls=[step]) if isinstance(step, Call) else step

    model.default_handler = handle_request


def start_evaluation(user_client, *cases, data=DATA, **fields):
    fields.setdefault("bot_id", user_client.list("bots", "id")[0])
    return user_client.create("evaluations", cases=build_case_file(*cases, data=data), **fields)


def wait_for_results(user_client, evaluation):
    """Return the ended evaluation, and its results by case name."""
    wait_for(lambda: user_client.read(evaluation)["status"] != "running")
    results = user_client.list(f"{evaluation.path}results")
    return user_client.read(evaluation), {result["name"]: result for result in results}


def get_outcomes(results):
    return {name: result["outcome"] for name, result in results.items()}


def list_temporary_user_ids():
    return execute_query("SELECT id FROM workspaces_users WHERE evaluation_id IS NOT NULL")
