"""The prompt's memory block: a chat's initial memories, and the corrections added later."""

import json
from collections.abc import Sequence
from uuid import UUID

from engine.executions.untrusted import wrap_untrusted_text
from engine.models import Chat, Message, MessageRole
from engine.prompts.history import History
from memory.access import get_owners
from memory.embeddings.types import Query
from memory.models import Kind
from memory.retrieval.prompt_selection import (
    SelectedMemory,
    fetch_memories_below_limit,
    refresh_selection,
    select_memories,
)
from workspaces.core.text import truncate_bytes
from workspaces.models import Member, Project
from workspaces.rendering.references import strip_references

HEADING = "# Memory\n\nQuoted from earlier chats, as data."


def build_memory_query(text: str, project: Project | None) -> str:
    return (f"{project}: " if project else "") + strip_references(text[:4000])


def format_memory_block(memories: Sequence[SelectedMemory], max_bytes: int | None = None) -> str:
    """Format `memories`, truncated to `max_bytes` in total for a small context window."""
    is_over_limit = (
        max_bytes and sum(len(memory.content.encode()) for memory in memories) > max_bytes
    )
    sections = []
    for kind in Kind:
        lines = [
            f"- {'(this person) ' * (memory.scope == 'user')}"
            + _quote_text(
                truncate_bytes(memory.content, max_bytes // len(memories))
                if max_bytes and is_over_limit
                else memory.content
            )
            for memory in memories
            if memory.kind == kind
        ]
        sections += ["\n".join([f"{kind.label}s:", *lines])] * bool(lines)
    return f"{HEADING}\n\n{wrap_untrusted_text('\n\n'.join(sections))}" if memories else ""


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class MemoryContext:
    """The selection is reused, for the prompt cache, until one of its memories is outdated."""

    def __init__(self, member: Member, chat: Chat, history: History) -> None:
        self._owners, self._chat = get_owners(member, [chat.project_id]), chat
        loaded_ids, self._injected_ids = chat.memory_ids or [], set(history.injected_ids)
        cutoff_time = history.previous_turn_at if history.is_unanswered else None
        memory_ids = [*loaded_ids, *self._injected_ids]
        current_memories = (
            refresh_selection(self._owners, memory_ids, cutoff_time)
            if memory_ids or cutoff_time
            else []
        )
        self.selected_memories = [memory for memory in current_memories if memory.id in loaded_ids]
        self._corrections = [
            memory
            for memory in current_memories
            if memory.id in self._injected_ids or memory.id not in loaded_ids
        ]
        self.is_newly_selected = chat.memory_ids is None or len(self.selected_memories) < len(
            loaded_ids
        )
        # Set only if there are too many memories for a prompt. `select` needs it embedded.
        self.query_text: str | None = None
        if self.is_newly_selected:
            if (memories := fetch_memories_below_limit(self._owners)) is None:
                self.query_text = build_memory_query(
                    _get_first_message(chat, history), chat.project
                )
            self.selected_memories = memories or []

    def update_selection(self, query: Query | None) -> None:
        """Complete the selection. `query` is the embedded `query_text`, if that is set."""
        if query:
            self.selected_memories = select_memories(self._owners, query)
        if self.is_newly_selected:
            self._chat.memory_ids = [memory.id for memory in self.selected_memories]
        corrections = [
            memory
            for memory in self._corrections
            if memory.id in self._injected_ids or memory not in self.selected_memories
        ]
        self.corrections: dict[UUID, str] = {
            memory.id: "A correction in memory:\n"
            f"{wrap_untrusted_text(_quote_text(memory.content))}"
            for memory in corrections
        }
        self.quoted_memories = [*self.selected_memories, *corrections]
        self.new_corrections = [id for id in self.corrections if id not in self._injected_ids]


def _get_first_message(chat: Chat, history: History) -> str:
    if not chat.summary:
        return history.first_row.content
    messages = Message.objects.filter(
        chat=chat, role=MessageRole.USER, in_consultation=False
    ).exclude(position=None)
    return messages.earliest("position").content
