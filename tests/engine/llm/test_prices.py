"""Finding a model's price under the spellings that providers and gateways use."""

from decimal import Decimal

import pytest

from engine.llm.catalog import get_model_price
from engine.llm.slots import Slot, resolve_slot
from engine.providers.types import Endpoint, Model

GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
OPENROUTER_URL = "https://openrouter.ai/api/v1"
GATEWAY_URL = "https://gateway.example.com/v1"


def get_input_price(url, name):
    price = get_model_price(Slot(Model(Endpoint(url), name)))
    return price and (price.input_mtok or 0)


@pytest.mark.parametrize(
    ("url", "name", "expected"),
    [
        (GEMINI_URL, "models/gemini-2.5-flash", "0.3"),
        (GEMINI_URL, "models/gemini-embedding-001", "0.15"),
        (GATEWAY_URL, "models/gemini-2.5-flash", "0.3"),
        (GATEWAY_URL, "gemini/gemini-2.5-flash", "0.3"),
        (GATEWAY_URL, "publishers/google/models/gemini-2.5-flash", "0.3"),
        (GATEWAY_URL, "OpenAI/GPT-4o", "2.5"),
        (GATEWAY_URL, "openai:gpt-4o", "2.5"),
        (GATEWAY_URL, "azure/gpt-4o-mini-2024-07-18", "0.15"),
        (GATEWAY_URL, "openrouter/openai/gpt-4o", "2.5"),
        (GATEWAY_URL, "groq/llama-3.3-70b-versatile", "0.59"),
        (GATEWAY_URL, "anthropic/claude-haiku-4.5", "1"),
        (GATEWAY_URL, "vertex_ai/claude-haiku-4-5@20251001", "1"),
        (GATEWAY_URL, "us.amazon.nova-pro-v1:0", "0.8"),
        (GATEWAY_URL, "text-embedding-3-small", "0.02"),
        (OPENROUTER_URL, "openai/gpt-4o:nitro", "2.5"),
        (OPENROUTER_URL, "meta-llama/llama-3.3-70b-instruct:free", "0"),
    ],
)
def test_the_price_is_resolved(url, name, expected):
    assert get_input_price(url, name) == Decimal(expected)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (GATEWAY_URL, "models/"),
        (GATEWAY_URL, "acme/house-model"),
        (GATEWAY_URL, "qwen3:8b"),
        ("https://api.cerebras.ai/v1", "qwen-3-coder-480b"),  # Listed without prices.
    ],
)
def test_an_unknown_price_is_not_guessed(url, name):
    assert get_input_price(url, name) is None


def test_ollama_is_free_when_the_environment_configures_it(settings):
    settings.OPENAI_BASE_URL = "http://localhost:11434/v1"
    settings.ONNIE_MODELS = {("fast", "standard"): "deepseek-r1"}

    assert get_model_price(resolve_slot("fast", "standard")).output_mtok == 0
