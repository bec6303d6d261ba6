from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import DO_NOTHING, Q

from engine.models.bots import Bot
from workspaces.models import Entity, User, Workspace


class Budget(Entity):
    """The credit limit per calendar month (UTC) for `user`, for `bot`, or else the workspace."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    bot = models.ForeignKey(
        Bot, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    credits = models.DecimalField(
        max_digits=18, decimal_places=8, validators=[MinValueValidator(Decimal(0))]
    )

    class Meta:
        db_table = "engine_budgets"
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "user", "bot"], nulls_distinct=False, name="budget_once"
            ),
            models.CheckConstraint(condition=Q(user=None) | Q(bot=None), name="budget_of_one"),
        ]
