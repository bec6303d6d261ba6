"""Replies with a tool call as text. The samples are model-labelled."""

import json
import time

import pytest

from engine.agent.textual_calls import find_textual_call
from engine.providers.types import ToolCall
from tests.engine.openai_api.test_completions import USER_MESSAGES, create_openai_client
from tests.engine.steps import get_comments, get_last_message, wait_for_task_status
from tests.support.scripted_model import Call, Completion, Gate

TOOL_NAMES = {"create_page", "explore_tasks", "recall"}
PAGE_ARGUMENTS = {"title": "Plan", "body": "It's :) {"}
JSON_CALL = json.dumps({"name": "create_page", "arguments": PAGE_ARGUMENTS})
PYTHON_CALL = 'create_page(title="Plan", body="It\'s :) {")'


@pytest.mark.parametrize(
    "reply_text",
    [
        JSON_CALL,
        JSON_CALL[:-8],
        f"[{JSON_CALL}, {JSON_CALL}]",
        f"{JSON_CALL} The page is created.",
        f"You can rely on me. Here it goes: <tool_call>{JSON_CALL}</tool_call>",
        f"&lt;tool_call>\n{JSON_CALL}\n&lt;/tool_call>",
        f"I will do it.\n\n```json\n{json.dumps(json.loads(JSON_CALL), indent=2)}\n```\n\nDone.",
        f'{{"type": "function", "function": {JSON_CALL}}}',
        '{"parameters": {"title": "Plan"}, "name": "functions.create_page"}',
        "{'tool': 'create_page', 'title': 'Plan'}",
        '{"create_page": {"title": "Plan"}}',
        "<function=create_page>\n<parameter=title>Plan</parameter>\n</function>",
        '<invoke name="create_page"><parameter name="title">Plan</parameter></invoke>',
        "<tool_call>create_page\n<arg_key>title</arg_key>",
        "<create_page>\n<title>Plan</title>\n</create_page>",
        '[TOOL_CALLS]create_page[ARGS]{"title": "Plan"}',
        'Thought: I need a page.\nAction: create_page\nAction Input: {"title": "Plan"}',
        'create_page {"title": "Plan"}',
        PYTHON_CALL,
        f"[{PYTHON_CALL}]",
        f"`{PYTHON_CALL}`",
        f"Ich lege die Seite an: {PYTHON_CALL}",
        f"I'll use `{PYTHON_CALL}` to do that.",
        f"```tool_code\nprint(default_api.{PYTHON_CALL})\n```",
        '```python\npage = create_page(\n    "Plan",\n    "Text",\n)\n```',
        "create_page()",
    ],
)
def test_a_call_in_text_is_detected(reply_text):
    assert find_textual_call(reply_text, TOOL_NAMES, "Make a page", []) == "create_page"


@pytest.mark.parametrize(
    "reply_text",
    [
        "I can use create_page (for documents) and recall.",
        "create_page(title, body)",
        "Tools:\n- `explore_tasks()`\n- `create_page(title=...)`",
        f"`{PYTHON_CALL}` makes a page.",
        f"The tool is used as {PYTHON_CALL} by bots.",
        f"Its format is `{JSON_CALL}`.",
        f"| Page | `{PYTHON_CALL}` |",
        f"For example:\n\n```json\n{JSON_CALL}\n```",
        f"A call looks like this:\n<tool_call>{JSON_CALL}</tool_call>",
        f"From the handbook:\n> {PYTHON_CALL}",
        '{"name": "create_page", "parameters": {"type": "object", "properties": {}}}',
        '[{"name": "create_page", "description": "Creates a page."}]',
        '{"name": "recall", "value": 0.9}\n{"recall": {"mean": 0.9}}',
        '```python\ndef recall(query): ...\nrecall("a")\n```',
        '```python\nclient.create_page(title="Plan")\n```',
        '{"name": "launch_rocket", "arguments": {}}',
    ],
)
def test_a_mention_or_quotation_is_not_detected(reply_text):
    assert find_textual_call(reply_text, TOOL_NAMES, "Hi", []) is None


def test_a_requested_example_and_a_report_of_a_made_call_are_not_detected():
    made_calls = [ToolCall("id", "create_page", json.dumps(PAGE_ARGUMENTS))]
    other_call = PYTHON_CALL.replace("Plan", "Budget")

    assert find_textual_call(JSON_CALL, TOOL_NAMES, "How do you call create_page?", []) is None
    assert find_textual_call(f"Done:\n{JSON_CALL}", TOOL_NAMES, "Go", made_calls) is None
    assert find_textual_call(other_call, TOOL_NAMES, "Go", made_calls) == "create_page"


@pytest.mark.parametrize("fragment", ["<tool_call>[ ", '{"name":"recall",'])
def test_detection_takes_bounded_time(fragment):
    started_at = time.process_time()

    assert find_textual_call(fragment * 50_000, TOOL_NAMES, "Hi", []) is None
    assert time.process_time() - started_at < 3


def test_a_repair_survives_a_crash_keeps_the_prefix_and_hides_the_reply(site, alice, model):
    gate, page_call = Gate(), Call("create_page", {"title": "Real", "body": ""})
    model.queue_steps(Completion(JSON_CALL), Completion(gate), page_call, Completion("Created."))
    chat = alice.create_chat()
    execution_id = chat.send("Make a page")
    assert gate.reached_event.wait(30)

    site.kill_child("worker")

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    first_messages, repair_messages, resumed_messages, last_messages = (
        request["messages"] for request in model.requests
    )
    assert repair_messages[:-2] == first_messages
    assert repair_messages == resumed_messages == last_messages[:-2]
    assert repair_messages[-2]["content"] == JSON_CALL
    assert "written as text" in repair_messages[-1]["content"]
    assert alice.list("pages", "title") == ["Real"]
    html = alice.web_client.get(f"/chats/{chat.id}/").text
    assert "Plan" not in str(chat.get_transcript())
    assert ("wrote a call to create_page as text" in html, ":) {" in html) == (True, False)


def test_a_second_call_in_text_ends_a_turn_with_a_notice_and_fails_a_task(alice, model):
    model.queue_steps(*[Completion(PYTHON_CALL)] * 4)
    chat = alice.create_chat()

    execution = chat.run_turn("Make a page")

    assert (execution["status"], len(execution["ledger"])) == ("completed", 2)
    assert "Retry, or choose a stronger model" in alice.web_client.get(f"/chats/{chat.id}/").text
    bot = alice.create("bots", name="Clerk", accept_delegated_work=True)
    task = alice.create("tasks", title="Make a page", assignee_bot_id=bot.id)
    wait_for_task_status(alice, task, "failed")
    assert "wrote a call to create_page as text" in get_comments(alice, task)[0]
    assert "written as text" in get_last_message(model)
    assert (len(model.requests), alice.list("pages")) == (4, [])


def test_a_streamed_completion_continues_after_a_repair(alice, model):
    gate = Gate()
    model.queue_steps(Completion(PYTHON_CALL, gate), Completion("No page is needed."))
    stream = create_openai_client(alice).chat.completions.create(
        model="Onnie AI", messages=USER_MESSAGES, stream=True
    )

    text = ""
    for chunk in stream:
        if text := text + (chunk.choices[0].delta.content or ""):
            gate.open()

    assert text == f"{PYTHON_CALL}\n\nNo page is needed."
