"""`/ws/chats/C/?after=SEQ`."""

import asyncio
from typing import Any

from django.core.exceptions import ValidationError
from django.http import Http404

from engine.access import access_chat
from engine.actions.turns import send_message
from engine.api.serializers import SendSerializer
from engine.executions.chat_writer import get_chat_group
from engine.executions.event_stream import EventStream
from engine.models import Chat
from engine.sockets.frame_senders import HtmlFrameSender, TextFrameSender
from workspaces.api.json_parser import read_json
from workspaces.core.errors import format_error
from workspaces.models import User
from workspaces.realtime.event_loop import get_user_group
from workspaces.sockets.base import (
    NO_ACCESS_CLOSE_CODE,
    RECHECK_INTERVAL_SECONDS,
    AuthenticatedConsumer,
    Frame,
)

# If the last broadcast is lost, no later one reveals the gap, so the consumer also polls.
POLL_INTERVAL_SECONDS = 2


class ChatConsumer(AuthenticatedConsumer):
    sender: HtmlFrameSender | TextFrameSender | None = None
    has_recent_broadcast = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            return await super().__call__(scope, receive, send)
        finally:
            if isinstance(self.sender, HtmlFrameSender):
                self.sender.close()

    def access_resource(self, user: User) -> Chat:
        return access_chat(user, self.url_kwargs["chat_id"])

    async def open_connection(self, resource: Chat) -> None:
        chat, after_seq = resource, self.request.GET.get("after", "0")
        if not (after_seq.isdecimal() and len(after_seq) < 100):
            return await self.close(NO_ACCESS_CLOSE_CODE)
        is_html = self.request.GET.get("format") == "html"
        self.sender = (
            HtmlFrameSender(self.send_frame, chat) if is_html else TextFrameSender(self.send_frame)
        )
        self.event_stream = EventStream(
            chat.id, chat.user_id, min(int(after_seq), chat.last_seq), self.sender
        )
        await self.join_groups(get_chat_group(chat.id), get_user_group(chat.user_id))
        await self.accept()
        # For an empty chat, events added since the read are found as a gap, or by the first poll.
        return await self.event_stream.replay_missed_events() if chat.last_seq else None

    async def wait_for_recheck(self) -> None:
        for poll_index in range(RECHECK_INTERVAL_SECONDS // POLL_INTERVAL_SECONDS):
            self.has_recent_broadcast = False
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if not self.has_recent_broadcast and (
                poll_index == 0 or self.event_stream.running_execution_id
            ):
                await self.channel_layer.send(self.channel_name, {"type": "poll"})

    async def poll(self, message: Frame) -> None:
        await self.event_stream.replay_missed_events()

    async def events(self, message: Frame) -> None:
        self.has_recent_broadcast = True
        await self.event_stream.handle_events(message["frames"])

    async def delta(self, message: Frame) -> None:
        self.has_recent_broadcast = True
        await self.event_stream.handle_delta(message)

    async def settings_changed(self, message: Frame) -> None:
        """Other tabs must not keep showing "Off the record" once it is switched off."""
        if isinstance(self.sender, HtmlFrameSender):
            await self.send_frame({"type": "settings_changed", "execution_id": None})

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        client_id = ""
        try:
            data = read_json(text_data or bytes_data or "")
            if isinstance(data, dict) and isinstance(data.get("client_id"), str):
                client_id = data["client_id"][:200]
            fields = SendSerializer.parse_frame(data)
            execution_id = await self.run_as_caller(
                lambda user: send_message(user=user, chat_id=self.url_kwargs["chat_id"], **fields)
            )
            response: Frame = {"type": "accepted", "execution_id": str(execution_id)}
            self.event_stream.running_execution_id = self.event_stream.running_execution_id or str(
                execution_id
            )
        except ValidationError as error:
            response = {"type": "error", "execution_id": None, "detail": format_error(error)[:1000]}
        except Http404:
            return await self.recheck({})
        return await self.send_frame({**response, "client_id": client_id})
