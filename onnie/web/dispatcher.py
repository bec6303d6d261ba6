"""Runs Django's synchronous views. Only a running view occupies a thread.

The event loop receives the body, waits for a retry or a subprocess, and streams the response.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property, partial
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO, Any
from uuid import UUID
from wsgiref.util import FileWrapper

import msgspec
from a2wsgi import WSGIMiddleware
from django.db import close_old_connections

from onnie.web.bodies import ClientDisconnectedError, HttpError, receive_body
from onnie.web.subprocesses import ProcessLimiter, fork_server, get_request_handler
from workspaces.db.slow_requests import (
    MAX_WAITING_THREADS,
    OffloadRequestError,
    RetryRequestError,
    allow_rerun,
)
from workspaces.db.transactions import generate_retry_delays

# The connection pool limits how many threads work at once. Threads start on demand.
THREAD_COUNT = MAX_WAITING_THREADS + 32
RETRY_TIMEOUT_SECONDS = 300
CHUNK_BYTES = 256 * 2**10
# Under load an ordinary request can exceed its time budget, and must not be slowed further.
NICENESS_BY_QUEUE = {"files": 5, "default": 0}

_limiters: defaultdict[str, ProcessLimiter] = defaultdict(ProcessLimiter)
_file_threads = ThreadPoolExecutor(4)


async def serve_views(scope: Any, receive: Any, send: Any) -> None:
    # Daphne cancels an application 10 s after a disconnect, but a thread or subprocess would go on
    # using its files and its slot in the limiter.
    await asyncio.shield(ViewRequest(scope, receive, send).serve_request())


class ViewRequest:
    body: IO[bytes]
    environ: dict[str, str]

    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.can_rerun = True
        self.streaming_response: Any = None

    async def serve_request(self) -> None:
        with SpooledTemporaryFile(CHUNK_BYTES) as self.body, suppress(ClientDisconnectedError):
            try:
                await receive_body(self.scope, self.receive, self.body)
                self.body_bytes = self.body.tell()
                await self._dispatch_request()
            except HttpError as error:
                await self._send_error(error)

    def call_handler(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """Run in a thread. A large or streaming response is left for the event loop to send."""
        self.body.seek(0)
        environ |= {"wsgi.input": self.body, "CONTENT_LENGTH": str(self.body_bytes)}
        self.environ = {name: value for name, value in environ.items() if isinstance(value, str)}
        try:
            with allow_rerun(self.can_rerun):
                response = get_request_handler()(environ, start_response)
        finally:
            close_old_connections()
        if response.streaming:
            self.streaming_response = response
        elif len(response.content) > CHUNK_BYTES:  # Buffer on disk in case the client is slow.
            file = TemporaryFile()  # noqa: SIM115 (the wrapper closes it)
            self.streaming_response = FileWrapper(file, CHUNK_BYTES)
            with closing(response):
                file.write(response.content)
            file.seek(0)
        else:
            return response  # type: ignore[no-any-return]
        return []

    async def _dispatch_request(self) -> None:
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        for delay_seconds in generate_retry_delays():
            try:
                return await self._serve_in_thread()
            except RetryRequestError:
                offload_target = None
            except OffloadRequestError as request:
                offload_target = request.queue, request.user_id
            if offload_target:
                return await self._serve_in_subprocess(*offload_target)
            if time.monotonic() > deadline:
                break
            self._raise_if_disconnected()
            await asyncio.sleep(delay_seconds)
        raise HttpError(
            503, f"The request waited {RETRY_TIMEOUT_SECONDS} s for a lock, and changed nothing."
        )

    async def _serve_in_thread(self) -> None:
        async def send(message: Any) -> None:
            if message["type"] == "http.response.start" or self.streaming_response is None:
                await self.send(message)

        await _threads(self.scope | {"onnie.request": self}, self.receive, send)
        if self.streaming_response is not None:
            with closing(self.streaming_response):
                await self._send_chunks(iter(self.streaming_response))

    async def _serve_in_subprocess(self, queue: str, user_id: UUID) -> None:
        self._raise_if_disconnected()
        with TemporaryFile() as output:
            async with _limiters[queue].acquire_slot(user_id):
                self._raise_if_disconnected()
                response_head = await fork_server.serve_request(
                    self.environ, self.body, output, NICENESS_BY_QUEUE[queue]
                )
                if response_head is None:
                    self.can_rerun = False
                    return await self._serve_in_thread()
            await self._send_head(*response_head)
            output.seek(0)
            return await self._send_chunks(iter(partial(output.read, CHUNK_BYTES), b""))

    async def _send_chunks(self, chunks: Iterator[bytes]) -> None:
        loop, has_more = asyncio.get_running_loop(), True
        while has_more:
            chunk = await loop.run_in_executor(_file_threads, _join_chunks, chunks)
            has_more = len(chunk) >= CHUNK_BYTES
            await self.send({"type": "http.response.body", "body": chunk, "more_body": has_more})
            if has_more:
                self._raise_if_disconnected()

    async def _send_head(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        encoded_headers = [
            (name.encode(), value.strip().encode("latin1")) for name, value in headers
        ]
        await self.send(
            {"type": "http.response.start", "status": status, "headers": encoded_headers}
        )

    async def _send_error(self, error: HttpError) -> None:
        body = msgspec.json.encode({"detail": error.detail})
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        if error.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        elif error.status in (429, 503):
            headers["Retry-After"] = "60"
        await self._send_head(error.status, headers.items())
        await self.send({"type": "http.response.body", "body": body})

    @cached_property
    def _disconnect_watcher(self) -> asyncio.Task[Any]:
        """After the body, the only message is `http.disconnect`, which also ends a response."""
        return asyncio.create_task(self.receive())

    def _raise_if_disconnected(self) -> None:
        if self._disconnect_watcher.done():
            raise ClientDisconnectedError


def _join_chunks(chunks: Iterator[bytes]) -> bytes:
    """Return at least `CHUNK_BYTES`, or fewer at the end of `chunks`."""
    joined_chunks = bytearray()
    for chunk in chunks:
        joined_chunks += chunk
        if len(joined_chunks) >= CHUNK_BYTES:
            break
    return bytes(joined_chunks)


def _call_handler(environ: Any, start_response: Any) -> Any:
    return environ["asgi.scope"]["onnie.request"].call_handler(environ, start_response)


_threads = WSGIMiddleware(_call_handler, workers=THREAD_COUNT)
