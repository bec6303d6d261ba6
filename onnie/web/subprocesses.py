"""Serves a slow request in a process with its own GIL, memory and connection.

The web process forks a fork server before it has threads or connections. The fork server forks
one process per request, which gets the body and returns the response through temporary files.
"""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache
from typing import IO, Any, NoReturn
from uuid import UUID

import msgspec
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import reverse
from setproctitle import setproctitle

from onnie.web.bodies import HttpError
from workspaces.realtime.event_loop import flush_broadcasts

logger = logging.getLogger(__name__)

MAX_PROCESSES = 4
MAX_PROCESSES_PER_USER = 2
MAX_REQUESTS_PER_USER = 64
ResponseHead = tuple[int, list[tuple[str, str]]]

get_request_handler: Any = cache(get_wsgi_application)


class ProcessLimiter:
    """Admits requests in order of arrival. One user's requests never take every process."""

    def __init__(self) -> None:
        self._processes = asyncio.Semaphore(MAX_PROCESSES)
        self._user_processes: dict[UUID, asyncio.Semaphore] = {}
        self._request_counts: Counter[UUID] = Counter()

    @asynccontextmanager
    async def acquire_slot(self, user_id: UUID) -> AsyncIterator[None]:
        if self._request_counts[user_id] >= MAX_REQUESTS_PER_USER:
            raise HttpError(
                429, f"You can have at most {MAX_REQUESTS_PER_USER} slow requests in progress."
            )
        self._request_counts[user_id] += 1
        user_processes = self._user_processes.setdefault(
            user_id, asyncio.Semaphore(MAX_PROCESSES_PER_USER)
        )
        try:
            async with user_processes, self._processes:
                yield
        finally:
            self._request_counts[user_id] -= 1
            if not self._request_counts[user_id]:
                del self._request_counts[user_id], self._user_processes[user_id]


class ForkServer:
    def __init__(self) -> None:
        self._control_socket: socket.socket | None = None

    def start(self) -> None:
        """Call while the process has one thread and no connection."""
        get_request_handler()
        reverse("home")  # Imports every view once, for all forks.
        gc.freeze()
        self._control_socket, child_end = socket.socketpair()
        if os.fork() == 0:
            self._control_socket.close()
            _run_fork_server(child_end)
        child_end.close()

    async def serve_request(
        self, environ: dict[str, str], body: IO[bytes], output: IO[bytes], niceness: int
    ) -> ResponseHead | None:
        """Write the response body to `output`. Return None if no fork server is running."""
        if self._control_socket is None:
            return None
        body.fileno()  # Moves a spooled file to disk.
        body.flush()
        parent_end, child_end = socket.socketpair()
        with parent_end:
            try:
                with child_end:
                    descriptors = [child_end.fileno(), body.fileno(), output.fileno()]
                    socket.send_fds(self._control_socket, [b"."], descriptors)
            except OSError:
                logger.exception("The fork server has exited; serving a slow request in a thread")
                return None
            reader, writer = await asyncio.open_connection(sock=parent_end)
            with closing(writer):
                try:
                    writer.write(msgspec.msgpack.encode((environ, niceness)))
                    writer.write_eof()
                    return msgspec.msgpack.decode(await reader.read(), type=ResponseHead)
                except OSError, msgspec.DecodeError:
                    logger.error("A request's subprocess exited without a response")
                    raise HttpError(500, "The request's process exited unexpectedly.") from None


def _run_fork_server(control_socket: socket.socket) -> NoReturn:
    os.setpgid(0, 0)
    try:
        setproctitle("onnie fork server")
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
        while descriptors := socket.recv_fds(control_socket, 1, 3)[1]:
            try:
                if os.fork() == 0:
                    control_socket.close()
                    _run_request_process(*descriptors)
            except OSError:
                logger.exception("Cannot fork a process for a request")
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        os.killpg(0, signal.SIGKILL)  # The web process has exited: end every request with it.
        os._exit(1)


def _run_request_process(channel_fd: int, body_fd: int, output_fd: int) -> NoReturn:
    try:
        setproctitle("onnie request")
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for descriptor in (channel_fd, body_fd, output_fd):
            os.set_inheritable(descriptor, False)
        connection.settings_dict["OPTIONS"]["pool"] = {"min_size": 1, "max_size": 2}
        with socket.socket(fileno=channel_fd) as channel, channel.makefile("rb") as reader:
            environ, niceness = msgspec.msgpack.decode(reader.read())
            os.nice(niceness)
            with os.fdopen(body_fd, "rb") as body, os.fdopen(output_fd, "wb") as output:
                body.seek(0)
                response_head = _write_response(environ | {"wsgi.input": body}, output)
            flush_broadcasts()
            connection.close_pool()  # type: ignore[attr-defined]
            channel.sendall(msgspec.msgpack.encode(response_head))
    except Exception:
        logger.exception("Cannot serve a request in a subprocess")
    finally:
        os._exit(0)


def _write_response(environ: dict[str, Any], output: IO[bytes]) -> ResponseHead:
    headers: list[tuple[str, str]] = []
    response = get_request_handler()(environ, lambda _status, items: headers.extend(items))
    with closing(response):
        output.writelines(response)
    return response.status_code, headers


fork_server = ForkServer()
