"""HTTP for the adapters: one pooled SDK client for each event loop and endpoint."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, cast

import aiohttp
import httpx2
import openai

from engine.providers.errors import CallError, ResponseError
from engine.providers.types import Endpoint
from engine.providers.values import parse_json_or_none

CONNECT_TIMEOUT_SECONDS = 15.0
KEEPALIVE_SECONDS = 30.0
MAX_ERROR_BYTES = 64 * 1024
HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",  # A compressing proxy would hold tokens back.
    "Content-Type": "application/json",
    "User-Agent": "Onnie",
}


class HttpClient(openai.DefaultAioHttpClient):
    def __init__(self, endpoint: Endpoint) -> None:
        api_key = endpoint.api_key.strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise CallError("cannot be sent this API key, which contains invalid characters")
        self.request_headers = HEADERS | ({"Authorization": f"Bearer {api_key}"} if api_key else {})
        if endpoint.host == "api.anthropic.com":  # Its model list takes no bearer token.
            self.request_headers |= {"x-api-key": api_key, "anthropic-version": "2023-06-01"}
        url = httpx2.URL(endpoint.base_url)
        super().__init__(
            auth=(url.username, url.password) if url.userinfo else None,
            # To aiohttp, 0 is no limit and None is 100.
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=KEEPALIVE_SECONDS),
            follow_redirects=False,  # Prompts go only to the host that members are shown.
            event_hooks={"response": [raise_for_status]},
        )

    def build_request(self, method: str, url: Any, content: Any = None, **_: Any) -> httpx2.Request:
        """Drop the SDK's headers, which take an organisation and project from the environment."""
        extensions = {"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}}
        headers = self.request_headers
        return httpx2.Request(method, url, headers=headers, content=content, extensions=extensions)


class Client(openai.AsyncOpenAI):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(
            http_client=HttpClient(endpoint),
            base_url=httpx2.URL(endpoint.base_url).copy_with(userinfo=b""),
            api_key="unused",  # Stops the SDK from reading the key from the environment.
            max_retries=0,
        )
        self._has_responded = False

    async def open_stream(self, path: str, body: bytes | None = None) -> httpx2.Response:
        """GET, or POST `body`. The caller reads and closes the response."""
        is_possibly_pooled = self._has_responded
        try:
            return await self._open_stream_once(path, body)
        except openai.APIConnectionError as error:
            if not (is_possibly_pooled and is_disconnect_error(error)):
                raise
        # Retry once: the server may have been closing the pooled connection. llama.cpp advertises
        # keep-alive but disconnects after each stream, without reading the next request.
        return await self._open_stream_once(path, body)

    async def _open_stream_once(self, path: str, body: bytes | None) -> httpx2.Response:
        send_request: Any = self.get if body is None else partial(self.post, content=body)
        response = await send_request(path, cast_to=httpx2.Response, stream=True)
        self._has_responded = True
        return cast(httpx2.Response, response)


def is_disconnect_error(error: BaseException | None) -> bool:
    if error is None or isinstance(error, aiohttp.ClientConnectorError):
        return False
    disconnect_errors = (
        aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | ConnectionResetError
    )
    return isinstance(error, disconnect_errors) or is_disconnect_error(error.__cause__)


async def read_limited_body(response: httpx2.Response, limit: int) -> bytes:
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) >= limit:
                break
    return bytes(body[:limit])


async def read_json_body(response: httpx2.Response, limit: int) -> Any:
    """Return the JSON value in the first `limit` bytes, or None if there is none."""
    return parse_json_or_none(await read_limited_body(response, limit))


async def raise_for_status(response: httpx2.Response) -> None:
    """Raise `ResponseError` before the SDK reads the error body, which it does without a limit."""
    if not response.is_success:
        body = b""
        with suppress(httpx2.HTTPError):
            body = await read_limited_body(response, MAX_ERROR_BYTES)
        raise ResponseError.from_response(response, body)


Clients = dict[Endpoint, Client]
_pools: dict[asyncio.AbstractEventLoop, tuple[Clients, AsyncGenerator[Clients]]] = {}


async def _manage_clients() -> AsyncGenerator[Clients]:
    """Own a loop's clients. `asyncio.run` closes async generators before it closes the loop."""
    clients: Clients = {}
    try:
        yield clients
    finally:
        del _pools[asyncio.get_running_loop()]
        for client in clients.values():
            await client.close()


async def get_client(endpoint: Endpoint) -> Client:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        generator = _manage_clients()
        _pools[loop] = await anext(generator), generator
    clients, _ = _pools[loop]
    if endpoint not in clients:
        clients[endpoint] = Client(endpoint)
    return clients[endpoint]


async def close_clients() -> None:
    """Close the running loop's connections. `asyncio.run` does this automatically."""
    if pool := _pools.get(asyncio.get_running_loop()):
        await pool[1].aclose()
