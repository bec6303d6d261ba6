import json

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.support.scripted_model import Call, Completion, Gate
from tests.support.tiny_model import MODEL_REPOSITORY

INPUT_REQUEST_CALL = Call(
    "request_input", {"question": "Which colour?", "options": ["Red", "Blue"]}
)
PLAN_STEPS = [{"title": "Look", "status": "done"}, {"title": "Write", "status": "in_progress"}]
PLAN_CALL = Call("update_plan", {"steps": PLAN_STEPS})


def get_tool_results(model):
    return [
        message["content"]
        for message in model.requests[-1]["messages"]
        if message["role"] == "tool"
    ]


def test_the_tools_are_offered_with_self_contained_schemas(alice, model):
    alice.create_chat().run_turn("Hi")

    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert {"request_input", "update_plan", "suggest_tier_upgrade"} < tools.keys()
    assert tools["request_input"]["parameters"]["required"] == ["question"]
    assert "$ref" not in json.dumps(tools)


def test_a_new_chats_prompt_and_tools_are_under_4000_tokens(alice, model):
    alice.create_chat().run_turn("Hi")
    [request] = model.requests
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL_REPOSITORY, "tokenizer.json")).compile()

    prompt_text = request["messages"][0]["content"] + json.dumps(request["tools"])

    assert len(tokenizer.encode(prompt_text).ids) < 4000


def test_a_question_pauses_the_turn_and_a_post_answers_it(alice, model):
    model.queue_steps(INPUT_REQUEST_CALL, Completion("Red it is."))
    chat = alice.create_chat()

    paused_execution = chat.run_turn("Paint it")

    assert (paused_execution["status"], paused_execution["reason"]) == (
        "interrupted",
        "awaiting_input",
    )
    assert chat.get_event(paused_execution["id"], "input_request")["data"]["options"] == [
        "Red",
        "Blue",
    ]
    completed_execution = chat.run_turn("Red", client_id="answer")
    assert (
        completed_execution["id"],
        completed_execution["status"],
        completed_execution["reason"],
    ) == (
        paused_execution["id"],
        "completed",
        "",
    )
    assert [row["iteration"] for row in completed_execution["ledger"]] == [1, 2]
    assert get_tool_results(model) == ["Red"]
    assert chat.send("Red", client_id="answer") == paused_execution["id"]
    assert chat.get_transcript()[-2:] == [("user", "Red"), ("assistant", "Red it is.")]


def test_the_socket_answers_a_question(alice, model):
    model.queue_steps(INPUT_REQUEST_CALL, Completion("Blue it is."))
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        socket.send(content="Paint it")
        assert socket.read_until("input_request")["question"] == "Which colour?"
        assert socket.read_until("execution_end")["reason"] == "awaiting_input"
        socket.send(content="Blue")
        assert socket.read_until("execution_end")["status"] == "completed"

    assert socket.replies[-1] == "Blue it is."
    assert get_tool_results(model) == ["Blue"]


def test_stop_while_paused_closes_every_call(alice, model):
    model.queue_steps(Completion(calls=[INPUT_REQUEST_CALL, PLAN_CALL]))
    chat = alice.create_chat()
    paused_execution = chat.run_turn("Paint it")["id"]

    assert (
        chat.wait_for_execution(chat.post_action(paused_execution, "stop"))["reason"] == "stopped"
    )

    assert chat.run_turn("Something else")["id"] != paused_execution
    assert get_tool_results(model) == ["The turn ended before this call was answered."] * 2


def test_several_calls_in_one_reply_each_run_once_and_in_order(alice, model):
    model.queue_steps(
        Completion(calls=[PLAN_CALL, INPUT_REQUEST_CALL, INPUT_REQUEST_CALL, PLAN_CALL])
    )
    chat = alice.create_chat()

    executions = [chat.run_turn(text) for text in ("Paint both", "Red", "Blue")]

    assert [execution["status"] for execution in executions] == [
        "interrupted",
        "interrupted",
        "completed",
    ]
    plan_result = "The plan is shown: 1 of 2 steps done."
    assert get_tool_results(model) == [plan_result, "Red", "Blue", plan_result]
    assert len(model.requests) == 2


def test_a_message_queued_before_the_question_does_not_answer_it(alice, model):
    gate = Gate()
    model.queue_steps(
        Completion(gate, calls=[INPUT_REQUEST_CALL]), Completion("Painted."), Completion("Cleaned.")
    )
    chat = alice.create_chat()
    first_execution_id, queued_execution_id = chat.send("Paint it"), chat.send("Then clean up")
    gate.open()
    chat.wait_for_execution(first_execution_id)

    assert chat.send("Red") == first_execution_id
    chat.wait_for_execution(queued_execution_id)

    contents = [content for _, content in chat.get_transcript() if content]
    assert contents == ["Paint it", "Red", "Painted.", "Then clean up", "Cleaned."]


def test_a_plan_emits_an_event_that_narrates_its_current_step(alice, model):
    model.queue_steps(PLAN_CALL)
    chat = alice.create_chat()

    execution_id = chat.run_turn("Work")["id"]

    plan = chat.get_event(execution_id, "plan_update")
    assert (plan["narration"], plan["data"]["steps"]) == ("Write", PLAN_STEPS)
    assert all(event["narration"] for event in chat.list_events(execution_id))


@pytest.mark.parametrize(
    ("tier", "variant", "expected_offers"),
    [
        ("fast", "standard", [("pro", "standard")]),
        ("pro", "standard", [("pro", "high")]),
        ("pro", "high", []),
    ],
)
def test_an_available_upgrade_is_suggested_and_never_applied(
    alice, model, tier, variant, expected_offers
):
    model.queue_steps(Call("suggest_tier_upgrade", {"reason": "This is hard."}))
    chat = alice.create_chat(tier=tier)

    events = chat.list_events(chat.run_turn("Prove it", variant=variant)["id"])

    suggestions = [event["data"] for event in events if event["type"] == "tier_suggestion"]
    assert [
        (suggestion["tier"], suggestion["variant"]) for suggestion in suggestions
    ] == expected_offers
    assert alice.get(f"chats/{chat.id}/")["tier"] == tier


@pytest.mark.parametrize(
    ("call", "expected_error"),
    [
        (Call("launch rocket!"), "no tool named launch_rocket_"),
        (Call(""), "no tool named"),
        (Call("update_plan", '{"steps": ['), "not a valid JSON object"),
        (Call("update_plan", "[1]"), "not a valid JSON object"),
        (Call("update_plan", '{"steps": NaN}'), "not a valid JSON object"),
        (Call("update_plan", "[" * 100_000), "not a valid JSON object"),
        (Call("update_plan", ""), "steps: Field required"),
        (Call("update_plan", {"steps": [{"title": "A", "status": "?"}]}), "steps.0.status"),
        (Call("update_plan", {"steps": PLAN_STEPS * 26}), "at most 50"),
        (Call("request_input", {"question": 10**400}), "question: Input should be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_call_returns_an_error_to_the_model_and_the_turn_continues(
    alice, model, call, expected_error
):
    model.queue_steps(call, Completion("Sorry."))
    chat = alice.create_chat()

    execution = chat.run_turn("Work")

    assert execution["status"] == "completed"
    assert expected_error in get_tool_results(model)[0]
    assert chat.get_event(execution["id"], "tool_result")["data"]["ok"] is False


def test_an_oversized_question_is_truncated(alice, model):
    model.queue_steps(Call("request_input", {"question": "q" * 1_500_000, "options": ["x" * 5000]}))
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Hi")
        frame = socket.read_until("input_request")

    assert (len(frame["question"]), len(frame["options"][0])) == (20_000, 1000)


@pytest.mark.parametrize("read_method", ["run_code", "failing_code", "explore_search"])
def test_a_page_is_not_overwritten_after_an_edit_that_the_model_has_not_read(
    alice, call_tool, read_method
):
    page = alice.create("pages", title="Plan", body="Old")
    code = f"print(explore_page('{page.id}'))"
    read_result = {
        "run_code": lambda: call_tool(alice, "run_code", code=code),
        "failing_code": lambda: call_tool(alice, "run_code", code=f"{code}\n1 / 0"),
        "explore_search": lambda: call_tool(alice, "explore_search", query="Plan"),
    }[read_method]()
    alice.add_member("member").update(page, body="Old, and a teammate's line")

    update_result = call_tool(
        alice, "update_page", chat=read_result.chat, page_id=page.id, body="New"
    )

    assert "was changed after you read it" in update_result.text
    assert alice.read(page)["body"] == "Old, and a teammate's line"
    call_tool(alice, "run_code", chat=read_result.chat, code=code)
    call_tool(alice, "update_page", chat=read_result.chat, page_id=page.id, body="New")
    assert alice.read(page)["body"] == "New"
