"""The Responses API, from OpenAI and from llama.cpp."""

from engine.providers.types import Usage
from tests.engine.providers.wire import (
    build_completed_event,
    build_item,
    build_text_delta,
    list_calls,
)
from tests.support.scripted_model import RawResponse, RawStream

REASONING_ITEM = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole"}
CALL_ITEM = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "f",
    "arguments": "{}",
}


def build_message(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def test_the_request_disables_storage_and_strict_tools(responses):
    responses.request_reply()
    body = responses.requests[0]
    assert list(body) == ["model", "stream", "store", "instructions", "tools", "input"]
    assert (body["store"], body["tools"][0]["strict"]) == (False, False)


def test_reasoning_is_replayed_in_order_and_only_to_the_same_model(responses):
    stream = RawStream(
        {
            "type": "response.output_item.added",
            "item": REASONING_ITEM | {"encrypted_content": "wh"},
        },
        build_item(**REASONING_ITEM),
        build_text_delta("Looking."),
        build_item(**build_message("Looking.", id="msg_1", phase="commentary")),
        build_item(**REASONING_ITEM | {"id": "rs_2"}),
        build_item(**CALL_ITEM),
        build_item(**REASONING_ITEM | {"id": "rs_leads_nowhere"}),
        build_completed_event(),
    )
    reply = responses.request_reply(stream)
    sent_items = responses.replay_reply(reply)["input"][1:-1]
    assert [entry["id"] for entry in sent_items] == ["rs_1", "msg_1", "rs_2", "fc_1"]
    assert (sent_items[0], sent_items[1]["phase"]) == (REASONING_ITEM, "commentary")
    sent_items = responses.replay_reply(reply, model=responses.build_model("other"))["input"][1:-1]
    assert [(item["type"], item.get("id")) for item in sent_items] == [
        ("message", None),
        ("function_call", None),
    ]


def test_reasoning_without_content_is_not_replayed(responses):
    reply = responses.request_reply(
        RawStream(
            build_item(type="reasoning", id="rs_1"),
            build_item(**CALL_ITEM),
            build_completed_event(),
        )
    )
    assert not any("id" in entry for entry in responses.replay_reply(reply)["input"])


def test_llama_cpp_sends_no_output_index_item_id_or_done(responses):
    call = {"type": "function_call", "call_id": "fc_x", "name": "f", "arguments": '{"a": 1}'}
    stream = RawStream(
        {"type": "response.output_item.added", "item": call | {"arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc_x", "delta": '{"a": 1}'},
        build_item(**call),
        build_completed_event(output=[call]),
    )
    assert list_calls(responses.request_reply(stream)) == [("f", {"a": 1})]


def test_messages_are_joined_whether_streamed_or_not(responses):
    stream = RawStream(
        build_text_delta("One"),
        build_item(**build_message("One")),
        build_item(**build_message("Two")),
        build_completed_event(),
    )
    assert responses.request_reply(stream).text == "One\n\nTwo"


def test_a_non_streaming_response_is_parsed(responses):
    details = {"cached_tokens": 4, "cache_write_tokens": 3}
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": details}
    body = {
        "object": "response",
        "error": None,
        "output": [build_message("Hi"), CALL_ITEM],
        "usage": usage,
    }
    reply = responses.request_reply(RawResponse(200, body))
    assert (reply.text, list_calls(reply), reply.usage) == ("Hi", [("f", {})], Usage(9, 2, 4, 3))


def test_failure_events_raise_provider_errors(responses):
    error = {"code": "context_length_exceeded", "message": "Too long."}
    assert responses.expect_error(
        RawStream({"type": "response.failed", "response": {"error": error}})
    ).is_overflow
    event = {"type": "error", "code": "server_error", "message": "Sorry."}
    provider_error = responses.expect_error(RawStream(build_text_delta("So"), event))
    assert provider_error.is_transient
    assert "Sorry." in str(provider_error)
