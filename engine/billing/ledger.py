"""One row for each model call. It is written before the call, so a crash cannot lose it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.utils import timezone

from engine import metrics
from engine.llm import catalog
from engine.llm.slots import Slot
from engine.llm.tokens import estimate_tokens
from engine.models import Chat, Execution, LedgerEntry
from engine.providers.types import ProviderError, Reply, Request, Usage
from engine.worker.lease_manager import LEASE_DURATION, lease_manager
from memory.embeddings.types import Payer
from workspaces.db.prepared import WriteStatement, build_update, execute_writes
from workspaces.db.transactions import open_user_transaction

# The output that a call is charged for if its actual output is unknown.
ESTIMATED_OUTPUT_TOKENS = 500


class ModelCall:
    """A call and its ledger row, which holds an estimate until the call is settled."""

    price_setting = "`onnie model set SLOT --prices IN,OUT`"

    def __init__(
        self,
        slot: Slot,
        blocks: dict[str, int],
        owner_fields: dict[str, Any],
        *,
        iteration: int = 0,
        fixed_output_tokens: int | None = None,
    ) -> None:
        """`fixed_output_tokens` is for an API that takes no output limit."""
        self.slot, self.blocks, self.fixed_output_tokens = slot, blocks, fixed_output_tokens
        self.max_output_tokens: int | None = None
        self.is_sent = self.is_settled = False
        if slot.from_environment:
            self.price_setting = "`ONNIE_MODEL_PRICES=IN,OUT`"
        self.entry = LedgerEntry(
            model=slot.model.name,
            iteration=iteration,
            reserved_until=timezone.now() + LEASE_DURATION,
            **owner_fields,
        )
        self._set_usage(None)

    @classmethod
    def for_request(cls, slot: Slot, request: Request, payer: Payer) -> ModelCall:
        """Build a call that belongs to no execution, as for learning and summaries."""
        tokens = estimate_tokens(request.system, *(message.content for message in request.messages))
        return cls(slot, {"history": tokens}, get_owner_fields(payer))

    @property
    def has_price(self) -> bool:
        return catalog.get_model_price(self.slot) is not None

    def compute_credits(self, usage: Usage) -> Decimal:
        return catalog.compute_credits(self.slot, usage)

    @contextmanager
    def renew_reservation(self) -> Iterator[None]:
        if self.entry.reserved_credits:
            lease_manager.reservation_ids.add(self.entry.id)
        try:
            yield
        finally:
            lease_manager.reservation_ids.discard(self.entry.id)

    @contextmanager
    def track_request(self, get_text: Callable[[], str] | None = None) -> Iterator[None]:
        """Wrap the wait for the provider. If that raises, the call is settled or cancelled."""
        self.is_sent = True
        try:
            with self.renew_reservation():
                yield
        except Exception as error:
            partial_reply = Reply(get_text()) if get_text else None
            has_output = partial_reply and partial_reply.text
            if isinstance(error, ProviderError) and not (error.is_billable or has_output):
                self.cancel_charge()
            else:
                self.settle_charge(partial_reply)
            raise

    def build_settlement(self, reply: Reply | None) -> list[WriteStatement]:
        """Return the update that replaces the estimate, for the current transaction."""
        if self.is_settled:
            return []
        changes = self._set_usage(reply) | {"reserved_credits": 0, "reserved_until": None}
        transaction.on_commit(self._mark_settled)
        return [build_update(self.entry, changes)]

    def settle_charge(self, reply: Reply | None) -> None:
        """Replace the estimate with the usage of `reply`. If it is None, the estimate is final."""
        with open_user_transaction(self.entry.user_id or ""):
            for update_statement in self.build_settlement(reply):
                execute_writes(update_statement)

    def cancel_charge(self) -> None:
        """Remove the row of a request that was not sent, or that the provider rejected."""
        with open_user_transaction(self.entry.user_id or ""):
            row = LedgerEntry.objects.filter(pk=self.entry.id, reserved_until__isnull=False)
            row.update(credits=0)  # A deletion alone would not lower the month's total.
            row.delete()

    def _set_usage(self, reply: Reply | None) -> dict[str, Any]:
        if (output_tokens := self.fixed_output_tokens) is None:
            output_tokens = ESTIMATED_OUTPUT_TOKENS
            if reply:
                arguments = (call.arguments for call in reply.tool_calls)
                output_tokens = estimate_tokens(reply.text, *arguments)
        reported_usage = reply.usage if reply else None
        usage = reported_usage or Usage(sum(self.blocks.values()), output_tokens)
        fields = {
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
            "credits": self.compute_credits(usage),
            "estimated": reported_usage is None,
            "context_tokens": catalog.get_context_window(self.slot),
            "blocks": self.blocks,
        }
        vars(self.entry).update(fields)
        return fields

    def _mark_settled(self) -> None:
        self.is_settled = True
        for kind in ("input", "cached", "output"):
            metrics.increment_counter("tokens", getattr(self.entry, f"{kind}_tokens"), type=kind)


def get_owner_fields(payer: Payer) -> dict[str, Any]:
    """A chat `payer` supplies its bot and Task. A member supplies a bot only during a run."""
    bot_id = getattr(getattr(payer, "bot_context", None) or payer, "bot_id", None)
    return {
        "workspace_id": payer.workspace_id,
        "user_id": payer.user_id,
        "bot_id": bot_id,
        "task_id": getattr(payer, "task_id", None),
    }


def get_execution_owner_fields(chat: Chat, execution: Execution) -> dict[str, Any]:
    bot_id = execution.bot_id or chat.bot_id
    return get_owner_fields(chat) | {"bot_id": bot_id, "execution_id": execution.id}
