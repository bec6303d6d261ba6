from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING, Q
from django.utils import timezone

from engine.models.base import UserOwned
from engine.models.bots import Bot
from engine.models.chats import Chat
from engine.models.connections import Variant
from workspaces.models import Entity, Task, User, Workspace


class Kind(models.TextChoices):
    TURN = "turn"
    CONSULTATION = "consultation"
    TASK_RUN = "task_run"


class Status(models.TextChoices):
    RUNNING = "running"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


class Reason(models.TextChoices):
    # Why a run was interrupted.
    AWAITING_INPUT = "awaiting_input"
    AWAITING_APPROVAL = "awaiting_approval"
    STOPPED = "stopped"
    ITERATION_CAP = "iteration_cap"
    DEADLINE = "deadline"
    BUDGET = "budget"
    # Why it failed.
    NO_MODEL = "no_model"
    NO_BOT = "no_bot"
    MODEL_ERROR = "model_error"
    TOO_LONG = "too_long"
    NOT_A_MEMBER = "not_a_member"
    CRASHED = "crashed"


PAUSE_REASONS = (Reason.AWAITING_INPUT.value, Reason.AWAITING_APPROVAL.value)
# Queued, running, or paused for its owner's input or approval.
OPEN_FILTER = Q(status=Status.RUNNING.value) | Q(reason__in=PAUSE_REASONS)


class Execution(Entity, UserOwned):
    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False, db_index=False)
    parent_execution = models.ForeignKey("self", DO_NOTHING, db_constraint=False, null=True)
    # For a consultation: the tool call that started it, and the consulted bot.
    call_id = models.CharField(max_length=64, blank=True)
    bot = models.ForeignKey(Bot, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.TURN)
    variant = models.CharField(max_length=10, choices=Variant)
    status = models.CharField(max_length=20, choices=Status, default=Status.RUNNING)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    error = models.TextField(blank=True, help_text="Why it failed, in plain words.")
    started_at = models.DateTimeField(null=True, help_text="Null while it waits in the queue.")
    ended_at = models.DateTimeField(null=True)
    stop_requested = models.BooleanField(default=False)
    approved_call_id = models.CharField(max_length=64, blank=True)
    # For an execution that delegated Tasks resumed: the first execution of the same request, and
    # the `seq` of the `task_result` event of each Task.
    origin_id = models.UUIDField(null=True)
    report_seqs = ArrayField(models.PositiveIntegerField(), null=True)

    # The lease.
    claimable = models.BooleanField(default=False)
    worker = models.IntegerField(null=True)
    fence = models.PositiveIntegerField(default=0)
    lease_expires_at = models.DateTimeField(null=True)
    crashes = models.PositiveIntegerField(default=0)

    class Meta:
        db_table = "engine_executions"
        constraints = [
            models.UniqueConstraint(fields=["id", "user"], name="execution_of_user"),
            models.UniqueConstraint(
                fields=["chat"],
                condition=Q(status="running", started_at__isnull=False, parent_execution=None),
                name="one_turn_at_a_time",
            ),
        ]
        indexes = [
            models.Index(fields=["chat", "created_at"], name="executions_in_order"),
            models.Index(
                fields=["chat", "created_at"], condition=OPEN_FILTER, name="open_executions"
            ),
        ]

    @property
    def is_queued(self) -> bool:
        return self.status == Status.RUNNING and self.started_at is None

    @property
    def awaits_input(self) -> bool:
        return self.reason == Reason.AWAITING_INPUT

    @property
    def awaits_approval(self) -> bool:
        return self.reason == Reason.AWAITING_APPROVAL

    @property
    def is_paused(self) -> bool:
        return self.reason in PAUSE_REASONS


# Stopped while still in the queue, so never part of the conversation.
WITHDRAWN_FILTER = Q(started_at=None, status=Status.INTERRUPTED)


class Event(UserOwned):
    pk = models.CompositePrimaryKey("chat", "seq")
    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False, db_index=False)
    seq = models.PositiveIntegerField()
    # No foreign key in SQL either: `execution_removed` outlives the execution that it references.
    execution = models.ForeignKey(Execution, DO_NOTHING, db_constraint=False)
    type = models.CharField(max_length=30)
    narration = models.TextField(blank=True)
    data = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "engine_execution_events"

    def as_frame(self) -> dict[str, Any]:
        return {
            **self.data,
            "type": self.type,
            "execution_id": str(self.execution_id),
            "seq": self.seq,
            "narration": self.narration,
        }


class LedgerEntry(Entity):
    """One model call. It outlives its chat, its bot and its member."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, db_index=False, null=True, related_name="+"
    )
    bot = models.ForeignKey(Bot, DO_NOTHING, db_constraint=False, null=True)
    execution = models.ForeignKey(
        Execution, DO_NOTHING, db_constraint=False, null=True, related_name="ledger"
    )
    task = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    iteration = models.PositiveIntegerField()
    model = models.CharField(max_length=200)
    input_tokens = models.PositiveIntegerField()
    cached_tokens = models.PositiveIntegerField()
    cache_write_tokens = models.PositiveIntegerField()
    output_tokens = models.PositiveIntegerField()
    credits = models.DecimalField(max_digits=24, decimal_places=10)
    estimated = models.BooleanField(help_text="The provider reported no usage for this call.")
    context_tokens = models.PositiveIntegerField(null=True, help_text="The model's window.")
    blocks = models.JSONField(help_text="The estimated tokens of each part of the prompt.")
    # Until the call is settled: its maximum cost, if a budget applies, and when that
    # reservation expires. A row that a crash left unsettled keeps its estimate.
    reserved_credits = models.DecimalField(
        max_digits=24, decimal_places=10, default=0, db_default=0
    )
    reserved_until = models.DateTimeField(null=True)

    class Meta:
        db_table = "engine_token_ledger"
        ordering = ["created_at"]
        indexes = [
            models.Index(
                fields=["workspace", "created_at"],
                include=["user", "bot", "credits"],
                name="ledger_by_month",
            ),
            models.Index(
                fields=["workspace", "reserved_until"],
                condition=Q(reserved_credits__gt=0),
                name="ledger_reservations",
            ),
        ]
