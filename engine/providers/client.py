"""Requests and streams one reply from a model."""

import asyncio
import json
from collections.abc import Callable
from contextlib import aclosing

import httpx2
import msgspec
from msgspec.structs import replace

from engine.providers import ollama
from engine.providers.adapter import Adapter
from engine.providers.chat import ChatAdapter
from engine.providers.connections import get_client
from engine.providers.errors import (
    ResponseError,
    build_incomplete_error,
    build_protocol_error,
    build_size_error,
    translate_errors,
)
from engine.providers.quirks import OUTPUT_LIMIT_PATTERN, Quirk, detect_quirks
from engine.providers.responses import ResponsesAdapter
from engine.providers.sse import EventSplitter
from engine.providers.types import Model, Reply, Request
from engine.providers.values import Json, parse_json_or_none
from workspaces.core.text import sanitize_text

DRAIN_TIMEOUT_SECONDS = 0.25  # A connection is reusable only if its response is fully read.
MIN_OUTPUT_LIMIT_TOKENS = 4096
MAX_EVENT_BYTES = 16 * 1024 * 1024

_known_quirks: dict[Model, frozenset[Quirk]] = {}
_output_limits: dict[Model, int] = {}  # For models that rejected a higher limit.


async def stream_reply(
    model: Model, request: Request, on_text: Callable[[str], None] = lambda text: None
) -> Reply:
    """Stream one reply, or raise ProviderError. Cancelling closes the connection.

    Failures are not retried. If the provider rejects the request's format, the request is resent
    in the format that the provider requires, and that quirk is cached for `model`.
    """
    await ollama.validate_prompt_size(model, request)
    quirks = _known_quirks.get(model, frozenset())
    with translate_errors(model.endpoint, model.name):
        while True:
            if limit := request.max_output_tokens:
                limit = min(limit, _output_limits.get(model, limit))
                request = replace(request, max_output_tokens=limit)
            is_responses_api = model.endpoint.api == "responses" or Quirk.NEEDS_RESPONSES in quirks
            adapter = (ResponsesAdapter if is_responses_api else ChatAdapter)(
                model, quirks, on_text
            )
            try:
                await _send_request(adapter, _encode_body(adapter.build_body(request)))
            except ResponseError as error:
                new_quirks = detect_quirks(error) - quirks
                if adapter.output_size:
                    raise
                if not (new_quirks or _reduce_output_limit(model, limit, error)):
                    raise
                quirks |= new_quirks
            else:
                if quirks:
                    _known_quirks[model] = quirks
                reply = adapter.build_reply()
                break
    ollama.validate_reply_size(model, reply.usage)
    return reply


def _reduce_output_limit(model: Model, limit: int | None, error: ResponseError) -> bool:
    """If `error` rejects `limit`, cache the next lower power of two and return True."""
    if (
        not limit
        or limit <= MIN_OUTPUT_LIMIT_TOKENS
        or not OUTPUT_LIMIT_PATTERN.search(error.body_text)
    ):
        return False
    _output_limits[model] = 2 ** ((limit - 1).bit_length() - 1)
    return True


def _encode_body(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # A lone surrogate.
        text = json.dumps(msgspec.to_builtins(body), ensure_ascii=False, separators=(",", ":"))
        return sanitize_text(text).encode()


async def _send_request(adapter: Adapter, body: bytes) -> None:
    client = await get_client(adapter.model.endpoint)
    first_token_timeout = 2 * adapter.model.idle_timeout_seconds  # Local prefill can take minutes.
    try:
        async with (
            asyncio.timeout(first_token_timeout) as deadline,
            aclosing(await client.open_stream(adapter.path, body)) as response,
        ):
            await _read_stream(response, adapter, deadline)
    except TimeoutError, httpx2.TransportError:
        if not adapter.is_reply_complete:  # After a complete reply, only the usage can be missing.
            raise


async def _read_stream(
    response: httpx2.Response, adapter: Adapter, deadline: asyncio.Timeout
) -> None:
    get_loop_time, idle_timeout = (
        asyncio.get_running_loop().time,
        adapter.model.idle_timeout_seconds,
    )
    splitter = EventSplitter()
    has_events = "event-stream" in response.headers.get("content-type", "")
    previous_size, renew_at = 0, 0.0
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            for data in splitter.feed_chunk(chunk):
                has_events = True
                adapter.read_data(data)
            if adapter.is_stream_done:
                deadline.reschedule(get_loop_time() + DRAIN_TIMEOUT_SECONDS)
                async for _ in chunks:
                    pass
            elif splitter.buffered_bytes > MAX_EVENT_BYTES:
                raise build_size_error()
            elif adapter.output_size > previous_size and get_loop_time() >= renew_at:
                # Throttled: rescheduling for every token would cost more than parsing it.
                renew_at = get_loop_time() + idle_timeout / 100
                deadline.reschedule(get_loop_time() + idle_timeout)
            previous_size = adapter.output_size
    for data in splitter.close():
        if parse_json_or_none(data) is not None:  # The stream may have ended in mid-event.
            adapter.read_data(data)
    if not adapter.is_reply_complete:
        raise build_incomplete_error() if has_events else build_protocol_error()
