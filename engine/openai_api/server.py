"""`/v1/models` and `/v1/chat/completions`, as an ASGI application."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from io import BytesIO
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import Http404

from engine.openai_api import turns
from engine.openai_api.answer import ApiError, CompletionBuilder
from workspaces.api.json_parser import read_json
from workspaces.auth.authentication import authenticate_request, get_bearer_secret
from workspaces.core.errors import RateLimitError, format_error
from workspaces.db.transactions import run_in_thread_as_user
from workspaces.models import User


async def serve_openai_api(scope: Any, receive: Any, send: Any) -> None:
    handler = RequestHandler(scope, receive, send)
    try:
        await handler.route_request()
    except ApiError as error:
        await handler.send_error(error)
    except turns.ModelNotFoundError as error:
        await handler.send_error(ApiError(404, "model_not_found", format_error(error)))
    except RateLimitError as error:
        await handler.send_error(ApiError(429, "rate_limit_exceeded", format_error(error)))
    except (ValidationError, msgspec.ValidationError) as error:
        message = format_error(error) if isinstance(error, ValidationError) else str(error)
        await handler.send_error(ApiError(400, "invalid_request", message))
    except Http404:
        await handler.send_error(ApiError(404, "not_found", "Not found."))


class RequestHandler:
    user: User

    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.is_streaming = False

    async def route_request(self) -> None:
        self.user = await asyncio.to_thread(self._authenticate_user)
        match self.scope["method"], self.scope["path"].strip("/").split("/", 2)[1:]:
            case "GET", ["models"]:
                await self._send_json(200, await self._run_as_user(turns.list_models))
            case "GET", ["models", name]:
                await self._send_json(200, await self._run_as_user(turns.get_model, name))
            case "POST", ["chat", "completions"]:
                body = read_json(await self._read_body())
                await self._serve_completion(msgspec.convert(body, turns.CompletionRequest))
            case _:
                raise Http404

    async def send_error(self, error: ApiError) -> None:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        body = {"error": {"message": error.message, "type": kind, "code": error.code}}
        if self.is_streaming:
            await self._send_event(body, is_last=True)
        else:
            await self._send_json(error.status, body)

    async def _serve_completion(self, request: turns.CompletionRequest) -> None:
        chat, execution_id = await self._run_as_user(turns.start_completion, request)
        completion = CompletionBuilder(chat, is_streaming=bool(request.stream))
        id, created_timestamp = f"chatcmpl-{execution_id}", int(time.time())
        common_fields = {"id": id, "created": created_timestamp, "model": request.model}
        chunk = common_fields | {"object": "chat.completion.chunk"}

        async def relay_deltas() -> None:
            async with aclosing(completion.stream_deltas()) as deltas:  # type: ignore[type-var]
                async for delta in deltas:
                    if delta and request.stream:
                        await self._send_delta(chunk, {"content": delta})

        relay_task = asyncio.create_task(relay_deltas())
        disconnect_task = asyncio.create_task(self.receive())
        try:
            await asyncio.wait([relay_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            relay_task.cancel()
            disconnect_task.cancel()
            usage = await self._run_as_user(turns.finish_completion, chat.id, execution_id)
        with suppress(asyncio.CancelledError):
            await relay_task
            if not request.stream:
                message = {"role": "assistant", "content": completion.text}
                choice = {"index": 0, "message": message, "finish_reason": completion.finish_reason}
                body = {"object": "chat.completion", "choices": [choice], "usage": usage}
                return await self._send_json(200, common_fields | body)
            await self._send_delta(chunk, {}, completion.finish_reason)
            if request.stream_options and request.stream_options.include_usage:
                await self._send_event(chunk | {"choices": [], "usage": usage})
            await self._send_event(msgspec.Raw(b"[DONE]"), is_last=True)
        return None

    def _authenticate_user(self) -> User:
        """Accept only a bearer token, so that no other site can call with a user's cookie."""
        try:
            request = ASGIRequest(self.scope, BytesIO())
            user = authenticate_request(request) if get_bearer_secret(request) else None
        finally:
            connection.close()
        if user is None:
            raise ApiError(401, "invalid_api_key", "Send an API token from your account page.")
        return user

    async def _run_as_user[T](self, function: Callable[..., T], *arguments: Any) -> T:
        return await run_in_thread_as_user(self.user.id, lambda: function(self.user, *arguments))

    async def _read_body(self) -> bytes:
        body, has_more, limit = bytearray(), True, settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        declared_bytes = int(dict(self.scope["headers"]).get(b"content-length", 0))
        while max(declared_bytes, len(body)) <= limit:
            if not has_more:
                return bytes(body)
            message = await self.receive()
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
        raise ApiError(413, "too_large", f"A request can be at most {limit // 2**20} MiB.")

    async def _start_response(self, status: int, content_type: bytes) -> None:
        headers = {
            b"content-type": content_type,
            b"cache-control": b"no-store",
            b"x-accel-buffering": b"no",  # For nginx.
            b"x-should-retry": b"false",  # Onnie has retried already, and a tool may have written.
        }
        message = {"type": "http.response.start", "status": status, "headers": [*headers.items()]}
        await self.send(message)

    async def _send_json(self, status: int, body: Any) -> None:
        await self._start_response(status, b"application/json")
        await self.send({"type": "http.response.body", "body": msgspec.json.encode(body)})

    async def _send_delta(
        self, chunk: dict[str, Any], delta: Any, finish_reason: str | None = None
    ) -> None:
        role = {} if self.is_streaming else {"role": "assistant"}
        choice = {"index": 0, "delta": role | delta, "finish_reason": finish_reason}
        await self._send_event(chunk | {"choices": [choice]})

    async def _send_event(self, data: Any, *, is_last: bool = False) -> None:
        if not self.is_streaming:
            self.is_streaming = True
            await self._start_response(200, b"text/event-stream")
        body = b"data: %s\n\n" % msgspec.json.encode(data)
        await self.send({"type": "http.response.body", "body": body, "more_body": not is_last})
