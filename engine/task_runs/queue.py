"""Enqueues and stops runs in response to changes to a Task."""

from collections.abc import Collection
from uuid import UUID, uuid4, uuid5

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.utils import timezone

from engine.executions.signals import send_task, signal_stop
from engine.executions.task_status import lock_task
from engine.models import Bot, Execution, TaskRun
from engine.models.task_runs import ACTIVE_STATES, State
from workspaces.actions.tasks import TaskFields, set_status, update_task
from workspaces.actions.writes import broadcast_change
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query
from workspaces.models import Comment, Member, Task, TaskStatus

MAX_DEPTH = 3
MAX_RUNS_PER_CHAIN = 50
PAUSED_STATES = (State.ASKING, State.APPROVING)
RUNNABLE_STATUSES = (TaskStatus.TODO, TaskStatus.IN_PROGRESS)


def filter_open_runs(task: Task) -> QuerySet[TaskRun]:
    return TaskRun.objects.filter(task=task).exclude(state=State.ENDED)


def handle_task_changed(actor: Member, task: Task, status: str | None, bot_id: UUID | None) -> None:
    is_reassigned, status_changed = task.assignee_bot_id != bot_id, task.status != status
    if not (task.assignee_bot_id or bot_id) or not (is_reassigned or status_changed):
        return
    bot_context, runs = actor.bot_context, list(filter_open_runs(task))
    if bot_context and not bot_context.can_delegate and bot_id not in (None, bot_context.bot_id):
        raise PermissionDenied("This Task is another bot's, so you cannot move or reassign it.")
    own_runs = (run for run in runs if bot_context and run.execution_id == bot_context.execution_id)
    if own_run := next(own_runs, None):
        # A run may close or reassign its own Task, and still post its reply.
        if is_reassigned:
            _reassign_from_run(actor, task, own_run, is_status_set=status_changed)
        return
    if is_reassigned or not task.is_open:
        _stop_runs(runs)
    if task.assignee_bot_id and (
        task.status in RUNNABLE_STATUSES if status_changed else is_reassigned
    ):
        ensure_run(actor, task)
    elif is_reassigned and not status_changed and task.is_open:
        set_status(actor, task, TaskStatus.TODO)


def _reassign_from_run(actor: Member, task: Task, run: TaskRun, *, is_status_set: bool) -> None:
    TaskRun.objects.filter(pk=run.id).update(has_reassigned=True)
    _stop_runs(list(filter_open_runs(task).exclude(pk=run.id)))
    if task.assignee_bot_id == run.bot_id:
        return
    if not is_status_set and task.is_open:
        set_status(actor, task, TaskStatus.TODO)
    if task.assignee_bot_id and task.status in RUNNABLE_STATUSES:
        _enqueue_run(actor, task)  # It starts after `run` ends, and so reads its reply.


def record_chosen_status(execution_id: UUID, task: Task) -> None:
    """Keep `task.status` for the end of the run `execution_id`, if `task` is that run's own."""
    filter_open_runs(task).filter(execution_id=execution_id).update(chosen_status=task.status)


def handle_task_returned(actor: Member, task: Task) -> None:
    runs = list(filter_open_runs(task))
    _stop_runs([run for run in runs if run.bot_id != task.assignee_bot_id])
    if not any(run.state in PAUSED_STATES and run.bot_id == task.assignee_bot_id for run in runs):
        ensure_run(actor, task)


def ensure_run(actor: Member, task: Task) -> None:
    """Enqueue a run for `task`, unless it has one. A paused run is replaced."""
    runs = list(filter_open_runs(task))
    if any(run.state in PAUSED_STATES for run in runs):
        _stop_runs(runs)
    elif any(run.state in (State.RUNNING, State.WAITING, State.QUEUED) for run in runs):
        return
    _enqueue_run(actor, task)
    if task.status not in RUNNABLE_STATUSES:
        set_status(actor, task, TaskStatus.TODO)


def handle_comment_added(actor: Member, comment: Comment) -> None:
    task = comment.task
    if actor.bot_context or not task.assignee_bot_id or task.status == TaskStatus.CANCELLED:
        return
    if not task.is_open and not Bot.objects.get(pk=task.assignee_bot_id).accepts_tasks:
        return
    runs = list(filter_open_runs(task))
    if any(run.state in PAUSED_STATES for run in runs):
        # Only its owner's answer resumes a run. The next run to execute reads all new comments.
        resumable_state = (State.ASKING, actor.user_id)
        _stop_runs([run for run in runs if (run.state, run.user_id) != resumable_state])
    if not filter_open_runs(task).filter(state=State.QUEUED).exists():
        _enqueue_run(actor, task)
    if task.status not in RUNNABLE_STATUSES:
        set_status(actor, task, TaskStatus.IN_PROGRESS if task.is_open else TaskStatus.TODO)
    broadcast_change(task.workspace_id, Task, task.project_id)


def end_member_runs(member: Member, assignee_user_id: UUID | None) -> None:
    """End the runs of `member` now, since they cannot once they are removed or are a viewer.

    A Task with no other run goes to `assignee_user_id`.
    """
    member_runs = TaskRun.objects.filter(workspace=member.workspace_id, user=member.user_id)
    for run in member_runs.exclude(state=State.ENDED):
        task = lock_task(run.task_id)
        _stop_runs([run])
        member_runs.filter(pk=run.id).update(state=State.ENDED)
        if task and task.is_open and not filter_open_runs(task).update(not_before=timezone.now()):
            fields = TaskFields(
                assignee_user_id=assignee_user_id, assignee_bot_id=None, status=TaskStatus.TODO
            )
            update_task(actor=member, task_id=task.id, **fields)


def handle_access_revoked(actor: Member, project_id: UUID, user_ids: Collection[UUID]) -> None:
    """Stop the runs of `user_ids` in `project_id`. A Task with no other run loses its bot."""
    runs = TaskRun.objects.filter(task__project=project_id, user__in=user_ids)
    for run in runs.exclude(state=State.ENDED).order_by("task"):
        task = lock_task(run.task_id)
        _stop_runs([run])
        broadcast_change(run.workspace_id, Task, project_id)
        if task is None or task.trashed_at or not task.is_open:
            continue
        other_runs = filter_open_runs(task).exclude(user__in=user_ids)
        if not other_runs.update(not_before=timezone.now()) and task.assignee_bot_id:
            update_task(actor=actor, task_id=task.id, assignee_bot_id=None, status=TaskStatus.TODO)


def trigger_dispatch(kind: str) -> None:
    """Dispatch after any write to a Task, because undo and the trash change Tasks too."""
    if kind == "task":
        send_task("dispatch")


def _enqueue_run(actor: Member, task: Task) -> None:
    chain, depth = _get_chain_and_depth(actor)
    TaskRun.objects.create(
        workspace_id=task.workspace_id,
        task=task,
        bot_id=task.assignee_bot_id,
        user_id=actor.user_id,
        chain=chain,
        depth=depth,
    )


def _get_chain_and_depth(actor: Member) -> tuple[UUID, int]:
    if actor.bot_context is None:
        return uuid4(), 1
    execution_id = actor.bot_context.execution_id
    if parent := TaskRun.objects.filter(execution_id=execution_id).first():
        chain, depth = parent.chain, parent.depth + 1
    else:  # A chat's resumed turn continues the chain of the turn that a person started.
        origin_ids = Execution.objects.filter(pk=execution_id).values_list("origin_id", flat=True)
        # Hashed, because the team can read the chain, and the turn is private.
        chain, depth = uuid5(origin_ids.first() or execution_id, "chain"), 1
    if depth > MAX_DEPTH:
        raise ConflictError(
            f"Work can be handed on at most {MAX_DEPTH} times in a row. Do it yourself."
        )
    execute_query("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", str(chain))
    if TaskRun.objects.filter(chain=chain).count() >= MAX_RUNS_PER_CHAIN:
        raise ConflictError(f"One request can lead to at most {MAX_RUNS_PER_CHAIN} Task runs.")
    return chain, depth


def _stop_runs(runs: list[TaskRun]) -> None:
    for run in runs:
        state = State.STOPPING if run.state in ACTIVE_STATES else State.ENDED
        TaskRun.objects.filter(pk=run.id).update(state=state)
        if run.state == State.RUNNING and run.execution_id:
            signal_stop(run.execution_id)
