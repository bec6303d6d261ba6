import asyncio
import subprocess
import sys

import pytest

from engine.providers import discovery
from engine.providers.presets import PRESETS, get_default_api
from engine.providers.types import ModelInfo, ProviderError
from tests.engine.providers.wire import build_error
from tests.support.request_validation import get_messages
from tests.support.scripted_model import Call, Completion, Gate, RawResponse

WEATHER_CALL = Call("get_weather", {"city": "Paris"})
NO_TOOLS_ERROR = build_error(400, "gemma does not support tools")


def list_models(provider, models):
    provider.models = models
    return asyncio.run(discovery.list_models(provider.build_model().endpoint))


def check_model(provider, *steps):
    provider.queue_steps(*steps)
    return asyncio.run(discovery.check_model(provider.build_model()))


def test_models_are_listed_with_their_windows(provider):
    models = [
        {"id": "vllm", "max_model_len": 4096},
        {"id": "llama", "meta": {"n_ctx": 8192, "n_ctx_train": 131072}},
        {"id": "router", "context_length": 200_000},
        {"id": "odd", "context_length": "many", "meta": None},
        {"id": 7},
    ]
    assert list_models(provider, models) == [
        ModelInfo("llama", 8192),
        ModelInfo("odd"),
        ModelInfo("router", 200_000),
        ModelInfo("vllm", 4096),
    ]


def test_other_model_list_formats_are_parsed(provider):
    assert list_models(provider, RawResponse(200, [{"id": "bare"}])) == [ModelInfo("bare")]
    assert list_models(provider, RawResponse(200, {"data": None})) == []


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (RawResponse(401), "API key"),
        (RawResponse(200, "<html>"), "OpenAI-style"),
        (RawResponse(200), "OpenAI-style"),
    ],
)
def test_an_unavailable_model_list_raises_a_provider_error(provider, response, expected_text):
    with pytest.raises(ProviderError, match=expected_text):
        list_models(provider, response)


def test_a_model_that_calls_tools_also_receives_the_result(provider_per_api):
    assert check_model(provider_per_api, WEATHER_CALL).calls_tools
    assert "tool_choice" not in provider_per_api.requests[0]
    assert get_messages(provider_per_api.requests[1])[-1]["role"] == "tool"


@pytest.mark.parametrize(
    ("step", "expected_text"),
    [
        (Completion("Sunny, I guess."), "did not call"),
        (Call("get_weather", "{city"), "malformed"),
        (NO_TOOLS_ERROR, "cannot use tools"),
    ],
)
def test_a_model_without_tool_calls_is_reported(provider, step, expected_text):
    check_result = check_model(provider, step)
    assert not check_result.calls_tools
    assert expected_text in check_result.detail


def test_a_llama_cpp_template_that_omits_tools_is_detected(provider):
    provider.props_body = {"chat_template_caps": {"supports_tools": False}}
    assert "chat template" in check_model(provider).detail


@pytest.mark.parametrize(
    "steps",
    [
        [RawResponse(500)],
        [Completion()],
        [WEATHER_CALL, RawResponse(400)],
        [NO_TOOLS_ERROR, RawResponse(500)],
    ],
)
def test_a_failing_model_fails_the_check(provider, steps):
    with pytest.raises(ProviderError):
        check_model(provider, *steps)


def test_a_check_times_out(provider, monkeypatch):
    monkeypatch.setattr(discovery, "CHECK_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(ProviderError, match="in time"):
        check_model(provider, Completion(Gate()))


def test_only_openai_defaults_to_responses():
    assert [
        preset.key for preset in PRESETS if get_default_api(preset.base_url) == "responses"
    ] == ["openai"]
    assert get_default_api("https://EU.api.openai.com:443/v1") == "responses"
    assert get_default_api("https://api.openai.com.example.org/v1") == "chat"
    assert get_default_api("http://[") == "chat"


def test_presets_and_types_do_not_import_the_sdk():
    code = "import sys, engine.providers.presets; sys.exit('openai' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
