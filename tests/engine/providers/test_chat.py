"""The dialects of Chat Completions."""

import json

import pytest

from engine.providers.types import Reply, Usage
from tests.engine.providers.wire import (
    build_call_delta,
    build_delta,
    build_error,
    build_finish_chunk,
    list_calls,
)
from tests.support.scripted_model import Call, Completion, RawResponse, RawStream

FIRST_ARGUMENTS, SECOND_ARGUMENTS = '{"a": 1}', '{"a": 2}'
THOUGHT_SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}

CALL_DELTAS_BY_DIALECT = {
    "interleaved": [
        build_call_delta("f", '{"a"', index=0, id="x"),
        build_call_delta("f", '{"a"', index=1, id="y"),
        build_call_delta(None, ": 1}", index=0),
        build_call_delta(None, ": 2}", index=1),
    ],
    "no index": [
        build_call_delta("f", FIRST_ARGUMENTS, id="x"),
        build_call_delta("f", '{"a"', id="y"),
        build_call_delta("", ": 2}"),
    ],
    "empty ids": [
        build_call_delta("f", FIRST_ARGUMENTS, id=""),
        build_call_delta("f", SECOND_ARGUMENTS, id=""),
    ],
    "index 0 again": [
        build_call_delta("f", FIRST_ARGUMENTS, index=0, id="x"),
        build_call_delta("f", SECOND_ARGUMENTS, index=0, id="y"),
    ],
    "one id for all": [
        build_call_delta("f", FIRST_ARGUMENTS, index=0, id="x"),
        build_call_delta("f", SECOND_ARGUMENTS, index=1, id="x"),
    ],
    "only indexes": [
        build_call_delta("f", FIRST_ARGUMENTS, index=0),
        build_call_delta("f", index=1),
        build_call_delta("", SECOND_ARGUMENTS, index=1),
    ],
    "name repeated": [
        build_call_delta("f", '{"a"', index=0, id="x"),
        build_call_delta("f", ": 1}", index=0, id="x"),
        build_call_delta("f", SECOND_ARGUMENTS, index=1, id="y"),
    ],
    "objects": [build_call_delta("f", {"a": 1}, id="x"), build_call_delta("f", {"a": 2}, id="y")],
    "stop after each": [
        build_call_delta("f", FIRST_ARGUMENTS, id="x"),
        build_finish_chunk(),
        build_call_delta("f", SECOND_ARGUMENTS, id="y"),
    ],
    "empty fragment": [
        build_call_delta(index=0),
        build_call_delta("f", FIRST_ARGUMENTS, id="x"),
        build_call_delta("f", SECOND_ARGUMENTS, id="y"),
    ],
}


@pytest.mark.parametrize("dialect", CALL_DELTAS_BY_DIALECT)
def test_calls_are_accumulated(provider, dialect):
    reply = provider.request_reply(
        RawStream(*CALL_DELTAS_BY_DIALECT[dialect], build_finish_chunk("stop"))
    )
    assert list_calls(reply) == [("f", {"a": 1}), ("f", {"a": 2})]


def test_the_request_has_no_limit_and_no_temperature(provider):
    provider.request_reply()
    assert list(provider.requests[0]) == ["model", "stream", "stream_options", "tools", "messages"]
    assert provider.requests[0]["stream_options"] == {"include_usage": True}
    assert provider.requests[0]["tools"][0]["function"]["description"] == "Repeat a text."


def test_empty_choices_missing_deltas_and_content_parts_are_parsed(provider):
    thinking_part = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}
    stream = RawStream(
        {"choices": [], "prompt_filter_results": []},
        {"choices": [{"index": 0, "content_filter_results": {}}]},
        build_delta(content=[thinking_part, {"type": "text", "text": "Hi"}]),
        build_delta(content=None, refusal=", no."),
        build_finish_chunk(),
    )
    assert provider.request_reply(stream) == Reply("Hi, no.")


def test_a_non_streaming_response_is_parsed(provider):
    message = {
        "content": "Hi",
        "tool_calls": [{"function": {"name": "f", "arguments": FIRST_ARGUMENTS}}],
    }
    body = {"choices": [{"message": message, "finish_reason": "stop"}]}
    reply = provider.request_reply(RawResponse(200, json.dumps(body, indent=2)))
    assert (reply.text, list_calls(reply)) == ("Hi", [("f", {"a": 1})])


def test_unicode_separators_and_invalid_utf8_are_decoded(provider):
    line = 'data: {"choices":[{"delta":{"content":"a\u2028b\x85c\x0b@"}}]}\r\n\r\n'.encode()
    reply = provider.request_reply(
        RawStream(line.replace(b"@", b"\xff"), "ping", build_finish_chunk())
    )
    assert reply.text == "a\u2028b\x85c\x0b\ufffd"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt_cache_hit_tokens": 64}, Usage(100, 10, 64)),
        (
            {"prompt_tokens_details": {"cached_tokens": 64, "cache_write_tokens": 30}},
            Usage(100, 10, 64, 30),
        ),
        ({"total_tokens": 150}, Usage(100, 50)),
    ],
)
def test_usage_formats_are_parsed(provider, fields, expected):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, **fields}
    assert (
        provider.request_reply(
            RawStream(build_finish_chunk(), {"choices": [], "usage": usage})
        ).usage
        == expected
    )


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("parts", [["Let me ", "think"], [""]])
def test_reasoning_is_replayed_only_to_the_model_that_produced_it(provider, field, parts):
    reply = provider.request_reply(
        RawStream(
            *(build_delta(**{field: part}) for part in parts),
            build_call_delta("f"),
            build_finish_chunk(),
        )
    )
    assert reply.text == ""
    assert provider.replay_reply(reply)["messages"][2][field] == "".join(parts)
    for other_model in (provider.build_model(name="other"), provider.build_model(key="other")):
        assert field not in provider.replay_reply(reply, model=other_model)["messages"][2]


def test_reasoning_details_are_merged(provider):
    def build_detail(kind, **fields):
        return {"type": f"reasoning.{kind}", "index": 0, **fields}

    stream = RawStream(
        build_delta(
            reasoning="Let ", reasoning_details=[build_detail("text", text="Let ", signature="")]
        ),
        build_delta(reasoning="me", reasoning_details=[build_detail("text", text="me")]),
        build_delta(reasoning_details=[build_detail("text", signature="sig")]),
        build_delta(reasoning_details=[build_detail("encrypted", data="abc", id="tool_1")]),
        build_call_delta("f", id="tool_1"),
        build_finish_chunk(),
    )
    message = provider.replay_reply(provider.request_reply(stream))["messages"][2]
    assert message["reasoning_details"] == [
        build_detail("text", text="Let me", signature="sig"),
        build_detail("encrypted", data="abc", id=message["tool_calls"][0]["id"]),
    ]


def test_signatures_are_echoed_and_only_foreign_calls_receive_the_placeholder(provider):
    def list_extra_content(body):
        return [call.get("extra_content") for call in body["messages"][2]["tool_calls"]]

    same_model_reply = provider.request_reply(
        RawStream(
            build_call_delta("f", extra_content=THOUGHT_SIGNATURE),
            build_call_delta("g"),
            build_finish_chunk(),
        )
    )
    foreign_reply = provider.request_reply(
        Completion(calls=[Call("f"), Call("g")]), model=provider.build_model("other")
    )
    error_response = build_error(
        400, "Function call is missing a thought_signature in functionCall parts."
    )
    placeholder = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert list_extra_content(provider.replay_reply(foreign_reply, error_response)) == [
        placeholder,
        None,
    ]
    assert list_extra_content(provider.replay_reply(same_model_reply)) == [THOUGHT_SIGNATURE, None]
    assert list_extra_content(
        provider.replay_reply(same_model_reply, model=provider.build_model("other"))
    ) == [
        None,
        None,
    ]


def test_foreign_history_receives_empty_reasoning_when_required(provider):
    error_response = build_error(
        400, "The `reasoning_content` in the thinking mode must be passed back."
    )
    body = provider.replay_reply(provider.request_reply(Call("f")), error_response)
    assert body["messages"][2]["reasoning_content"] == ""


def test_reasoning_is_omitted_when_rejected(provider):
    reply = provider.request_reply(
        RawStream(build_delta(reasoning="Hmm", content="Hi"), build_finish_chunk())
    )
    body = provider.replay_reply(reply, build_error(400, "property 'reasoning' is unsupported"))
    assert body["messages"][2] == {"role": "assistant", "content": "Hi"}


def test_rejected_stream_options_are_omitted_from_later_requests(provider):
    detail = [{"type": "extra_forbidden", "loc": ["body", "stream_options", "include_usage"]}]
    assert (
        provider.request_reply(
            RawResponse(422, {"object": "error", "message": {"detail": detail}})
        ).text
        == "OK"
    )
    provider.request_reply()
    assert ["stream_options" in body for body in provider.requests] == [True, False, False]


def test_a_workaround_that_fails_is_not_cached(provider):
    provider.expect_error(*[build_error(400, "Bad text: stream_options")] * 2)
    provider.request_reply()
    assert ["stream_options" in body for body in provider.requests] == [True, False, True]


def test_max_tokens_is_sent_when_required(provider):
    provider.request_reply(build_error(400, "max_tokens: Field required"))
    assert [body.get("max_tokens") for body in provider.requests] == [None, 8192]


def test_the_responses_api_is_used_when_required(provider):
    message = "Function tools with reasoning_effort are not supported. Please use /v1/responses."
    assert provider.request_reply(build_error(400, message)).text == "OK"
    assert ["input" in body for body in provider.requests] == [False, True]
