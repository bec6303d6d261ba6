"""Charges the model calls of a temporary workspace to the workspace whose bot is evaluated."""

from decimal import ROUND_DOWN, Decimal
from uuid import uuid5

from django.core.exceptions import ValidationError

from engine.billing.budgets import load_applicable_budgets
from engine.evaluations.temporary_workspace import TemporaryWorkspace
from engine.models import Budget, Evaluation, LedgerEntry
from workspaces.db.transactions import open_user_transaction

BUDGET_PRECISION = Decimal("1e-8")


def charge_calls(
    evaluation: Evaluation, workspace: TemporaryWorkspace, *, is_final: bool
) -> list[LedgerEntry]:
    """Copy the settled ledger rows, each once, and return them.

    If `is_final`, calls in flight are charged too, at their estimate.
    """
    entries: list[LedgerEntry] = []
    for member in (workspace.admin, workspace.requester):
        with open_user_transaction(member.user_id):
            rows = LedgerEntry.objects.filter(workspace=member.workspace_id)
            entries += rows if is_final else rows.filter(reserved_until=None)
    if evaluation.workspace_id and evaluation.user_id:
        for entry in entries:
            entry.id = uuid5(evaluation.id, str(entry.id))
            entry.workspace_id, entry.bot_id = evaluation.workspace_id, evaluation.bot_id
            entry.user_id = evaluation.user_id
            entry.execution_id = entry.task_id = entry.reserved_until = None
            entry.reserved_credits = Decimal(0)
        with open_user_transaction(evaluation.user_id):
            LedgerEntry.objects.bulk_create(entries, ignore_conflicts=True)
    return entries


def require_remaining_budget(evaluation: Evaluation) -> Decimal | None:
    """Return the credits that the tightest budget has left, or None if no budget applies."""
    if not (evaluation.workspace_id and evaluation.user_id):
        return None
    with open_user_transaction(evaluation.user_id):
        usages = load_applicable_budgets(evaluation.workspace_id, evaluation.bot_id)
    if (usage := min(usages, key=lambda usage: usage.remaining, default=None)) is None:
        return None
    if usage.remaining <= 0:
        raise ValidationError(
            f"{usage.owner_label} budget for this month is used up. An admin can raise it."
        )
    return usage.remaining


def sync_budget(evaluation: Evaluation, workspace: TemporaryWorkspace) -> None:
    """Charge the calls so far, and limit `workspace` to what the real budgets have left."""
    entries = charge_calls(evaluation, workspace, is_final=False)
    if (remaining_credits := require_remaining_budget(evaluation)) is None:
        return
    credits = remaining_credits + sum(entry.credits for entry in entries)
    credits = credits.quantize(BUDGET_PRECISION, ROUND_DOWN)
    with open_user_transaction(workspace.admin.user_id):
        budgets = Budget.objects.filter(workspace=workspace.admin.workspace_id)
        if not budgets.filter(credits=credits).exists():
            budgets.update_or_create(
                workspace_id=workspace.admin.workspace_id, defaults={"credits": credits}
            )
