"""The process's one background asyncio loop, and the broadcasts that it sends."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any
from uuid import UUID

import uvloop
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction
from redis import Redis

Message = dict[str, Any]

valkey = Redis.from_url(settings.REDIS_URL)
task_sender = ThreadPoolExecutor(1)  # Publishes Celery tasks, in order.
_executor = ThreadPoolExecutor(64)
_start_lock = threading.Lock()


@cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="realtime", daemon=True).start()
    return loop


def get_background_loop() -> asyncio.AbstractEventLoop:
    """Return the loop, which is created lazily so that it starts after any fork."""
    with _start_lock:
        return _start_loop()


def submit_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, get_background_loop())


def start_task[T](coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Like `asyncio.create_task`, but run `coroutine` at once, up to its first wait."""
    return asyncio.Task(coroutine, loop=asyncio.get_running_loop(), eager_start=True)


async def run_in_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    """Use a separate pool: the loop's small default executor also resolves host names."""
    return await asyncio.get_running_loop().run_in_executor(_executor, function, *arguments)


def get_layer() -> Any:
    with _start_lock:  # Channels creates the layer on first use, which is not thread-safe.
        return get_channel_layer()


@asynccontextmanager
async def subscribe_to_group(group: str) -> AsyncIterator[Callable[[], Awaitable[Message]]]:
    """For code outside a consumer. Yield a function that receives the next message of `group`."""
    layer = get_layer()
    channel = await layer.new_channel()
    try:
        await layer.group_add(group, channel)
        yield partial(layer.receive, channel)
    finally:
        await layer.group_discard(group, channel)


def broadcast_message(group: str, message: Message) -> None:
    """Publish `message` to `group`. Thread-safe and non-blocking."""
    get_background_loop().call_soon_threadsafe(start_task, get_layer().group_send(group, message))


def flush_broadcasts() -> None:
    """Wait until every broadcast and task is sent or has failed, before the process exits."""
    task_sender.submit(lambda: None).result()
    submit_coroutine(get_layer().wait_until_published()).result()


def broadcast_on_commit(group: str, message: Message) -> None:
    transaction.on_commit(lambda: broadcast_message(group, message))


def get_user_group(user_id: UUID) -> str:
    return f"user.{user_id}"


def get_workspace_group(workspace_id: UUID) -> str:
    return f"workspace.{workspace_id}"


def recheck_sockets(user_id: UUID) -> None:
    """Make the open sockets of `user_id` repeat their authorisation check after the commit."""
    broadcast_on_commit(get_user_group(user_id), {"type": "recheck"})
