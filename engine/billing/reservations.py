"""Reserves the maximum cost of a call, so that concurrent calls stay within each budget."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from decimal import ROUND_DOWN, Decimal
from typing import Any

from django.db import IntegrityError
from django.utils import timezone

from engine.billing.budgets import BudgetUsage, load_applicable_budgets
from engine.billing.ledger import ESTIMATED_OUTPUT_TOKENS, ModelCall
from engine.llm import catalog
from engine.providers.types import Usage
from engine.worker.lease_manager import LEASE_DURATION
from workspaces.access import filter_membership
from workspaces.db.prepared import build_inserts, execute_writes
from workspaces.db.transactions import open_user_transaction

INPUT_MARGIN = 1.5  # For the error in estimating tokens, and the surcharge on cache writes.
# A call reserves this fraction of the unreserved credits, so that others can run concurrently.
RESERVED_FRACTION = Decimal(1) / 8
PREFERRED_OUTPUT_TOKENS = 8192  # A call waits for others rather than run with a lower limit.
MAX_OUTPUT_TOKENS = 128_000  # Assumed for a request that has no output limit.
WAIT_SECONDS = 10 + LEASE_DURATION.total_seconds()  # Outlasts the reservations of a dead worker.
CREDITS_PRECISION = Decimal("1e-10")


class BudgetError(Exception):
    """The call may not be made. The message is for the user."""


class BudgetReservedError(BudgetError):
    """The call may fit once the calls in flight are settled."""


class MissingPriceError(BudgetError):
    pass


def reserve_credits(
    call: ModelCall, open_transaction: Callable[[], AbstractContextManager[Any]] | None = None
) -> list[BudgetUsage]:
    """Commit the ledger row of `call`, and return the budgets that apply. Raises BudgetError."""
    entry = call.entry
    while True:
        try:
            with open_transaction() if open_transaction else _open_member_transaction(call):
                if budgets := load_applicable_budgets(entry.workspace_id, entry.bot_id):
                    _compute_reservation(call, budgets)
                entry.created_at = timezone.now()
                entry.reserved_until = entry.created_at + LEASE_DURATION
                execute_writes(*build_inserts([entry]))
        except IntegrityError as error:
            # The commit checks again, and fails if another call has reserved the credits since.
            diagnostics = getattr(error.__cause__, "diag", None)
            if not diagnostics or diagnostics.constraint_name != "check_reservation":
                raise
        else:
            return budgets


async def wait_for_credits(error: BudgetReservedError, deadline: float) -> None:
    """Sleep until the next attempt. Raises `error` once the monotonic `deadline` has passed."""
    if time.monotonic() >= deadline:
        raise error
    await asyncio.sleep(random.uniform(0.2, 0.8))


@contextmanager
def _open_member_transaction(call: ModelCall) -> Iterator[None]:
    """No budget applies to a former member, so the membership is checked too."""
    user_id = call.entry.user_id
    assert user_id
    with open_user_transaction(user_id):
        if not filter_membership(user_id, call.entry.workspace_id):
            raise BudgetError("You are no longer a member of this workspace.")
        yield


def _compute_reservation(call: ModelCall, budgets: list[BudgetUsage]) -> None:
    """Set the reserved credits of `call`, and the output limit that keeps it within them."""
    min_remaining_budget = min(budgets, key=lambda usage: usage.remaining)
    limiting_budget = min(budgets, key=lambda usage: usage.remaining - usage.reserved_amount)
    remaining_credits = min_remaining_budget.remaining
    unreserved_credits = limiting_budget.remaining - limiting_budget.reserved_amount
    if remaining_credits <= 0:
        owner_label = min_remaining_budget.owner_label
        raise BudgetError(f"{owner_label} budget for this month is used up. An admin can raise it.")
    if not call.has_price:
        raise MissingPriceError(
            f"{call.slot.model.name} has no price, so budgets cannot count it and it was not "
            f"called. The operator can set one with {call.price_setting}; 0 means free."
        )
    prompt_tokens = sum(call.blocks.values())

    def compute_cost(output_tokens: int) -> Decimal:
        return call.compute_credits(Usage(int(prompt_tokens * INPUT_MARGIN), output_tokens))

    context_tokens = catalog.get_context_window(call.slot) or catalog.DEFAULT_CONTEXT_TOKENS
    min_output_tokens = ESTIMATED_OUTPUT_TOKENS
    max_output_tokens = max(
        min_output_tokens, min(MAX_OUTPUT_TOKENS, context_tokens - prompt_tokens)
    )
    if call.fixed_output_tokens is not None:
        min_output_tokens = max_output_tokens = call.fixed_output_tokens
    if (minimum_cost := compute_cost(min_output_tokens)) > remaining_credits:
        raise BudgetError(
            f"{min_remaining_budget.owner_label} budget for this month is used up: this call could "
            f"cost {minimum_cost:.4f} credits, and {remaining_credits:.4f} are left. "
            "An admin can raise it."
        )
    preferred_credits = min(
        remaining_credits, compute_cost(min(max_output_tokens, PREFERRED_OUTPUT_TOKENS))
    )
    if preferred_credits > max(unreserved_credits, Decimal(0)):
        raise BudgetReservedError(
            f"{limiting_budget.owner_label} budget for this month is reserved by other calls. "
            "Try again when they have ended, or ask an admin to raise it."
        )
    max_cost = compute_cost(max_output_tokens)
    credits_to_reserve = min(
        max_cost, max(preferred_credits, unreserved_credits * RESERVED_FRACTION)
    )
    call.entry.reserved_credits = credits_to_reserve.quantize(CREDITS_PRECISION, ROUND_DOWN)
    call.max_output_tokens = None
    if credits_to_reserve < max_cost:
        extra_tokens = int(
            (max_output_tokens - min_output_tokens)
            * (credits_to_reserve - minimum_cost)
            / (max_cost - minimum_cost)
        )
        # Some servers refuse a request whose prompt and limit together exceed the window.
        call.max_output_tokens = max(
            min_output_tokens,
            min(min_output_tokens + extra_tokens, (context_tokens - prompt_tokens) // 2),
        )
