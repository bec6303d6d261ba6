"""Lists an endpoint's models and checks whether a model supports tool calls."""

import asyncio
from typing import Any

from engine.providers import ollama
from engine.providers.client import stream_reply
from engine.providers.connections import get_client, read_json_body
from engine.providers.errors import build_protocol_error, translate_errors
from engine.providers.types import (
    Endpoint,
    Message,
    Model,
    ModelCheck,
    ModelInfo,
    ProviderError,
    Reply,
    Request,
    ToolSpec,
    ToolsUnsupportedError,
)
from engine.providers.values import Json, as_count, as_object, as_objects, as_text
from workspaces.core.text import sanitize_text

LOOKUP_TIMEOUT_SECONDS = 10.0
CHECK_TIMEOUT_SECONDS = 180.0  # The model may have to be loaded first.
MAX_LOOKUP_BYTES = 16 * 1024 * 1024

# The context window's field name in llama.cpp, vLLM, OpenRouter, Groq, Mistral and Anthropic.
CONTEXT_LENGTH_FIELDS = (
    *("n_ctx", "max_model_len", "context_length", "context_window"),
    *("max_context_length", "max_input_tokens"),
)

PROBE_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
PROBE_TOOL = ToolSpec("get_weather", "Get the current weather in a city.", PROBE_SCHEMA)
PROBE_PROMPT = "You are a helpful assistant. Use a tool when one can answer. Be brief."
PROBE_MESSAGE = Message("user", "What is the weather in Paris?")


async def list_models(endpoint: Endpoint) -> list[ModelInfo]:
    """Return the models of `endpoint`, sorted by name. Raises ProviderError."""
    with translate_errors(endpoint):
        # Anthropic's default page size is 20.
        query = "?limit=1000" if endpoint.host == "api.anthropic.com" else ""
        payload = await _fetch_json(endpoint, f"/models{query}")
        # Together returns a top-level list, and Ollama returns null if it has no models.
        entries = payload.get("data", {}) if isinstance(payload, dict) else payload
        if payload is None or not isinstance(entries, list | None):
            raise build_protocol_error()
    context_tokens_by_model = {
        sanitize_text(as_text(entry.get("id"))): _get_context_window(entry)
        for entry in as_objects(entries)
    }
    return [
        ModelInfo(name, context_tokens_by_model[name])
        for name in sorted(context_tokens_by_model)
        if name
    ]


async def check_model(model: Model) -> ModelCheck:
    """Test a tool call round trip. Raises ProviderError if `model` cannot reply at all."""
    model_check = await _check_tool_calls(model)
    token_limit = await ollama.fetch_loaded_window(model)
    if token_limit and token_limit < ollama.MIN_USABLE_CONTEXT_TOKENS:
        detail = (
            f"{model_check.detail} Its context window of {token_limit:,} tokens "
            "is too small: Onnie refuses "
            f"every turn that does not fit. {ollama.CONTEXT_LENGTH_HINT}"
        )
        return ModelCheck(model_check.calls_tools, detail, is_window_too_small=True)
    return model_check


async def _check_tool_calls(model: Model) -> ModelCheck:
    try:
        reply = await _request_reply(model, Request(PROBE_PROMPT, [PROBE_MESSAGE], [PROBE_TOOL]))
    except ToolsUnsupportedError as refusal:
        await _request_reply(model, Request(PROBE_PROMPT, [PROBE_MESSAGE]))
        return ModelCheck(False, str(refusal))
    if any(call.name == PROBE_TOOL.name and not call.problem for call in reply.tool_calls):
        # Some endpoints return a tool call and then reject a history that contains it.
        call_message = Message("assistant", reply.text, reply.tool_calls, "", reply.provider_state)
        results = [Message("tool", "Sunny", tool_call_id=call.id) for call in reply.tool_calls]
        history = [PROBE_MESSAGE, call_message, *results]
        await _request_reply(model, Request(PROBE_PROMPT, history, [PROBE_TOOL]))
        return ModelCheck(True, "The model answers and calls tools.")
    if reply.tool_calls:
        return ModelCheck(False, "The model answers, but its tool call was malformed.")
    if not reply.text.strip():
        raise ProviderError(f"{model.endpoint.host} sent an empty reply.")
    if await _template_drops_tools(model.endpoint):
        return ModelCheck(False, "The model answers, but its chat template has no tool support.")
    return ModelCheck(False, "The model answers, but did not call the tool that it was offered.")


async def _request_reply(model: Model, request: Request) -> Reply:
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
            return await stream_reply(model, request)
    except TimeoutError:
        message = f"{model.endpoint.host} did not finish a short reply in time."
        raise ProviderError(message, is_transient=True) from None


async def _fetch_json(endpoint: Endpoint, path: str) -> Any:
    client = await get_client(endpoint)
    async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
        return await read_json_body(await client.open_stream(path), MAX_LOOKUP_BYTES)


def _get_context_window(entry: Json) -> int | None:
    fields = entry | as_object(entry.get("meta"))
    return next(filter(None, (as_count(fields.get(name)) for name in CONTEXT_LENGTH_FIELDS)), None)


async def _template_drops_tools(endpoint: Endpoint) -> bool:
    """llama.cpp ignores tools if its chat template lacks support, which only /props reports."""
    root_url = endpoint.base_url.rstrip("/").removesuffix("/v1")
    try:
        with translate_errors(endpoint):
            server_properties = as_object(await _fetch_json(endpoint, f"{root_url}/props"))
    except ProviderError:
        return False
    return as_object(server_properties.get("chat_template_caps")).get("supports_tools") is False
