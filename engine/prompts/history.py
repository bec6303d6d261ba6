"""The conversation history, as it is sent to the model."""

import dataclasses
import json
from base64 import b64encode
from collections.abc import Iterable
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from engine.executions.untrusted import (
    DATA_LABEL,
    TASK_TEXT_LABEL,
    Span,
    escape_json,
    escape_tags,
    render_spans,
    unescape_tags,
    wrap_untrusted_text,
)
from engine.llm.tokens import estimate_tokens
from engine.models import ChatFile, Execution, Message
from engine.models.chats import decode_calls
from engine.providers import types
from engine.toolkit.wrapped_calls import rewrap_call
from workspaces.core.text import truncate_bytes
from workspaces.db.transactions import execute_prepared

ROLE_TOKENS = 8
IMAGE_TOKENS = 1200
SUMMARY_TEMPLATE = (
    "<context>The start of this chat is left out. search_chat finds its messages. "
    "A summary:\n{}</context>\n\n"
)
REPAIR_MESSAGE = types.Message(
    "user",
    "<context>Your reply has a tool call written as text, so nothing ran, and the reply was "
    "discarded. Make that call now as a real tool call. If it was only an example, send your "
    "reply again.</context>",
)


@dataclasses.dataclass
class HistoryRow:
    """Caches its rendering, so a change must replace the row."""

    position: int
    role: Any
    content: str
    encoded_calls: str
    tool_call_id: str
    provider_state: str
    created_at: datetime
    note: str
    injected_ids: list[UUID]
    max_sent_bytes: int | None
    files: list[dict[str, Any]] | None
    time_zone: str
    untrusted_spans: list[Span] | None

    @property
    def local_date(self) -> date:
        return self.created_at.astimezone(ZoneInfo(self.time_zone)).date()

    @property
    def starts_turn(self) -> bool:
        return self.role == "user" and not self.tool_call_id

    @property
    def is_rejected(self) -> bool:
        """Whether this is a reply with a tool call as text. `note` holds that text."""
        return self.role == "assistant" and bool(self.note)

    def render_content(self, max_bytes: int | None = None) -> str:
        """Return the first `max_bytes` of `content`, escaped and with untrusted spans marked."""
        text = self.content if max_bytes is None else truncate_bytes(self.content, max_bytes)
        if self.role == "assistant":  # The model may have written the escapes itself.
            return escape_tags(unescape_tags(text))
        return render_spans(
            text, self.untrusted_spans or (), TASK_TEXT_LABEL if self.role == "user" else DATA_LABEL
        )

    @cached_property
    def prompt_content(self) -> str:
        if self.max_sent_bytes is None or self.encoded_calls:
            return self.render_content()
        truncation_note = f"(Cut for room. search_chat(message={self.position}) reads all of it.)"
        return f"{self.render_content(self.max_sent_bytes)}\n{truncation_note}"

    @cached_property
    def calls(self) -> list[types.ToolCall]:
        stored_calls, max_bytes = decode_calls(self.encoded_calls), self.max_sent_bytes
        calls = []
        for call in stored_calls:
            arguments = escape_json(call.arguments)
            if max_bytes and len(arguments) > max_bytes:
                arguments = json.dumps({"cut_for_room": truncate_bytes(arguments, max_bytes)})
            calls.append(rewrap_call(replace(call, arguments=arguments)))
        return calls

    @property
    def prompt_calls(self) -> str:
        return (
            self.encoded_calls
            if self.max_sent_bytes is None
            else "".join(call.arguments for call in self.calls)
        )

    @property
    def tokens(self) -> int:
        text_tokens = (
            estimate_tokens(self.prompt_content, self.prompt_calls, self.note) + ROLE_TOKENS
        )
        if self.is_rejected:
            text_tokens += estimate_tokens(REPAIR_MESSAGE.content) + ROLE_TOKENS
        return text_tokens + sum(
            IMAGE_TOKENS if file["is_image"] else 40 for file in self.files or ()
        )

    @property
    def attachments(self) -> str:
        return "\n".join(
            f"Attached: {json.dumps(escape_tags(file['name']), ensure_ascii=False)}"
            + ("" if file["is_image"] else f". Read it with explore_file, file_id {file['id']}.")
            for file in self.files or ()
        )


_FIELD_NAMES = [field.name for field in dataclasses.fields(HistoryRow)]
# psycopg decodes json, whereas Django leaves jsonb to its fields.
_SELECT_SQL = """
    SELECT position, role, content, encoded_calls, tool_call_id, provider_state, created_at, note,
    injected_ids, max_sent_bytes, files::json, time_zone, untrusted_spans::json
    FROM engine_messages WHERE {} ORDER BY position
"""
_CHAT_SQL = _SELECT_SQL.format(
    "chat_id = %s AND NOT is_omitted AND NOT in_consultation AND position IS NOT NULL"
)
_CONSULTATION_SQL = _SELECT_SQL.format("execution_id = %s")


class History:
    def __init__(self, execution: Execution) -> None:
        """Load the history of the chat of `execution`, or its own if it is a consultation."""
        if is_consultation := execution.parent_execution_id is not None:
            rows = execute_prepared(_CONSULTATION_SQL, execution.id)
        else:
            rows = execute_prepared(_CHAT_SQL, execution.chat_id)
        self.rows = [HistoryRow(*row) for row in rows]
        self.summary = "" if is_consultation else execution.chat.summary
        self._injected_texts: dict[UUID, str] = {}
        self._row_tokens = sum(row.tokens for row in self.rows)
        file_ids = [file["id"] for row in self.rows for file in row.files or () if file["is_image"]]
        previews = (
            ChatFile.objects.filter(pk__in=file_ids).values_list("id", "preview")
            if file_ids
            else ()
        )
        self._images = {
            str(id): f"data:image/jpeg;base64,{b64encode(jpeg_bytes).decode()}"
            for id, jpeg_bytes in previews
        }

    @property
    def tokens(self) -> int:
        summary = estimate_tokens(self._render_summary()) if self.summary else 0
        return self._row_tokens + summary + self._count_injected_tokens(self.rows)

    def count_tokens(self, rows: list[HistoryRow]) -> int:
        return sum(row.tokens for row in rows) + self._count_injected_tokens(rows)

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.rows.append(HistoryRow(*(getattr(message, name) for name in _FIELD_NAMES)))
            self._row_tokens += self.rows[-1].tokens

    def split_turns(self) -> list[list[HistoryRow]]:
        start_indexes = [index for index, row in enumerate(self.rows) if row.starts_turn]
        return [
            self.rows[start_index:end_index]
            for start_index, end_index in pairwise([*start_indexes, len(self.rows)])
        ]

    def get_current_turn(self) -> list[HistoryRow]:
        start_index = next(
            index for index in reversed(range(len(self.rows))) if self.rows[index].starts_turn
        )
        return self.rows[start_index:]

    @property
    def first_row(self) -> HistoryRow:
        return self.rows[0]

    @property
    def current_user_message(self) -> HistoryRow:
        return self.get_current_turn()[0]

    @property
    def is_unanswered(self) -> bool:
        return self.rows[-1].starts_turn

    @property
    def is_compacted(self) -> bool:
        return bool(self.summary) or any(row.max_sent_bytes is not None for row in self.rows)

    @property
    def previous_turn_at(self) -> datetime | None:
        start_times = (row.created_at for row in reversed(self.rows) if row.starts_turn)
        next(start_times)
        return next(start_times, None)

    @property
    def injected_ids(self) -> list[UUID]:
        return [id for row in self.rows for id in row.injected_ids]

    def annotate_user_message(self, note: str, injected_ids: list[UUID]) -> None:
        self._update_row(-1, note=note, injected_ids=self.rows[-1].injected_ids + injected_ids)

    def set_injected_texts(self, texts: dict[UUID, str]) -> None:
        """Set the current text of skills and corrections. An id not in `texts` was deleted."""
        self._injected_texts = texts

    def get_pending_calls(self) -> list[types.ToolCall]:
        rows = self.get_current_turn()
        answered_ids = {row.tool_call_id for row in rows}
        calls = (call for row in rows for call in decode_calls(row.encoded_calls))
        return [call for call in calls if call.id not in answered_ids]

    def truncate_row(self, index: int, max_bytes: int) -> None:
        self._update_row(index, max_sent_bytes=max_bytes)

    def replace_with_summary(self, position: int, summary: str) -> None:
        self.rows = [row for row in self.rows if row.position > position]
        self.summary, self._row_tokens = summary, sum(row.tokens for row in self.rows)

    def build_messages(self) -> list[types.Message]:
        messages: list[types.Message] = []
        last_day: tuple[date, str] | None = None
        for row in self.rows:
            if row.is_rejected:
                reply = types.Message("assistant", row.note, provider_state=row.provider_state)
                messages += [reply, REPAIR_MESSAGE]
                continue
            content = row.prompt_content
            if self.summary and not messages:
                content = self._render_summary() + content
            notes = [
                row.note,
                row.attachments,
                *(self._injected_texts.get(id, "") for id in row.injected_ids),
            ]
            # The date goes on a message: in the system prompt it would invalidate the prompt cache.
            if (
                row.role == "user"
                and (date_and_zone := (row.local_date, row.time_zone)) != last_day
            ):
                notes.insert(0, f"Today is {row.local_date:%A, %Y-%m-%d} ({row.time_zone}).")
                last_day = date_and_zone
            if any(notes):
                content += "\n\n<context>{}</context>".format("\n\n".join(filter(None, notes)))
            role: Any = "tool" if row.tool_call_id else row.role
            images = [
                self._images[file["id"]] for file in row.files or () if file["id"] in self._images
            ]
            messages.append(
                types.Message(
                    role, content, row.calls, row.tool_call_id, row.provider_state, images
                )
            )
        return messages

    def _render_summary(self) -> str:
        return SUMMARY_TEMPLATE.format(wrap_untrusted_text(self.summary))

    def _update_row(self, index: int, **changes: Any) -> None:
        old_row = self.rows[index]
        self.rows[index] = dataclasses.replace(old_row, **changes)
        self._row_tokens += self.rows[index].tokens - old_row.tokens

    def _count_injected_tokens(self, rows: list[HistoryRow]) -> int:
        if not self._injected_texts:
            return 0
        texts = (self._injected_texts.get(id, "") for row in rows for id in row.injected_ids)
        return sum(map(estimate_tokens, texts))
