"""Provider errors, and the messages that users see for them."""

from email.utils import formatdate
from socket import socket

import pytest

from engine.providers.types import Endpoint, Model, ToolsUnsupportedError
from tests.engine.providers.wire import API_KEY, build_delta, build_error, build_finish_chunk
from tests.support.scripted_model import RawResponse, RawStream

PERMANENT_ERRORS = [
    (build_error(401, f"Incorrect API key provided: {API_KEY}"), "refused the API key"),
    (RawResponse(400, [{"error": {"message": "API key not valid."}}]), "refused the API key"),
    (build_error(429, "Check your plan.", code="insufficient_quota"), "out of credit"),
    (build_error(429, "No.", code="credit_balance_exhausted"), "out of credit"),
    (build_error(429, "No.", code="project_spend_limit_exceeded"), "out of credit"),
    (build_error(400, "Your credit balance is too low"), "out of credit"),
    (build_error(402, "Pay."), "out of credit"),
    (build_error(404, "model 'scripted' not found"), "no model “scripted”"),
    (build_error(404, "model: scripted", type="not_found_error"), "no model “scripted”"),
    (build_error(400, "scripted is not a valid model ID"), "no model “scripted”"),
    (build_error(400, "No.", code="content_filter"), "content filter"),
    (
        build_error(403, f"Not in your region, {API_KEY}\x00"),
        "It said: Not in your region, [key]\ufffd",
    ),
    (RawResponse(404, "<html>Nothing here</html>"), "OpenAI-style"),
    (RawResponse(200, "<html>Welcome</html>", {"Content-Type": "text/html"}), "OpenAI-style"),
    (RawResponse(200, {"hello": "world"}), "OpenAI-style"),
    (RawResponse(307, "", {"Location": "/v1/responses"}), "redirects"),
    (RawStream({"error": {"code": 402, "message": "Pay."}}), "out of credit"),
]
TRANSIENT_ERRORS = [
    (build_error(429, "Slow down."), "rate limiting"),
    (build_error(529, "Overloaded"), "overloaded"),
    (build_error(503, "Loading model"), "It said: Loading model"),
    (RawResponse(502, "<html>Bad gateway</html>"), "an error of its own"),
    (RawResponse(500, b"\xff" * 500_000), "an error of its own"),
    (RawResponse(200, {"error": "Upstream broke"}), "It said: Upstream broke"),
    (
        RawStream(build_delta(content="So"), {"error": {"code": 502, "message": "Gone"}}),
        "It said: Gone",
    ),
    (RawStream(build_delta(content="So"), b'[{"error":\n{"code": 503}}]'), "overloaded"),
    (RawStream(build_delta(content="So"), build_finish_chunk("error")), "in the middle"),
    (RawStream(build_delta(content="So"), "[DONE]"), "ended the stream early"),
    (RawStream(b'data: {"choices": [{"del'), "ended the stream early"),
    (RawStream('{"choices": [{"del', build_finish_chunk()), "garbled"),
]


@pytest.mark.parametrize(
    ("step", "expected_text", "is_transient"),
    [(*case, False) for case in PERMANENT_ERRORS] + [(*case, True) for case in TRANSIENT_ERRORS],
)
def test_the_host_and_the_cause_are_reported_after_one_attempt(
    provider, step, expected_text, is_transient
):
    error = provider.expect_error(step)
    assert expected_text in str(error)
    assert provider.build_model().endpoint.host in str(error)
    assert API_KEY not in str(error)
    assert len(str(error)) < 500
    assert (error.is_transient, error.is_overflow) == (is_transient, False)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "step",
    [
        build_error(400, "Your input exceeds the context window of this model."),
        build_error(400, "This model's maximum context length is 8192 tokens."),
        build_error(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        build_error(400, "The input token count (1196265) exceeds the maximum."),
        build_error(400, "Too many.", type="exceed_context_size_error", n_ctx=8192),
        RawResponse(413, ""),
    ],
)
def test_context_overflow_is_detected(provider, step):
    error = provider.expect_error(step)
    assert "too long" in str(error)
    assert (error.is_transient, error.is_overflow) == (False, True)


@pytest.mark.parametrize(
    ("header", "expected_seconds"),
    [("7", 7), ("1.5", 1.5), ("9" * 400, 3600), (formatdate(0), 0), ("nan", None), ("", None)],
    ids=lambda value: str(value)[:8],
)
def test_the_retry_after_header_is_parsed(provider, header, expected_seconds):
    assert (
        provider.expect_error(RawResponse(429, headers={"Retry-After": header})).retry_after
        == expected_seconds
    )


def test_a_rejection_of_tools_is_detected(provider):
    error = provider.expect_error(build_error(400, "library/gemma:2b does not support tools"))
    assert isinstance(error, ToolsUnsupportedError)
    assert "cannot use tools" in str(error)


def test_a_refused_connection_is_reported(provider):
    with socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        error = provider.expect_error(model=Model(Endpoint(f"http://me:password@{host}/v1"), "m"))
    assert (str(error), error.is_transient) == (f"{host} could not be reached.", True)


@pytest.mark.parametrize(
    ("scheme", "expected_text"), [("https://", "securely"), ("ftp://", "not a valid address")]
)
def test_an_invalid_url_scheme_is_reported(provider, scheme, expected_text):
    endpoint = Endpoint(provider.url.replace("http://", scheme))
    error = provider.expect_error(model=Model(endpoint, "m"))
    assert expected_text in str(error)
    assert not error.is_transient


def test_a_missing_or_unsendable_key_is_reported(provider):
    assert "needs an API key" in str(
        provider.expect_error(RawResponse(401), model=provider.build_model(key=""))
    )
    assert "characters" in str(provider.expect_error(model=provider.build_model(key="sk-\n…")))
