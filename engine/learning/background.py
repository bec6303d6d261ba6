"""Background model calls, made as one member and billed to that member."""

from msgspec.structs import replace

from engine.billing import ledger
from engine.billing.reservations import BudgetError, reserve_credits
from engine.llm import catalog
from engine.llm.slots import resolve_slot
from engine.llm.tokens import BYTES_PER_TOKEN
from engine.models import Chat, Tier, Variant
from engine.providers.client import stream_reply
from engine.providers.types import ProviderError, Request
from engine.worker.priority import wait_for_interactive_runs
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Member
from workspaces.realtime.event_loop import submit_coroutine

MAX_TOKENS = 12_000


class ModelUnavailableError(Exception):
    """No model is configured, a budget rejected the call, or the provider failed."""


class BackgroundModelClient:
    def __init__(self, source: Chat | Member) -> None:
        """If `source` is a chat, its text is sent only to the model of its own tier."""
        self.source = source
        with open_user_transaction(source.user_id):
            slot = resolve_slot(getattr(source, "tier", Tier.FAST), Variant.STANDARD)
        if slot is None:
            raise ModelUnavailableError
        self.slot = slot

    @property
    def max_input_bytes(self) -> int:
        """The size limit for the text of one request."""
        if not catalog.is_context_window_known(self.slot):
            submit_coroutine(catalog.fetch_context_window(self.slot.model)).result()
        context_tokens = catalog.get_context_window(self.slot) or catalog.DEFAULT_CONTEXT_TOKENS
        return BYTES_PER_TOKEN * min(MAX_TOKENS, context_tokens // 2)

    def request_completion(self, request: Request) -> str:
        wait_for_interactive_runs()
        call = ledger.ModelCall.for_request(self.slot, request, self.source)
        try:
            reserve_credits(call)
            request = replace(request, max_output_tokens=call.max_output_tokens)
            with call.track_request():
                reply = submit_coroutine(stream_reply(self.slot.model, request)).result()
        except (BudgetError, ProviderError) as error:
            raise ModelUnavailableError from error
        call.settle_charge(reply)
        return reply.text
