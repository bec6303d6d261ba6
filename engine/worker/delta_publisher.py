import asyncio
from datetime import datetime
from uuid import UUID

import msgspec
from django.utils import timezone

from engine.executions import events
from engine.executions.chat_writer import get_chat_group
from workspaces.realtime.event_loop import get_layer, start_task

MIN_FRAME_INTERVAL_SECONDS = 0.07
# Under load, deltas are sent in larger batches, to keep the time to first token low.
TOTAL_FRAMES_PER_SECOND = 300
MAX_FRAME_INTERVAL_SECONDS = 0.4

_senders: set[asyncio.Task[None]] = set()


class DeltaPublisher:
    """Broadcasts a streaming reply. The first delta is sent at once; later ones are coalesced.

    Only the background event loop calls `add_delta`.
    """

    def __init__(
        self, chat_id: UUID, execution_id: UUID, since_seq: int, *, is_visible: bool
    ) -> None:
        self._is_visible = is_visible
        self._chunks: list[str] = []
        self._text_length = 0
        self._group_name = get_chat_group(chat_id)
        self._execution_id, self._since_seq = str(execution_id), since_seq
        self._sent_length = 0
        self.first_delta_at: datetime | None = None
        self._sender: asyncio.Task[None] | None = None

    @property
    def text(self) -> str:
        return "".join(self._chunks)

    def add_delta(self, delta: str) -> None:
        self._chunks.append(delta)
        self.first_delta_at = self.first_delta_at or timezone.now()
        self._text_length += len(delta)
        if self._is_visible and (self._sender is None or self._sender.done()):
            self._sender = start_task(self._send_deltas())
            _senders.add(self._sender)
            self._sender.add_done_callback(_senders.discard)

    def resend_text(self) -> None:
        self._sent_length = 0
        self.add_delta("")

    async def _send_deltas(self) -> None:
        while self._sent_length < self._text_length:
            self._chunks = [text := self.text]
            offset, self._sent_length = self._sent_length, self._text_length
            delta = events.TextDelta(self._execution_id, self._since_seq, offset, text[offset:])
            await get_layer().group_send(self._group_name, msgspec.to_builtins(delta))
            interval_seconds = len(_senders) / TOTAL_FRAMES_PER_SECOND
            await asyncio.sleep(
                min(max(MIN_FRAME_INTERVAL_SECONDS, interval_seconds), MAX_FRAME_INTERVAL_SECONDS)
            )
