"""Frame senders: text deltas for API clients, rendered Markdown for the chat page."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from uuid import UUID

from engine.executions import events
from engine.executions.citations import CitationResolver
from engine.models import Chat
from workspaces.db.transactions import open_user_transaction
from workspaces.rendering.previews import Preview, render_preview
from workspaces.rendering.references import has_placeholders
from workspaces.sockets.base import Frame

Send = Callable[[Frame], Awaitable[None]]

# Daphne sends no frame over 4 MiB, and many clients accept none over 1 MiB. In JSON, a character
# can take six bytes.
MAX_FRAME_TEXT_LENGTH = 150_000
MAX_FRAME_HTML_LENGTH = 600_000
# A reference whose id is still streaming, followed only by closing tags.
_INCOMPLETE_REFERENCE_PATTERN = re.compile(r"\[[^\[\]<]*\]\(ref:[\w:-]*(?=(?:</\w+>|\s)*\Z)")


def _strip_content(frame: Frame) -> Frame:
    return {field_name: value for field_name, value in frame.items() if field_name != "content"}


class TextFrameSender:
    def __init__(self, send: Send) -> None:
        self.send = send

    async def send_event(self, payload: events.Payload, frame: Frame) -> None:
        is_within_limit = len(frame.get("content", "")) <= MAX_FRAME_TEXT_LENGTH
        await self.send(frame if is_within_limit else _strip_content(frame))

    async def send_text(self, execution_id: str, since_seq: int, offset: int, text: str) -> None:
        frame = {"type": "delta", "execution_id": execution_id}
        for start_index in range(offset, len(text), MAX_FRAME_TEXT_LENGTH) or [offset]:
            chunk = text[start_index : start_index + MAX_FRAME_TEXT_LENGTH]
            await self.send({**frame, "offset": start_index, "text": chunk})


class HtmlFrameSender:
    """Sends each complete Markdown block once, and the incomplete tail whenever it grows.

    The page fetches stored replies separately, so a preview never has to be complete.
    """

    def __init__(self, send: Send, chat: Chat) -> None:
        self.send, self.chat = send, chat
        self._text = ""
        self._renderer: asyncio.Task[None] | None = None
        self._text_changed_event = asyncio.Event()

    async def send_event(self, payload: events.Payload, frame: Frame) -> None:
        if events.is_reply_end(payload):
            self.close()
        await self.send(_strip_content(frame))

    async def send_text(self, execution_id: str, since_seq: int, offset: int, text: str) -> None:
        self._text = text
        self._text_changed_event.set()
        self._renderer = self._renderer or asyncio.create_task(
            self._stream_previews(execution_id, since_seq)
        )

    def close(self) -> None:
        if self._renderer:
            self._renderer.cancel()
            self._renderer = None

    async def _stream_previews(self, execution_id: str, since_seq: int) -> None:
        frame = {"type": "preview", "execution_id": execution_id, "since": since_seq}
        consumed_length, tail_text, is_first = 0, "", True
        citations = CitationResolver(self.chat)
        while await self._text_changed_event.wait():
            self._text_changed_event.clear()
            started_at = time.monotonic()
            text, consumed_length = tail_text + self._text[consumed_length:], len(self._text)
            stable_html, tail_html, tail_text = await asyncio.to_thread(
                self._render_preview, text, citations, UUID(execution_id)
            )
            if len(stable_html) + len(tail_html) > MAX_FRAME_HTML_LENGTH:
                return
            await self.send({**frame, "first": is_first, "settled": stable_html, "rest": tail_html})
            is_first = is_first and not stable_html
            # Throttle by render time, for a very large block that cannot be split.
            await asyncio.sleep(4 * (time.monotonic() - started_at))

    def _render_preview(self, text: str, citations: CitationResolver, turn_id: UUID) -> Preview:
        if citations.find_unloaded_ids(text):
            with open_user_transaction(self.chat.user_id):
                citations.load_passages([text])
        stable_html, tail_html, tail_text = render_preview(citations.resolve_reply(text, turn_id))
        tail_html = _INCOMPLETE_REFERENCE_PATTERN.sub("", tail_html)
        if has_placeholders(stable_html + tail_html):
            with open_user_transaction(self.chat.user_id):
                stable_html, tail_html = map(citations.render_cards, (stable_html, tail_html))
        return Preview(stable_html, tail_html, tail_text)
