import json
from itertools import batched

import pytest

from engine.billing.limits import enforce_send_rate_limit
from engine.models import Bot
from engine.toolkit.tool_set import ToolSet
from tests.engine.steps import get_usable_tool_names
from tests.support.clients import JSON_HEADERS
from tests.support.scripted_model import Call, Completion, RawStream

UNSTORABLE_TEXT, SANITIZED_TEXT = "a\x00b\ud800c", "a\ufffdb\ufffdc"
EDGE_VALUES = [
    None,
    True,
    -1,
    1.5,
    10**40,
    "",
    " ",
    UNSTORABLE_TEXT,
    "x" * 5000,
    [],
    [UNSTORABLE_TEXT],
    {UNSTORABLE_TEXT: []},
]


def test_a_message_is_limited_to_200_000_characters(alice, model):
    chat = alice.create_chat()
    execution = chat.run_turn("🪁" * 200_000)
    assert execution["status"] == "completed"

    for path in (f"chats/{chat.id}/messages/", f"executions/{execution['id']}/edit/"):
        for character_count, status in [(200_001, 400), (5_000_000, 413)]:
            response = alice.post(path, content="x" * character_count)
            assert (response.status_code, "200,000" in response.json()["detail"]) == (status, True)
    with chat.open_socket(after=3) as socket:
        socket.send(content="x" * 200_001)
        assert "200,000" in socket.read_frame()["detail"]
    assert len(chat.list_messages()) == 2


def test_a_user_is_rate_limited_to_1200_messages_a_minute(team, model):
    user_client = team.member
    chat, other_chat = user_client.create_chat(), user_client.create_chat()
    for _ in range(1199):
        enforce_send_rate_limit(user_client.user.id)
    last_execution_id = chat.run_turn("The last", client_id="last")["id"]

    response = user_client.post(f"chats/{other_chat.id}/messages/", content="One more")

    assert (response.status_code, "1,200" in response.json()["detail"]) == (429, True)
    assert user_client.post(f"executions/{last_execution_id}/retry/").status_code == 429
    with other_chat.open_socket() as socket:
        socket.send(content="One more")
        assert "1,200" in socket.read_frame()["detail"]
    assert other_chat.list_messages() == []
    assert chat.send("The last", client_id="last") == last_execution_id
    assert team.editor.create_chat().run_turn("Hi")["status"] == "completed"


def test_unstorable_text_from_a_user_is_sanitized(alice, model):
    workspace = alice.patch(
        f"workspaces/{alice.workspace_id}/", name=UNSTORABLE_TEXT, onnie_md=UNSTORABLE_TEXT
    )
    assert workspace.json()["name"] == workspace.json()["onnie_md"] == SANITIZED_TEXT
    chat = alice.create_chat()
    chat.run_turn(UNSTORABLE_TEXT, client_id=UNSTORABLE_TEXT)
    with chat.open_socket(after=3) as socket:
        socket.send(content=UNSTORABLE_TEXT)
        socket.read_until("execution_end")

    assert chat.get_transcript() == [("user", SANITIZED_TEXT), ("assistant", "OK")] * 2
    assert alice.get(f"chats/{chat.id}/")["title"] == SANITIZED_TEXT


def test_unstorable_text_from_a_model_or_a_tool_is_sanitized(alice, model):
    calls = [
        Call(UNSTORABLE_TEXT, UNSTORABLE_TEXT),
        Call("update_plan", {"steps": [{"title": UNSTORABLE_TEXT, "status": "todo"}]}),
        Call(
            "create_page", {"title": UNSTORABLE_TEXT, "body": UNSTORABLE_TEXT, UNSTORABLE_TEXT: 1}
        ),
        Call("suggest_tier_upgrade", {"reason": UNSTORABLE_TEXT}),
        Call("request_input", {"question": UNSTORABLE_TEXT, "options": [UNSTORABLE_TEXT]}),
    ]
    last_choice = {
        "delta": {"reasoning_content": UNSTORABLE_TEXT, "content": UNSTORABLE_TEXT},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 10**30, "completion_tokens": -1}
    model.queue_steps(
        Completion(UNSTORABLE_TEXT, calls=calls),
        RawStream({"choices": [last_choice], "usage": usage}),
    )
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Hi")
        assert socket.read_until("plan_update")["steps"][0]["title"] == SANITIZED_TEXT
        assert socket.read_until("tier_suggestion")["narration"] == SANITIZED_TEXT
        assert socket.read_until("input_request")["options"] == [SANITIZED_TEXT]
        socket.read_until("execution_end")
        chat.send(UNSTORABLE_TEXT)
        assert socket.read_until("execution_end")["status"] == "completed"

    assert socket.replies == [SANITIZED_TEXT, SANITIZED_TEXT]
    assert chat.run_turn("More")["status"] == "completed"


def iter_write_operations(alice, chat, execution_id):
    """Yield the method, path and field names of each schema operation that takes a JSON body."""
    schema = alice.get("schema/")
    ids_by_collection = {"chats": chat.id, "executions": execution_id, "members": alice.member.id}
    required_fields = {"name": "N", "title": "T", "columns": [{"name": "Kites"}]}
    for kind in ("projects", "pages", "tables", "tasks", "skills", "bots", "templates"):
        ids_by_collection[kind] = alice.create(kind, **required_fields).id
    ids_by_collection["records"] = alice.create(
        f"tables/{ids_by_collection['tables']}/records", values={}
    ).id
    ids_by_collection["comments"] = alice.create(
        f"tasks/{ids_by_collection['tasks']}/comments", body="B"
    ).id
    for template, operations in schema["paths"].items():
        segments = template.split("/")
        path = "/".join(
            str(ids_by_collection.get(previous_segment, alice.workspace_id))
            if segment.startswith("{")
            else segment
            for previous_segment, segment in zip(["", *segments], segments, strict=False)
        )
        for method, operation in operations.items():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                name = body["schema"]["$ref"].rpartition("/")[2]
                fields = schema["components"]["schemas"][name]["properties"]
                yield method, path.removeprefix("/api/v1/"), list(fields)


def test_no_field_value_causes_a_server_error(alice, model):
    chat = alice.create_chat()
    other_chat = alice.create_chat()
    operations = list(iter_write_operations(alice, chat, other_chat.run_turn("Hi")["id"]))
    valid_fields = {"content": "Hi", "name": "Kites", "role": "admin", "title": "T", "body": "B"}

    for method, path, fields in operations:
        for body in [
            *EDGE_VALUES,
            *({**valid_fields, field: value} for field in fields for value in EDGE_VALUES),
        ]:
            response = alice.api.request(
                method, path, content=json.dumps(body), headers=JSON_HEADERS
            )
            assert response.status_code < 500, (method, path, body)

    assert len(operations) >= 10
    for current_chat in (chat, other_chat):
        assert current_chat.run_turn("Still there?")["status"] == "completed"


def test_no_tool_argument_causes_an_unexpected_exception(alice, model):
    chat = alice.create_chat()
    chat.run_turn("Hi")
    required_fields = {"name": "N", "title": "T", "columns": [{"name": "A"}]}
    valid_fields = {
        f"{kind}_id": alice.create(f"{kind}s", **required_fields).id
        for kind in ("project", "page", "table", "task")
    }
    valid_fields |= required_fields | {
        "body": "B",
        "markdown": "M",
        "query": "Q",
        "records": [{"A": "a"}],
    }
    calls = [
        Call(
            tool.name,
            {name: valid_fields[name] for name in schema.get("required", [])} | {field: edge_value},
        )
        for tool in ToolSet().values()
        if tool.name in get_usable_tool_names(model.requests[0]) or tool.is_loader
        if (schema := tool.get_spec(Bot(is_superagent=True)).parameters)
        and set(schema.get("required", [])) <= valid_fields.keys()
        for field in schema["properties"]
        for edge_value in (
            UNSTORABLE_TEXT,
            "",
            "x" * 300,
            -1,
            10**30,
            [UNSTORABLE_TEXT],
            [{UNSTORABLE_TEXT: {}}],
        )
    ]
    results = []
    for batch in batched(calls, 100, strict=False):  # One chat would exceed the context window.
        model.queue_steps(Completion(calls=list(batch)))
        assert alice.create_chat().run_turn("Go")["error"] == ""
        messages = model.requests[-1]["messages"]
        results += [message["content"] for message in messages if message["role"] == "tool"]

    assert len(results) > 300
    assert [
        tool_call for tool_call, text in zip(calls, results, strict=True) if "unexpectedly" in text
    ] == []


@pytest.mark.parametrize(
    ("body", "content_type", "status"),
    [
        (b"{", "application/json", 400),
        (b'{"content": "\xff"}', "application/json", 400),
        (b'{"content": 1e999}', "application/json", 400),
        (b'{"content": %s}' % (b"9" * 5000), "application/json", 400),
        (b"[" * 100_000, "application/json", 400),
        (b"{}", "application/json; charset=rot13", 400),
        (b"content=Hi", "application/x-www-form-urlencoded", 415),
    ],
    ids=["cut short", "not UTF-8", "infinite", "huge number", "deep", "charset", "form"],
)
def test_an_unparsable_body_is_rejected(alice, body, content_type, status):
    path = f"chats/{alice.create_chat().id}/messages/"

    response = alice.api.post(path, content=body, headers={"Content-Type": content_type})

    assert response.status_code == status
    assert response.json()


@pytest.mark.parametrize("query", ["limit=-1", "limit=%00", f"offset={'9' * 40}", "a&" * 1001])
def test_a_malformed_query_causes_no_server_error(alice, query):
    assert alice.api.get(f"workspaces/?{query}").status_code in (200, 400)
