"""Receives a request body without a thread, and only after its sender and size are checked."""

import asyncio
from io import BytesIO
from typing import IO, Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.urls import Resolver404, resolve

from workspaces.api.base import ViewSet
from workspaces.auth.authentication import authenticate_request
from workspaces.auth.sessions import SessionStore

MAX_ANONYMOUS_BODY_BYTES = 64 * 2**10


class HttpError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail


class ClientDisconnectedError(Exception):
    pass


async def receive_body(scope: Any, receive: Any, file: IO[bytes]) -> None:
    """Write the body to `file`. Raise `HttpError` as soon as it is known to exceed its limit."""
    declared_bytes = int(dict(scope["headers"]).get(b"content-length", 0))
    max_bytes, limit_message = MAX_ANONYMOUS_BODY_BYTES, ""
    chunk, has_more = b"", True
    while True:
        body_bytes = max(declared_bytes, file.tell() + len(chunk))
        if body_bytes > max_bytes and not limit_message:
            max_bytes, limit_message = await asyncio.to_thread(_get_body_limit, scope)
        if body_bytes > max_bytes:
            raise HttpError(413, limit_message)
        file.write(chunk)
        if not has_more:
            return
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnectedError
        chunk, has_more = message.get("body", b""), message.get("more_body", False)


def _get_body_limit(scope: Any) -> tuple[int, str]:
    """Return the maximum size for this caller and path, and the message that states it."""
    request = ASGIRequest(scope, BytesIO())
    request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    try:
        user = authenticate_request(request)
    finally:
        connection.close()
    if user is None:
        if request.path.startswith("/api/"):
            raise HttpError(401, "Send a valid API token, or log in.")
        kibibytes = MAX_ANONYMOUS_BODY_BYTES // 2**10
        return MAX_ANONYMOUS_BODY_BYTES, f"Log in to send a request of more than {kibibytes} KiB."
    try:
        view_class = getattr(resolve(request.path_info).func, "cls", ViewSet)
    except Resolver404:
        raise HttpError(404, "Not found.") from None
    return (view_class if issubclass(view_class, ViewSet) else ViewSet).get_body_limit(
        request.content_type or ""
    )
