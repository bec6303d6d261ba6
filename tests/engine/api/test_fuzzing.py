"""Fuzzing the API with Schemathesis, using the ids of existing resources."""

import os
from itertools import pairwise

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.engine.integrations.documents import attach_file
from tests.support.instance import wait_for

MAX_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))  # For each operation.


def create_resources(alice):
    chat = alice.create_chat()
    ids_by_collection = {
        "workspaces": alice.workspace_id,
        "chats": chat.id,
        "executions": chat.run_turn("Hi")["id"],
    }
    required_fields = {"name": "N", "title": "T", "content": "C", "columns": [{"name": "Kites"}]}
    for kind in ("projects", "pages", "tables", "tasks", "skills", "bots", "templates", "memories"):
        ids_by_collection[kind] = alice.create(kind, **required_fields).id
    ids_by_collection["records"] = alice.create(
        f"tables/{ids_by_collection['tables']}/records", values={}
    ).id
    ids_by_collection["comments"] = alice.create(
        f"tasks/{ids_by_collection['tasks']}/comments", body="B"
    ).id
    ids_by_collection["members"] = str(alice.add_member("member").member.id)
    ids_by_collection["files"] = alice.upload_file("files", b"Kites", "Kites.txt").json()["id"]
    attach_file(chat, "Kites.txt", b"Kites")
    return ids_by_collection


def test_no_request_causes_a_server_error(alice, model):
    ids_by_collection = create_resources(alice)
    schema = schemathesis.openapi.from_dict(alice.get("schema/"))
    # A generated MCP server URL must not be requested, and the workspace must not be deleted.
    schema = schema.exclude(path_regex="mcp-servers/$").exclude(
        path_regex="/workspaces/{id}/$", method="DELETE"
    )
    operations = sorted(
        (result.ok() for result in schema.get_all_operations()),
        key=lambda api_operation: api_operation.method == "delete",
    )
    responses = []

    for operation in operations:
        segments = operation.path.split("/")
        path_ids = {
            segment.strip("{}"): ids_by_collection[previous_segment]
            for previous_segment, segment in pairwise(segments)
            if segment.startswith("{") and previous_segment in ids_by_collection
        }
        cases = operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE)

        responses += fuzz_operation(alice, cases, path_ids)

    assert [response for response in responses if response[0] >= 500] == []
    assert sum(status < 300 for status, _ in responses) > 100
    wait_for(lambda: not alice.run_sql("SELECT 1 FROM engine_executions WHERE status = 'running'"))


def fuzz_operation(alice, cases, path_ids):
    responses = []

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=MAX_EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def send_case(case):
        case.path_parameters = {**(case.path_parameters or {}), **path_ids}
        response = case.call(base_url=alice.site.url, headers=alice.auth_headers)
        responses.append((response.status_code, (case.method, case.path, case.query, case.body)))

    send_case()
    return responses
