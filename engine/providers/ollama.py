"""Ollama's context window, which its /v1 routes neither report nor enforce: they truncate."""

import asyncio
import json
import string
from typing import Any

import msgspec

from engine.providers.chat import ChatAdapter
from engine.providers.connections import get_client, read_json_body
from engine.providers.errors import ResponseError, translate_errors
from engine.providers.presets import PRESETS
from engine.providers.types import Endpoint, Model, ProviderError, Request, Usage
from engine.providers.values import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    parse_json_or_none,
)

LOOKUP_TIMEOUT_SECONDS = 10.0
MAX_RESPONSE_BYTES = 1024 * 1024
MIN_CONTEXT_TOKENS = 2048  # Ollama's smallest default.
MIN_USABLE_CONTEXT_TOKENS = 8192  # The system prompt and the tools take about half.
RECOMMENDED_CONTEXT_TOKENS = 16384
CONTEXT_LENGTH_HINT = (
    f"Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH ({RECOMMENDED_CONTEXT_TOKENS} or more), "
    "or raise the model's own num_ctx."
)
_COMPRESSIBLE_BYTES = f"{string.ascii_letters} ".encode()
_HOSTED_URLS = {preset.base_url for preset in PRESETS if preset.needs_key}

_is_ollama: dict[Endpoint, bool] = {}
_loaded_windows: dict[Model, int | None] = {}


def is_ollama_candidate(endpoint: Endpoint) -> bool:
    return _is_ollama.get(endpoint, endpoint.base_url not in _HOSTED_URLS)


def get_loaded_window(model: Model) -> int | None:
    """Return the last result of `fetch_loaded_window`."""
    return _loaded_windows.get(model)


async def fetch_loaded_window(model: Model) -> int | None:
    """Load `model` and return its context window, or None if unknown or not served by Ollama."""
    endpoint = model.endpoint
    if not is_ollama_candidate(endpoint):
        return None
    try:
        if endpoint not in _is_ollama:
            running_models = await _call_api(endpoint, "ps", LOOKUP_TIMEOUT_SECONDS)
            _is_ollama[endpoint] = "models" in running_models
        if not _is_ollama[endpoint]:
            return None
        # Load even if already loaded: another client may have requested a different window.
        await _call_api(endpoint, "generate", 2 * model.idle_timeout_seconds, {"model": model.name})
        running_models = await _call_api(endpoint, "ps", LOOKUP_TIMEOUT_SECONDS)
    except ProviderError:  # The chat request that follows reports the error.
        return get_loaded_window(model)
    names = {model.name.lower(), f"{model.name.lower()}:latest"}
    entries = as_objects(running_models.get("models"))
    entry = next((item for item in entries if as_text(item.get("name")).lower() in names), {})
    _loaded_windows[model] = as_count(entry.get("context_length")) or get_loaded_window(model)
    return _loaded_windows[model]


async def validate_prompt_size(model: Model, request: Request) -> None:
    """Raise an overflow error if Ollama would drop part of `request`.

    If the prompt may be too long, Ollama's native API checks its length. The request that follows
    reuses Ollama's prompt cache.
    """
    if not is_ollama_candidate(model.endpoint):
        return
    body = _build_native_request(model, request)
    text = json.dumps(msgspec.to_builtins(body), ensure_ascii=False, separators=(",", ":"))
    data = text.encode(errors="replace")  # A lone surrogate has no UTF-8 form.
    # A token has at least one byte, and letters take at least two bytes per token on average.
    max_tokens = (len(data) + len(data.translate(None, _COMPRESSIBLE_BYTES))) // 2
    if max_tokens < (get_loaded_window(model) or MIN_CONTEXT_TOKENS):
        return
    context_tokens = await fetch_loaded_window(model)
    if context_tokens and max_tokens >= context_tokens:
        response = await _call_api(model.endpoint, "chat", 2 * model.idle_timeout_seconds, body)
        if "context length" in as_text(response.get("error")):
            raise _build_overflow_error(model, context_tokens)


def validate_reply_size(model: Model, usage: Usage | None) -> None:
    """Raise an overflow error if `usage` exceeds the window: Ollama then truncates the prompt."""
    context_tokens = get_loaded_window(model)
    if context_tokens and usage and usage.input_tokens + usage.output_tokens > context_tokens:
        raise _build_overflow_error(model, context_tokens)


def _build_overflow_error(model: Model, window: int) -> ProviderError:
    message = (
        f"This conversation is too long for the context window of {window:,} tokens with which "
        f"Ollama loaded {model.name}. {CONTEXT_LENGTH_HINT}"
    )
    return ProviderError(message, is_overflow=True)


def _build_native_request(model: Model, request: Request) -> Json:
    body = ChatAdapter(model, frozenset(), lambda text: None).build_body(request)
    return {
        "model": model.name,
        "messages": [_convert_message(message) for message in body["messages"]],
        "tools": body.get("tools"),
        "stream": False,
        "truncate": False,
        "options": {"num_predict": 1},
    }


def _convert_message(message: Json) -> Json:
    converted_message = {"role": message["role"], "content": message["content"] or ""}
    if isinstance(message["content"], list):
        text, *images = message["content"]
        converted_message["content"] = text["text"]
        converted_message["images"] = [
            image["image_url"]["url"].partition(",")[2] for image in images
        ]
    if reasoning := message.get("reasoning"):
        converted_message["thinking"] = reasoning
    if functions := [call["function"] for call in message.get("tool_calls", ())]:
        converted_message["tool_calls"] = [
            {"function": function | {"arguments": parse_json_or_none(function["arguments"])}}
            for function in functions
        ]
    return converted_message


async def _call_api(endpoint: Endpoint, name: str, timeout: float, body: Any = None) -> Json:
    """Return the response's object, or {"error": message}. Raise if the server is unreachable."""
    url = f"{endpoint.base_url.rstrip('/').removesuffix('/v1')}/api/{name}"
    with translate_errors(endpoint):
        client = await get_client(endpoint)
        try:
            async with asyncio.timeout(timeout):
                response = await client.open_stream(url, body and msgspec.json.encode(body))
                return as_object(await read_json_body(response, MAX_RESPONSE_BYTES))
        except ResponseError as error:
            if error.status in (429, 502, 503, 504):  # From a proxy, not from Ollama.
                raise
            return {"error": error.message}
