"""How both adapters parse a reply."""

import json

import pytest

from engine.providers import adapter
from engine.providers.types import Reply, Usage
from tests.engine.providers.wire import list_calls
from tests.support.scripted_model import Call, Completion, TruncatedCompletion


def test_text_and_usage_are_parsed(provider_per_api):
    reply = provider_per_api.request_reply(Completion("Hel", "lo", usage=(100, 10, 60)))
    assert reply == Reply("Hello", usage=Usage(100, 10, cached_tokens=60))


def test_calls_follow_text(provider_per_api):
    reply = provider_per_api.request_reply(
        Completion("Looking.", calls=[Call("echo", {"text": "é"}), Call("list")])
    )
    assert reply.text == "Looking."
    assert list_calls(reply) == [("echo", {"text": "é"}), ("list", {})]


def test_text_is_repaired(provider_per_api):
    reply = provider_per_api.request_reply(
        Completion("\ud83d", "", "\ude00 a\x00b \udc00 \ud83d", "x", "\ud83d")
    )
    assert reply.text == "😀 a\ufffdb \ufffd \ufffdx\ufffd"


@pytest.mark.parametrize("usage", [None, (0, 0), (-1, 5), (5, 2**31), ("5", 5), (5, 5, True)])
def test_missing_or_invalid_usage_is_none(provider_per_api, usage):
    assert provider_per_api.request_reply(Completion("Hi", usage=usage)) == Reply("Hi")


def test_cached_tokens_never_exceed_the_input(provider_per_api):
    assert provider_per_api.request_reply(Completion("Hi", usage=(10, 1, 50))).usage == Usage(
        10, 1, 10
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", {}),
        (" null ", {}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        (r'{"\u0000": "\ud800"}', {"\ufffd": "\ufffd"}),
        ('{"a\ud83d\ude00": 1}', {"a😀": 1}),
    ],
)
def test_nonstandard_arguments_are_accepted(provider_per_api, arguments, expected):
    reply = provider_per_api.request_reply(Call("echo", arguments))
    assert list_calls(reply) == [("echo", expected)]
    assert not reply.tool_calls[0].problem


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ('{"a": ', "Expecting value"),
        ("[1]", "another kind of value"),
        ('{"a": NaN}', "NaN or infinite"),
        ('{"a": 1e999}', "NaN or infinite"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested too deeply"),
        ('{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "nested too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_arguments_are_reported_as_an_error(provider_per_api, arguments, expected_text):
    reply = provider_per_api.request_reply(Call("echo", arguments))
    (call,) = reply.tool_calls
    assert call.arguments == "{}"
    assert expected_text in call.problem
    assert arguments[:5] in call.problem
    assert len(call.problem) < 400


def test_tool_names_are_sanitized(provider_per_api):
    reply = provider_per_api.request_reply(
        Completion(calls=[Call("a.b c\x00"), Call(""), Call("x" * 99)])
    )
    assert [call.name for call in reply.tool_calls] == ["a_b_c_", "unnamed", "x" * 64]


def test_a_reply_truncated_by_the_token_limit_has_no_calls(provider_per_api):
    reply = provider_per_api.request_reply(
        Completion("So", calls=[Call("echo")], finish_reason="length")
    )
    assert reply == Reply("So", usage=Usage(100, 10), cut_off=True)


def test_a_filtered_reply_is_a_permanent_failure(provider_per_api):
    error = provider_per_api.expect_error(Completion("So", finish_reason="content_filter"))
    assert "content filter" in str(error)
    assert not error.is_transient


@pytest.mark.parametrize(
    "step",
    [
        TruncatedCompletion(),
        TruncatedCompletion("So"),
        TruncatedCompletion("So", is_abrupt=True),
        TruncatedCompletion(calls=[Call("echo")]),
    ],
)
def test_a_stream_without_an_end_is_a_transient_failure(provider_per_api, step):
    error = provider_per_api.expect_error(step)
    assert "ended the stream early" in str(error)
    assert error.is_transient


@pytest.mark.parametrize(
    "step",
    [
        Completion("x" * 60, "x" * 60),
        Call("echo", {"a": "x" * 100}),
        Completion(calls=[Call("a")] * 4),
    ],
)
def test_a_reply_has_a_size_limit(provider_per_api, monkeypatch, step):
    monkeypatch.setattr(adapter, "MAX_REPLY_CHARACTERS", 100)
    monkeypatch.setattr(adapter, "MAX_CALLS", 3)
    assert "too large" in str(provider_per_api.expect_error(step))
