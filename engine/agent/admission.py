"""Admission of a model call: its ledger row is committed, within budget, before it is sent."""

import time
from collections.abc import Sequence

from django.db import transaction

from engine.agent.retries import narrate_retry
from engine.agent.run import ExecutionError, Run
from engine.billing.budgets import BudgetUsage
from engine.billing.ledger import ModelCall, get_execution_owner_fields
from engine.billing.reservations import (
    WAIT_SECONDS,
    BudgetError,
    BudgetReservedError,
    reserve_credits,
    wait_for_credits,
)
from engine.executions import events
from engine.llm.tokens import estimate_tokens
from engine.models import LedgerEntry, Message, MessageRole, Reason, Status

UNATTENDED_WAIT_SECONDS = 900


def build_model_call(run: Run, new_messages: Sequence[Message] = ()) -> ModelCall:
    """`new_messages` will be in its prompt, and are not in `history` yet."""
    blocks = run.get_prompt_blocks()
    blocks["history"] += sum(
        estimate_tokens(message.content, message.encoded_calls) for message in new_messages
    )
    iteration = (
        run.iteration_count
        + sum(message.role == MessageRole.ASSISTANT for message in new_messages)
        + 1
    )
    owner_fields = get_execution_owner_fields(run.chat, run.execution)
    return ModelCall(run.slot, blocks, owner_fields, iteration=iteration)


def plan_model_call(run: Run, new_messages: Sequence[Message] = ()) -> list[LedgerEntry]:
    """Return the ledger row of the model call after this commit, to save one transaction.

    Under a budget there is none, because a rejected reservation rolls its transaction back.
    """
    if run.execution.status != Status.RUNNING or run.budgets:
        return []
    answered_ids = {message.tool_call_id for message in new_messages}
    pending_calls = (
        run.unstored_reply.tool_calls if run.unstored_reply else run.history.get_pending_calls()
    )
    if any(tool_call.id not in answered_ids for tool_call in pending_calls):
        return []
    if (call := build_model_call(run, new_messages)).entry.iteration > run.max_iterations:
        return []
    transaction.on_commit(lambda: setattr(run, "model_call", call))
    return [call.entry]


def admit_call(run: Run, call: ModelCall) -> None:
    """Raise ExecutionError if a budget rejects `call`."""
    try:
        _reserve_when_available(run, call)
    except BudgetError as error:
        raise ExecutionError(Reason.BUDGET, str(error)) from None


def _reserve_when_available(run: Run, call: ModelCall) -> None:
    deadline = None
    while True:
        try:
            return _warn_on_low_budget(run, reserve_credits(call, run.open_checkpoint))
        except BudgetReservedError as error:
            if deadline is None:
                wait_seconds = UNATTENDED_WAIT_SECONDS if run.is_unattended else WAIT_SECONDS
                deadline = time.monotonic() + wait_seconds
                narrate_retry(run, "Waiting for other calls that have reserved the budget.")
            run.lease.run_coroutine(wait_for_credits(error, deadline))


def _warn_on_low_budget(run: Run, budgets: list[BudgetUsage]) -> None:
    highest_usage = max(budgets, key=lambda usage: usage.used_fraction, default=None)
    if highest_usage and highest_usage.is_low and not run.has_budget_warning:
        run.has_budget_warning = True
        used_percent = int(100 * highest_usage.used_fraction)
        narration = f"{highest_usage.owner_label} budget for this month is {used_percent}% used."
        with run.open_checkpoint() as writer:
            writer.emit_event(run.root, events.BudgetLow(), narration)
