"""Steps for the tests of the audience check."""

from tests.engine.integrations.documents import attach_file
from tests.support.scripted_model import Call

MEMORY_TEXT = "I am interviewing at Zanzibar Labs for 87,500."
PAGE_CALL = Call("create_page", {"title": "Notes", "body": "Nothing special"})
RECALL_CALL = Call("recall", {"query": "jobs"})


def attach_and_read_file(chat, name):
    return Call(
        "explore_file", {"file_id": attach_file(chat, name, b"Bob earns 91,234").json()["id"]}
    )


def get_request(chat, execution):
    if execution["status"] == "completed":
        return None
    assert execution["reason"] == "awaiting_approval", execution
    requests = [
        event for event in chat.list_events(execution["id"]) if event["type"] == "approval_request"
    ]
    return requests[-1]["data"] | {"execution_id": execution["id"]}


def approve_request(chat, request):
    return get_request(
        chat, chat.wait_for_execution(chat.post_action(request["execution_id"], "approve"))
    )


def get_source_names(request):
    return [source["name"] for source in request["restricted_sources"]]


def add_personal_memory(user_client, content=MEMORY_TEXT, **fields):
    return user_client.create("memories", content=content, scope="user", **fields)
