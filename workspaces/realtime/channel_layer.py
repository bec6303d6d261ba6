"""The Channels layer. Delivery is at most once, so durable state belongs in Postgres."""

import asyncio
import logging
from contextlib import suppress
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import msgspec
from channels.layers import BaseChannelLayer
from redis import RedisError
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from workspaces.realtime.event_loop import (
    Message,
    get_background_loop,
    start_task,
    submit_coroutine,
)

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
SUBSCRIBE_TIMEOUT_SECONDS = 0.5
RECONNECT_DELAY_SECONDS = 0.25


class ValkeyChannelLayer(BaseChannelLayer):
    """A group is a Valkey pub/sub channel. No method raises when Valkey is unavailable.

    A process's channels must share one event loop, and other processes reach them only through
    groups. A channel exists while it is in a group or `receive` waits on it.
    """

    extensions = ["groups"]

    def __init__(self, url: str) -> None:
        super().__init__()
        # With a `socket_timeout`, redis-py would create a task for each write.
        pool: Any = ConnectionPool.from_url(url, socket_timeout=None, protocol=2)
        self._create_connection = pool.make_connection
        self._publisher = self._create_connection()
        self._pending_messages: list[tuple[str, str, bytes]] = []
        self._publish_task: asyncio.Task[None] | None = None
        self._queues = WeakValueDictionary[str, asyncio.Queue[Message]]()
        self._groups: dict[str, set[asyncio.Queue[Message]]] = {}
        self._subscriber: AbstractConnection | None = None
        self._read_task: asyncio.Task[None] | None = None
        self._connect_attempt_event = asyncio.Event()

    async def new_channel(self) -> str:
        return f"local!{uuid4().hex}"

    async def send(self, channel: str, message: Message) -> None:
        self._get_queue(channel).put_nowait(message)

    async def receive(self, channel: str) -> Message:
        return await self._get_queue(channel).get()

    async def group_add(self, group: str, channel: str) -> None:
        self._groups.setdefault(group, set()).add(self._get_queue(channel))
        self._read_task = self._read_task or asyncio.create_task(self._read_messages())
        await self._send_command("SUBSCRIBE", group)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connect_attempt_event.wait(), SUBSCRIBE_TIMEOUT_SECONDS)

    async def group_discard(self, group: str, channel: str) -> None:
        self._groups.get(group, set()).discard(self._get_queue(channel))
        if self._groups.get(group) == set():
            del self._groups[group]
            await self._send_command("UNSUBSCRIBE", group)

    async def group_send(self, group: str, message: Message) -> None:
        """Queue `message` and return. The background loop publishes the queue in order."""
        if asyncio.get_running_loop() is not get_background_loop():
            return await asyncio.wrap_future(submit_coroutine(self.group_send(group, message)))
        self._pending_messages.append(
            ("PUBLISH", group, msgspec.json.encode(message, enc_hook=str.__str__))
        )
        if self._publish_task is None or self._publish_task.done():
            self._publish_task = start_task(self._publish_pending_messages())
        return None

    async def wait_until_published(self) -> None:
        if self._publish_task:
            await self._publish_task

    def _get_queue(self, channel: str) -> asyncio.Queue[Message]:
        return self._queues.get(channel) or self._queues.setdefault(channel, asyncio.Queue())

    async def _publish_pending_messages(self) -> None:
        """Messages queued during one round trip are sent together in the next."""
        while self._pending_messages:
            batch, self._pending_messages = self._pending_messages, []
            is_possibly_stale = self._publisher.is_connected
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    await self._publisher.send_packed_command(self._publisher.pack_commands(batch))
                    for _ in batch:
                        await self._publisher.read_response()
            except RedisError, OSError:
                logger.debug("Cannot publish a batch of messages to Valkey", exc_info=True)
                await self._publisher.disconnect(nowait=True)
                if is_possibly_stale:  # A closed connection is only detected on use, so retry once.
                    self._pending_messages[:0] = batch

    async def _send_command(self, command: str, *groups: str) -> None:
        """Do not await the reply. After a failure, `_read_messages` reconnects and resubscribes."""
        if groups and self._subscriber and self._subscriber.is_connected:
            with suppress(RedisError, OSError):
                async with asyncio.timeout(SUBSCRIBE_TIMEOUT_SECONDS):
                    await self._subscriber.send_command(command, *groups)

    async def _read_messages(self) -> None:
        while True:
            connection = self._create_connection()
            with suppress(RedisError, OSError, msgspec.DecodeError):
                await asyncio.wait_for(connection.connect(), TIMEOUT_SECONDS)
                self._subscriber = connection
                await self._send_command("SUBSCRIBE", *self._groups)
                self._connect_attempt_event.set()
                while True:
                    kind, group, data = await connection.read_response()
                    for queue in self._groups.get(group.decode(), ()) if kind == b"message" else ():
                        queue.put_nowait(msgspec.json.decode(data))
            self._connect_attempt_event.set()
            await connection.disconnect(nowait=True)
            await asyncio.sleep(RECONNECT_DELAY_SECONDS)
