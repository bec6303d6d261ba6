"""Usage of monthly budgets."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from engine.models import Budget
from workspaces.db.transactions import execute_prepared

WARNING_FRACTION = Decimal("0.8")


@dataclass(frozen=True)
class BudgetUsage:
    budget: Budget
    spent: Decimal
    reserved_amount: Decimal = Decimal(0)  # By calls in flight.

    @property
    def remaining(self) -> Decimal:
        return self.budget.credits - self.spent

    @property
    def used_fraction(self) -> Decimal:
        return self.spent / self.budget.credits if self.budget.credits else Decimal(1)

    @property
    def is_low(self) -> bool:
        return self.used_fraction >= WARNING_FRACTION

    @property
    def owner_label(self) -> str:
        """The budget's owner, worded for the user whose run it limits."""
        if self.budget.user_id:
            return "Your"
        return "This bot's" if self.budget.bot_id else "The workspace's"


def load_budget_usages(budgets: Sequence[Budget]) -> list[BudgetUsage]:
    budget_ids = [budget.id for budget in budgets]
    sql = "SELECT id, onnie.spent_of(id) FROM unnest(%s::uuid[]) AS id"
    spent_credits = dict(execute_prepared(sql, budget_ids))
    return [BudgetUsage(budget, spent_credits[budget.id]) for budget in budgets]


def load_applicable_budgets(workspace_id: UUID, bot_id: UUID | None) -> list[BudgetUsage]:
    """Return the budgets that limit the current user's use of `bot_id`, with reservations."""
    rows = execute_prepared("SELECT * FROM onnie.budget_usage(%s, %s)", workspace_id, bot_id)
    return [
        BudgetUsage(
            Budget(user_id=user, bot_id=bot, credits=credits), spent_credits, reserved_credits
        )
        for user, bot, credits, spent_credits, reserved_credits in rows
    ]
