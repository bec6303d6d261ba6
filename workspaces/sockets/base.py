"""The base consumer, which authorises the user on connect and then periodically."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import Callable
from io import BytesIO
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import Http404

from workspaces.auth.authentication import authenticate_request
from workspaces.auth.sessions import SessionStore
from workspaces.db.transactions import LOCK_TIMEOUT_MS, open_user_transaction, retry_in_thread
from workspaces.models import User

T = TypeVar("T")
Frame = dict[str, Any]
logger = logging.getLogger(__name__)

RECHECK_INTERVAL_SECONDS = 20
NO_ACCESS_CLOSE_CODE = 4404
RECONNECT_CLOSE_CODE = 4503  # The client reconnects and fetches the events that it missed.


async def reject_socket(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close"})


def _parse_handshake(scope: Any) -> ASGIRequest | None:
    """Return the handshake request, or None if it is malformed or has an untrusted origin."""
    try:
        request = ASGIRequest({**scope, "method": "GET"}, BytesIO())
        host, _ = request.get_host(), request.GET
        # Browsers send cookies with cross-origin WebSocket handshakes.
        origin = request.headers.get("Origin", f"//{host}")
        is_trusted_origin = (
            urlsplit(origin).netloc == host or origin in settings.CSRF_TRUSTED_ORIGINS
        )
    except SuspiciousOperation, ValueError:
        return None
    return request if is_trusted_origin else None


class AuthenticatedConsumer(AsyncWebsocketConsumer):
    timer_task: asyncio.Task[None] | None = None

    @abstractmethod
    def access_resource(self, user: User) -> Any:
        """Return the socket's resource, or raise Http404 if `user` may not access it."""

    @abstractmethod
    async def open_connection(self, resource: Any) -> None:
        """Join the groups of `resource` and accept the connection."""

    async def wait_for_recheck(self) -> None:
        await asyncio.sleep(RECHECK_INTERVAL_SECONDS)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if (request := _parse_handshake(scope)) is None:
            return await reject_socket(scope, receive, send)
        self.request, self.url_kwargs = request, scope["url_route"]["kwargs"]
        try:
            return await super().__call__(scope, receive, send)
        finally:  # Channels discards the groups only if the client disconnects first.
            if self.timer_task:
                self.timer_task.cancel()
            for group in self.groups:
                await self.channel_layer.group_discard(group, self.channel_name)

    async def dispatch(self, message: Any) -> None:
        # Channels' `dispatch` switches to a thread for every message, to close old connections.
        try:
            if handler := getattr(self, message["type"].replace(".", "_"), None):
                await handler(message)
        except Exception as error:
            if isinstance(error, StopConsumer) or message["type"].startswith("websocket."):
                raise
            logger.exception("Cannot handle a %r message; closing the socket", message["type"])
            await self.close(RECONNECT_CLOSE_CODE)
            raise StopConsumer from None

    async def join_groups(self, *groups: str) -> None:
        self.groups = list(groups)
        for group in groups:
            await self.channel_layer.group_add(group, self.channel_name)

    async def connect(self) -> None:
        try:
            resource = await self.run_as_caller(self.access_resource)
        except Http404:
            return await self.close(NO_ACCESS_CLOSE_CODE)
        await self.open_connection(resource)
        self.timer_task = asyncio.create_task(self._recheck_periodically())
        return None

    async def run_as_caller(self, function: Callable[[User], T]) -> T:
        """Authenticate on every call: a token or a session can end while the socket is open."""

        def run_transaction() -> T:
            request = self.request
            request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
            try:
                if (user := authenticate_request(request)) is None:
                    raise Http404
                with open_user_transaction(user.id, lock_timeout=LOCK_TIMEOUT_MS):
                    return function(user)
            finally:
                connection.close()

        return await retry_in_thread(run_transaction)

    async def recheck(self, message: Frame) -> None:
        try:
            await self.run_as_caller(self.access_resource)
        except Http404:
            await self.close(NO_ACCESS_CLOSE_CODE)
            raise StopConsumer from None

    async def send_frame(self, frame: Frame) -> None:
        await self.send(msgspec.json.encode(frame, enc_hook=str.__str__).decode())

    async def _recheck_periodically(self) -> None:
        while True:
            await self.wait_for_recheck()
            await self.channel_layer.send(self.channel_name, {"type": "recheck"})
