from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models.accounts import Member, User
from workspaces.models.tasks import MAX_TASK_TEXT_CHARACTERS, AuthoredItem, Priority, Tier
from workspaces.schedules import validate_cron, validate_time_zone


class Template(AuthoredItem):
    """A template for Tasks that are created manually or on a schedule."""

    title = models.CharField(max_length=200)
    description = models.TextField(
        blank=True, validators=[MaxLengthValidator(MAX_TASK_TEXT_CHARACTERS)]
    )
    priority = models.CharField(max_length=10, choices=Priority, default=Priority.NORMAL)
    tier = models.CharField(max_length=10, choices=Tier, default=Tier.FAST, db_default="fast")
    assignee_user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    # No foreign key: the id outlives a purged bot, so that its schedule reports a failure.
    assignee_bot_id = models.UUIDField(null=True, blank=True, db_index=True)
    schedule = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_cron],
        help_text="A cron expression, or empty.",
    )
    time_zone = models.CharField(max_length=64, default="UTC", validators=[validate_time_zone])
    is_paused = models.BooleanField(default=False, db_default=False)
    # The owner of its scheduled runs: whoever last changed its text, schedule or bot.
    scheduler = models.ForeignKey(
        Member, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    next_run_at = models.DateTimeField(null=True, blank=True, db_index=True)

    class Meta:
        db_table = "workspaces_templates"

    def __str__(self) -> str:
        return self.title

    @property
    def is_stopped(self) -> bool:
        """Whether someone paused it, or its schedule has lost its owner."""
        return self.is_paused or bool(self.schedule and not self.scheduler_id)
