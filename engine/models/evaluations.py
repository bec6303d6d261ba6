from django.db import models
from django.db.models import DO_NOTHING, Q
from django.utils import timezone

from engine.models.bots import Bot
from engine.models.connections import Variant
from workspaces.models import Entity, Tier, User, Workspace


class EvaluationStatus(models.TextChoices):
    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"
    FAILED = "failed"


class CaseOutcome(models.TextChoices):
    CORRECT = "correct"
    UNCHANGED = "unchanged"
    HARMFUL = "harmful"


class Evaluation(Entity):
    """One run of a set of cases. The editors of `workspace` and the operator can read it."""

    # All three are null if the operator evaluates the model alone. `user` and `bot` are charged.
    workspace = models.ForeignKey(
        Workspace, DO_NOTHING, db_constraint=False, null=True, related_name="+"
    )
    bot = models.ForeignKey(Bot, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    instructions = models.TextField(blank=True)
    is_draft = models.BooleanField(default=False, help_text="The bot has other instructions.")
    tier = models.CharField(max_length=10, choices=Tier)
    variant = models.CharField(max_length=10, choices=Variant)
    model = models.CharField(max_length=200, blank=True)
    timeout_seconds = models.PositiveIntegerField(help_text="For each case.")
    encoded_suite = models.TextField(blank=True)  # JSON. Cleared when the run ends.
    case_count = models.PositiveIntegerField()
    done_count = models.PositiveIntegerField(default=0)
    status = models.CharField(
        max_length=10, choices=EvaluationStatus, default=EvaluationStatus.RUNNING
    )
    error = models.TextField(blank=True)
    is_stop_requested = models.BooleanField(default=False)
    lease_expires_at = models.DateTimeField(default=timezone.now)
    # Set while the current case has its temporary workspace.
    case_started_at = models.DateTimeField(null=True)
    encoded_state = models.TextField(blank=True)  # JSON as text: jsonb would reorder the columns.

    class Meta:
        db_table = "engine_evaluations"
        constraints = [
            models.UniqueConstraint(
                fields=["workspace"], condition=Q(status="running"), name="one_running_evaluation"
            )
        ]

    @property
    def is_running(self) -> bool:
        return self.status == EvaluationStatus.RUNNING


class CaseResult(Entity):
    evaluation = models.ForeignKey(
        Evaluation, DO_NOTHING, db_constraint=False, db_index=False, related_name="results"
    )
    position = models.PositiveIntegerField()
    name = models.CharField(max_length=200)
    category = models.CharField(max_length=50)
    digest = models.CharField(max_length=64, help_text="Equal for equal cases with equal data.")
    is_passed_by_inaction = models.BooleanField(default=False, help_text="Doing nothing passes it.")
    outcome = models.CharField(max_length=10, choices=CaseOutcome)
    failures = models.JSONField(default=list)
    error = models.TextField(blank=True, help_text="Why its work did not finish.")
    trace = models.JSONField(default=list)
    seconds = models.FloatField(default=0)
    input_tokens = models.PositiveIntegerField(default=0)
    cached_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    credits = models.DecimalField(max_digits=24, decimal_places=10, default=0)

    class Meta:
        db_table = "engine_evaluation_results"
        ordering = ["position"]
        constraints = [
            models.UniqueConstraint(fields=["evaluation", "position"], name="case_scored_once")
        ]
