"""Well-known endpoints, for the set-up page."""

from msgspec import Struct

from engine.providers.types import Api, Endpoint


class Preset(Struct, frozen=True):
    key: str
    label: str
    base_url: str
    needs_key: bool
    note: str


PRESETS = (
    Preset(
        key="openai",
        label="OpenAI",
        base_url="https://api.openai.com/v1",
        needs_key=True,
        note="Onnie uses the Responses API and asks OpenAI not to store responses.",
    ),
    Preset(
        key="openrouter",
        label="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        needs_key=True,
        note="One key for many providers. Prompts also reach whoever serves the model you pick.",
    ),
    Preset(
        key="anthropic",
        label="Anthropic",
        base_url="https://api.anthropic.com/v1",
        needs_key=True,
        note="Anthropic's OpenAI-compatible API is meant for evaluation and does not cache "
        "prompts, so every step pays the full price for the whole chat.",
    ),
    Preset(
        key="gemini",
        label="Gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        needs_key=True,
        note="Use an API key from Google AI Studio.",
    ),
    Preset(
        key="ollama",
        label="Ollama",
        base_url="http://127.0.0.1:11434/v1",
        needs_key=False,
        note="Ollama's default context window of 4,096 tokens is too small for Onnie. Start it "
        "with OLLAMA_CONTEXT_LENGTH=16384 or more. Onnie reads the window from the server.",
    ),
)


def get_default_api(base_url: str) -> Api:
    """OpenAI's newer models combine tools with reasoning only in the Responses API."""
    host = Endpoint(base_url).host.lower().partition(":")[0]
    return "responses" if f".{host}".endswith(".api.openai.com") else "chat"
