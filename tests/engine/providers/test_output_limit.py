"""The output limit that keeps a call within its reservation."""

import asyncio

import pytest

from engine.providers.client import stream_reply
from engine.providers.types import ProviderError, Request
from tests.engine.providers.wire import USER_MESSAGE, build_error


def send_limited_request(provider, output_token_limit, *steps):
    provider.queue_steps(*steps)
    asyncio.run(
        stream_reply(
            provider.build_model(),
            Request("", [USER_MESSAGE], max_output_tokens=output_token_limit),
        )
    )
    return [
        {
            parameter_name: value
            for parameter_name, value in body.items()
            if parameter_name.startswith("max_")
        }
        for body in provider.requests
    ]


def test_the_responses_api_receives_the_limit(responses):
    assert send_limited_request(responses, 900) == [{"max_output_tokens": 900}]


def test_the_parameter_is_renamed_on_demand(provider):
    error_response = build_error(
        400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    )

    assert send_limited_request(provider, 900, error_response) == [
        {"max_tokens": 900},
        {"max_completion_tokens": 900},
    ]


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 20000. This model supports at most 8192 completion tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    ],
)
def test_a_limit_above_the_model_maximum_is_lowered_and_cached(provider, message):
    send_limited_request(provider, 20_000, *[build_error(400, message)] * 2)

    sent_token_limits = [body["max_tokens"] for body in send_limited_request(provider, 30_000)]

    assert sent_token_limits == [20_000, 16_384, 8192, 8192]
    with pytest.raises(ProviderError):
        send_limited_request(provider, 4096, build_error(400, message))
