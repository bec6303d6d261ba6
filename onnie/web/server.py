"""Daphne with flow control in both directions.

Stock Daphne reads a whole request body into memory before it starts the application, and buffers
whatever the application sends. Here a large body is read only as the application calls `receive`,
and `send` waits until the client has read the previous message.
"""

# mypy: disable-error-code="import-untyped, no-untyped-call"
import asyncio
from collections import deque
from io import BytesIO
from typing import Any

from daphne.cli import CommandLineInterface
from daphne.http_protocol import WebRequest
from daphne.server import Server
from twisted.web.http import HTTPChannel

MAX_BUFFERED_BODY_BYTES = 64 * 2**10
SEND_TIMEOUT_SECONDS = 300
LINGER_SECONDS = 30


class StreamingRequest(WebRequest):  # type: ignore[misc]
    """A request whose application can start before the body has arrived."""

    is_streaming = is_body_complete = is_closed = is_continue_expected = False

    def __init__(self, *args: Any) -> None:
        # Twisted would parse a form on the event loop, and nothing reads its result.
        super().__init__(*args, parsePOSTFormSubmission=False)
        self._chunks: deque[bytes] = deque()
        self._change_event = asyncio.Event()
        self._has_delivered_body = False

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()

    def start_streaming(self, method: bytes, target: bytes, version: bytes) -> None:
        self.is_streaming = True
        self.transport.pauseProducing()
        super().requestReceived(method, target, version)

    def handleContentChunk(self, data: bytes) -> None:
        if not self.is_streaming:
            super().handleContentChunk(data)
        elif not self.is_closed:
            self._chunks.append(data)
            self.transport.pauseProducing()
            self._change_event.set()

    def requestReceived(self, method: bytes, target: bytes, version: bytes) -> None:
        self.is_body_complete = True
        self._change_event.set()
        if not self.is_streaming:
            super().requestReceived(method, target, version)

    async def receive(self) -> dict[str, Any]:
        """The ASGI `receive` of a streaming request."""
        while not self.is_closed:
            if self.is_continue_expected:
                self.is_continue_expected = False
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.transport.resumeProducing()
            if self._chunks or (self.is_body_complete and not self._has_delivered_body):
                body, self._has_delivered_body = b"".join(self._chunks), self.is_body_complete
                self._chunks.clear()
                return {
                    "type": "http.request",
                    "body": body,
                    "more_body": not self.is_body_complete,
                }
            self._change_event.clear()
            await self._change_event.wait()
        return {"type": "http.disconnect"}

    def handle_reply(self, message: dict[str, Any]) -> None:
        if not (self.is_body_complete or self.is_closed):
            self.channel.persistent = False
            self.setHeader(b"Connection", b"close")
        super().handle_reply(message)

    def finish(self) -> None:
        self._mark_closed()
        super().finish()

    def connectionLost(self, reason: Any) -> None:
        self._mark_closed()
        super().connectionLost(reason)

    def _mark_closed(self) -> None:
        self.is_closed = True
        self._chunks.clear()
        self._change_event.set()


class FlowControlChannel(HTTPChannel):
    """One HTTP/1.1 connection."""

    transport: Any
    requestFactory: Any

    def connectionMade(self) -> None:
        self.requestFactory = StreamingRequest  # Daphne's factory has just set its own class.
        self._streaming_request: Any = None
        self._request_line = b""
        self._is_lingering = False
        self._is_writable = asyncio.Event()
        self._is_writable.set()
        super().connectionMade()

    def dataReceived(self, data: bytes) -> None:
        if not self._is_lingering:
            super().dataReceived(data)

    def lineReceived(self, line: bytes) -> None:
        self._request_line = self._request_line or line
        super().lineReceived(line)

    def allHeadersReceived(self) -> None:
        request_line, self._request_line = self._request_line, b""
        if self.length is not None and self.length <= MAX_BUFFERED_BODY_BYTES:
            super().allHeadersReceived()
            return
        self._streaming_request = request = self.requests[-1]
        # 100 Continue is sent only once the application reads the body.
        request.is_continue_expected = (
            request.getHeader(b"Expect") or b""
        ).lower() == b"100-continue"
        for name in (b"Expect", b"Upgrade"):
            request.requestHeaders.removeHeader(name)
        super().allHeadersReceived()
        request.start_streaming(*request_line.split())

    def loseConnection(self) -> None:
        request = self._streaming_request
        if request and request.finished and not request.is_body_complete and not self._is_lingering:
            # Closing now would reset the connection before a client that is still sending has
            # read the response. The rest of its body is discarded.
            self._is_lingering = True
            self.transport.resumeProducing()
            self.callLater(LINGER_SECONDS, self.transport.abortConnection)
        else:
            super().loseConnection()

    def pauseProducing(self) -> None:
        self._is_writable.clear()
        super().pauseProducing()

    def resumeProducing(self) -> None:
        self._is_writable.set()
        super().resumeProducing()

    def connectionLost(self, reason: Any = None) -> None:
        self._is_writable.set()
        super().connectionLost(reason)

    async def wait_until_writable(self) -> None:
        if self._is_writable.is_set():
            return
        timer = self.callLater(SEND_TIMEOUT_SECONDS, self.transport.abortConnection)
        try:
            await self._is_writable.wait()
        finally:
            if timer.active():
                timer.cancel()


class FlowControlServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, **options: Any) -> None:
        def run_application(scope: dict[str, Any], receive: Any, send: Any) -> Any:
            return application(scope, scope.pop("onnie.receive", receive), send)

        super().__init__(run_application, **options, ready_callable=self._install_channel)

    def _install_channel(self) -> None:
        self.http_factory.protocol = FlowControlChannel

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if not (isinstance(protocol, StreamingRequest) and protocol.is_streaming):
            return super().create_application(protocol, scope)
        super().create_application(protocol, scope | {"onnie.receive": protocol.receive})
        return None  # Without a queue, Daphne does not deliver the body itself.

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        if isinstance(protocol, StreamingRequest) and not protocol.is_closed:
            await protocol.channel.wait_until_writable()
        await super().handle_reply(protocol, message)


class DaphneCommand(CommandLineInterface):  # type: ignore[misc]
    server_class = FlowControlServer
