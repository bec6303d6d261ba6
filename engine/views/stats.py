"""Token usage of the latest turn that called a model, for the context ring and its popover."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from django.db.models import BooleanField, OuterRef, Subquery
from django.db.models.expressions import RawSQL

from engine.models import Chat, Execution, LedgerEntry
from memory.models import CURRENT_FILTER, Memory

BLOCK_NAMES = {
    "identity": "Rules and identity",
    "workspace": "Workspace context",
    "memory": "Memory",
    "tools": "Tools",
    "history": "Conversation",
}


@dataclass(frozen=True)
class Block:
    key: str
    name: str
    tokens: int
    # As percentages of the prompt.
    start: float
    percent: float


@dataclass(frozen=True)
class Stats:
    calls: list[LedgerEntry]
    memories: list[Memory]

    @property
    def last_call(self) -> LedgerEntry:
        # An image call has no iteration.
        return next(call for call in reversed(self.calls) if call.iteration)

    @property
    def used_tokens(self) -> int:
        return self.last_call.input_tokens + self.last_call.output_tokens

    @property
    def percent_used(self) -> int:
        context_tokens = self.last_call.context_tokens
        return (
            min(100, max(1, round(100 * self.used_tokens / context_tokens)))
            if context_tokens
            else 0
        )

    @property
    def credits(self) -> Decimal:
        return sum((call.credits for call in self.calls), Decimal(0))

    @cached_property
    def blocks(self) -> list[Block]:
        """Split the provider's total input tokens in proportion to the estimate of each block."""
        token_estimates = self.last_call.blocks
        total_tokens, start_fraction, blocks = sum(token_estimates.values()), 0.0, []
        for block_key, name in BLOCK_NAMES.items():
            fraction = token_estimates[block_key] / total_tokens
            tokens = round(fraction * self.last_call.input_tokens)
            blocks.append(Block(block_key, name, tokens, start_fraction, 100 * fraction))
            start_fraction += 100 * fraction
        return blocks


def get_latest_stats(chat: Chat) -> Stats | None:
    billed_entries = LedgerEntry.objects.filter(reserved_until=None)  # Excludes in-flight calls.
    # Not Exists, which the planner may execute as a full scan of the ledger.
    entry_id = Subquery(billed_entries.filter(execution=OuterRef("pk")).values("id")[:1])
    turns = Execution.objects.alias(charge=entry_id).filter(chat=chat, parent_execution=None)
    latest_turns = turns.filter(charge__isnull=False).order_by("-created_at")[:1]
    calls = list(billed_entries.filter(execution=latest_turns))
    return Stats(calls, _get_loaded_memories(chat)) if calls else None


def _get_loaded_memories(chat: Chat) -> list[Memory]:
    loaded_ids_query = RawSQL(
        "id = ANY (%s::uuid[] || ARRAY("
        "SELECT unnest(injected_ids) FROM engine_messages WHERE chat_id = %s AND NOT is_omitted))",
        [chat.memory_ids, chat.id],
        BooleanField(),
    )
    return list(
        Memory.objects.filter(loaded_ids_query, CURRENT_FILTER).order_by("kind", "created_at")
    )
