"""The process that serves a local model through Ollama, with the API of llama-server.

Ollama itself has no API key, ignores a GGUF's chat template, and truncates on its /v1 routes.
"""

import asyncio
import json
import secrets
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import TemplateError

from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.local_model import state
from onnie.supervisor.local_model.metadata import read_metadata
from onnie.supervisor.local_model.ollama import OllamaError, OllamaServer
from onnie.supervisor.local_model.parser import Json, ReplyParser
from onnie.supervisor.local_model.runtime import BUNDLES
from onnie.supervisor.local_model.template import ChatTemplate

MAX_REQUEST_BYTES = 64 * 1024 * 1024
REQUEST_OPTIONS = {"max_tokens": "num_predict", "temperature": "temperature", "seed": "seed"}


class Gateway:
    def __init__(
        self, ollama: OllamaServer, template: ChatTemplate, model: str, api_key: str
    ) -> None:
        self._ollama, self._template, self._model = ollama, template, model
        self._authorization = f"Bearer {api_key}".encode()

    def build_application(self) -> web.Application:
        app = web.Application(
            middlewares=[self._authenticate_request], client_max_size=MAX_REQUEST_BYTES
        )
        app.router.add_get("/health", self._get_health)
        app.router.add_get("/props", self._get_properties)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_post("/v1/chat/completions", self._complete_chat)
        return app

    @web.middleware
    async def _authenticate_request(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        header = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path != "/health" and not secrets.compare_digest(header, self._authorization):
            return _build_error(401, "Invalid API key.")
        return await handler(request)

    async def _get_health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _get_properties(self, request: web.Request) -> web.Response:
        capabilities = {"supports_tools": self._template.call_marker is not None}
        backend = await self._ollama.describe_backend()
        return web.json_response({"chat_template_caps": capabilities, "backend": backend})

    async def _list_models(self, request: web.Request) -> web.Response:
        model = {
            "id": self._model,
            "object": "model",
            "meta": {"n_ctx": self._ollama.context_tokens},
        }
        return web.json_response({"object": "list", "data": [model]})

    async def _complete_chat(self, request: web.Request) -> web.StreamResponse:
        try:
            body = await request.json()
            messages, tools = body["messages"], body.get("tools") or []
            if any(isinstance(message.get("content"), list) for message in messages):
                return _build_error(400, "Image input is not supported.")
            prompt = self._template.render_prompt(messages, tools)
        except (ValueError, LookupError, TypeError, AttributeError, TemplateError) as error:
            cause = collapse_whitespace(error)
            return _build_error(400, f"Cannot render the chat template: {cause}")
        options = {
            name: body[request_field]
            for request_field, name in REQUEST_OPTIONS.items()
            if request_field in body
        }
        async with aclosing(self._generate_chunks(prompt, tools, options)) as chunks:
            try:
                if not body.get("stream"):
                    return web.json_response(_merge_chunks([chunk async for chunk in chunks]))
                first_chunk = await anext(chunks)  # An early error must set the HTTP status.
            except (OllamaError, aiohttp.ClientError) as error:
                if "exceeds the context length" in str(error):
                    message = (
                        f"The prompt exceeds the context size of {self._ollama.context_tokens}."
                    )
                    return _build_error(400, message)
                return _build_error(500, f"Ollama failed: {collapse_whitespace(error)}")
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            # The client retries a stream that ends without a finish reason.
            with suppress(OllamaError, aiohttp.ClientError, ConnectionError):
                await response.prepare(request)
                await response.write(_encode_event(first_chunk))
                async for chunk in chunks:
                    await response.write(_encode_event(chunk))
                await response.write(b"data: [DONE]\n\n")
            return response

    async def _generate_chunks(
        self, prompt: str, tools: list[Json], options: Json
    ) -> AsyncGenerator[Json]:
        parser = ReplyParser(prompt, self._template.call_marker, tools)
        options = options | {"stop": self._template.stop_sequences}
        event: Json = {}
        async with aclosing(self._ollama.generate_completion(prompt, options)) as events:
            async for event in events:
                for delta in parser.feed_fragment(event["response"]):
                    yield _build_chunk(delta)
        if not event.get("done"):
            raise OllamaError("the stream ended before the reply was complete")
        finish_reason = "stop"
        for delta in parser.flush_buffer():
            finish_reason = "tool_calls" if "tool_calls" in delta else finish_reason
            yield _build_chunk(delta)
        input_tokens, output_tokens = event.get("prompt_eval_count", 0), event.get("eval_count", 0)
        yield _build_chunk({}, "length" if event["done_reason"] == "length" else finish_reason) | {
            "usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens},
            "timings": {
                "prompt_ms": event.get("prompt_eval_duration", 0) / 1e6,
                "predicted_per_second": 1e9 * output_tokens / (event.get("eval_duration") or 1e9),
            },
        }


def _build_chunk(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _merge_chunks(chunks: list[Json]) -> Json:
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    message: Json = {"role": "assistant"}
    for field in ("content", "reasoning_content"):
        message[field] = "".join(delta.get(field, "") for delta in deltas)
    calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    if complete_calls := [call for call in calls if "name" in call["function"]]:
        message["tool_calls"] = complete_calls
    finish_reason = chunks[-1]["choices"][0]["finish_reason"]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return chunks[-1] | {"choices": [choice]}


def _encode_event(chunk: Json) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()


def _build_error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"code": status, "message": message}}, status=status)


async def serve_model(runtime_name: str, weights: Path, model: str) -> None:
    """Return when Ollama exits. The supervisor stops the whole process group."""
    directory = DataDirectory.from_environment()
    endpoint, metadata = state.get_endpoint(directory), read_metadata(weights)
    home_directory = directory.ensure_subdirectory("run") / "ollama"
    ollama = OllamaServer(BUNDLES[runtime_name], home_directory, weights, metadata)
    gateway = Gateway(ollama, ChatTemplate(metadata), model, endpoint.api_key)
    await ollama.start()
    try:
        await ollama.load_model()
        app = gateway.build_application()
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, endpoint.address.host, endpoint.port).start()
        await ollama.process.wait()
    finally:
        await ollama.stop()


def main() -> None:
    runtime_name, weights, model = sys.argv[1:]
    try:
        asyncio.run(serve_model(runtime_name, Path(weights), model))
    except (OllamaError, StackError, aiohttp.ClientError, OSError) as error:
        sys.exit(collapse_whitespace(error))  # The supervisor reads the log's last line.


if __name__ == "__main__":
    main()
