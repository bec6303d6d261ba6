from decimal import Decimal
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction

from engine.access import list_workspace_bots, list_workspace_budgets
from engine.actions.connections import SLOTS
from engine.llm.slots import resolve_slot
from engine.models import Budget
from memory.embeddings.service import DISABLED_MODEL_NAME
from workspaces.access import filter_workspace_members, get_for_update
from workspaces.actions.audit import record_bot_entry, record_entry
from workspaces.core.errors import ConflictError
from workspaces.models import AuditAction, Member, Workspace


@transaction.atomic
def set_budget(
    *, actor: Member, credits: Decimal, user_id: UUID | None = None, bot_id: UUID | None = None
) -> Budget:
    """Create or replace the budget of `user_id`, of `bot_id` or, with neither, of the workspace."""
    budgets = list_workspace_budgets(actor)
    if user_id and bot_id:
        raise ValidationError("A budget is for a person, a bot, or else the whole workspace.")
    if user_id and not filter_workspace_members(actor).filter(user=user_id).exists():
        raise ValidationError("user_id: This workspace has no such member.")
    if bot_id and not list_workspace_bots(actor).filter(pk=bot_id).exists():
        raise ValidationError("bot_id: This workspace has no such bot.")
    _require_prices()
    get_for_update(Workspace.objects.only("id"), actor.workspace_id)
    owner_fields = {"workspace_id": actor.workspace_id, "user_id": user_id, "bot_id": bot_id}
    budget = budgets.filter(**owner_fields).first() or Budget(**owner_fields)
    old_credits, budget.credits = budget.credits, credits
    budget.validate()
    budget.save()
    if budget.credits != old_credits:
        _record_budget_entry(actor, AuditAction.BUDGET_SET, budget, old_credits, budget.credits)
    return budget


@transaction.atomic
def remove_budget(*, actor: Member, budget_id: UUID) -> None:
    budget = get_for_update(list_workspace_budgets(actor), budget_id)
    _record_budget_entry(actor, AuditAction.BUDGET_REMOVED, budget, budget.credits)
    budget.delete()


def _record_budget_entry(
    actor: Member, action: AuditAction, budget: Budget, *amounts: Decimal | None
) -> None:
    change_text = " → ".join(f"{amount.normalize():f}" for amount in amounts if amount is not None)
    audit_details = f"{change_text} credits a month"
    if budget.bot:
        record_bot_entry(actor, action, budget.bot, audit_details)
    else:
        target_label = budget.user.email if budget.user else "the workspace"
        record_entry(
            actor, action, target_id=budget.user_id, target=target_label, details=audit_details
        )


def _require_prices() -> None:
    from engine.billing.embedding_calls import get_embedding_slot
    from engine.llm.catalog import get_model_price  # The price list is slow to load.

    slots = filter(None, (resolve_slot(**slot_key) for slot_key in SLOTS.values()))
    if unpriced_models := sorted({slot.model.name for slot in slots if not get_model_price(slot)}):
        raise ConflictError(
            f"A budget would not count what {' or '.join(unpriced_models)} costs, "
            "since it has no price. "
            "The operator can set one with `onnie model`, or with ONNIE_MODEL_PRICES."
        )
    has_embedding_endpoint = (
        settings.ONNIE_EMBEDDING_URL and settings.ONNIE_EMBEDDING_MODEL != DISABLED_MODEL_NAME
    )
    if has_embedding_endpoint and not get_model_price(get_embedding_slot()):
        raise ConflictError(
            f"A budget would not count what {settings.ONNIE_EMBEDDING_MODEL} costs, since it has "
            "no price. The operator can set one with ONNIE_EMBEDDING_PRICE; 0 means free."
        )
