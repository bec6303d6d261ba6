from django.db import models
from django.db.models import DO_NOTHING, Q
from django.utils import timezone

from engine.models.base import UserOwned
from engine.models.bots import Bot
from engine.models.chats import Chat
from workspaces.models import Entity, Task, TaskStatus, Workspace


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    ASKING = "asking"  # Any member's comment answers it.
    APPROVING = "approving"
    WAITING = "waiting"  # Its execution has ended, and it resumes when its delegations have.
    STOPPING = "stopping"
    ENDED = "ended"


ACTIVE_STATES = (State.RUNNING, State.ASKING, State.APPROVING, State.WAITING, State.STOPPING)
UNAVAILABLE_STATUS = "unavailable"  # Reported for a delegated Task that is deleted or hidden.
# No later status of a delegated Task is reported after one of these.
FINAL_REPORT_STATUSES = (TaskStatus.DONE, TaskStatus.CANCELLED, UNAVAILABLE_STATUS)


class TaskRun(Entity, UserOwned):
    """The queue state of a run, visible to the team. Unlike its execution, it contains no text."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    # Each is null after its target is permanently deleted. The run must then still be stopped.
    task = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    bot = models.ForeignKey(Bot, DO_NOTHING, db_constraint=False, null=True, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    execution_id = models.UUIDField(null=True, unique=True)
    # `chain` groups the runs caused by one user action. `depth` counts delegations, from 1.
    chain = models.UUIDField(db_index=True)
    depth = models.PositiveSmallIntegerField()
    not_before = models.DateTimeField(default=timezone.now)
    # The bot's changes to the Task: the status that it set, and whether it changed the assignee.
    chosen_status = models.CharField(max_length=20, blank=True, default="", db_default="")
    has_reassigned = models.BooleanField(db_default=False, default=False)

    class Meta:
        db_table = "engine_task_runs"
        constraints = [
            models.UniqueConstraint(
                fields=["task"], condition=Q(state__in=ACTIVE_STATES), name="one_live_run"
            ),
            models.UniqueConstraint(
                fields=["task"], condition=Q(state=State.QUEUED), name="one_queued_run"
            ),
        ]
        indexes = [
            models.Index(
                fields=["workspace", "state", "created_at"],
                condition=~Q(state=State.ENDED),
                name="open_task_runs",
            )
        ]


class Delegation(Entity, UserOwned):
    """Records that `chat` is to receive the result of `task`."""

    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False)
    # Neither Task has a foreign key in SQL, because its permanent deletion must be handled too.
    task = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, related_name="+")
    # Set if a Task run delegated it. Any run of that Task by the same user then waits for it.
    parent_task_id = models.UUIDField(null=True)
    # Set while this turn of an interactive chat waits for it.
    execution_id = models.UUIDField(null=True)
    # A chat's row outlives a status that is not final, so that a retry's result is reported too.
    reported_status = models.CharField(max_length=20, blank=True, default="", db_default="")
    report_seq = models.PositiveIntegerField(null=True)  # Of the last `task_result` event.

    class Meta:
        db_table = "engine_delegations"
        constraints = [models.UniqueConstraint(fields=["chat", "task"], name="delegated_once")]
