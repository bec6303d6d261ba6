"""The Images API."""

import asyncio
from base64 import b64decode
from contextlib import aclosing

import msgspec

from engine.providers.adapter import normalize_usage
from engine.providers.connections import get_client, read_json_body
from engine.providers.errors import CallError, translate_errors
from engine.providers.types import Model, Usage
from engine.providers.values import as_object, as_objects, as_text

TIMEOUT_SECONDS = 300
MAX_BYTES = 60 * 2**20


async def request_image(model: Model, prompt: str) -> tuple[bytes | str, Usage | None]:
    """Return the image (bytes or URL) and usage. GPT image models reject `response_format`."""
    body = msgspec.json.encode({"model": model.name, "prompt": prompt, "n": 1})
    with translate_errors(model.endpoint, model.name):
        client = await get_client(model.endpoint)
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            aclosing(await client.open_stream("/images/generations", body)) as response,
        ):
            payload = as_object(await read_json_body(response, MAX_BYTES))
        entry = next(iter(as_objects(payload.get("data"))), {})
        image = b64decode(as_text(entry.get("b64_json"))) or as_text(entry.get("url"))
        if not image:
            raise CallError("sent no image")
    usage = as_object(payload.get("usage"))
    return image, normalize_usage(usage.get("input_tokens"), usage.get("output_tokens"), 0, 0)
