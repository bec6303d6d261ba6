"""Starts, resumes and stops Task runs, and fires schedules. Safe to run concurrently."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID, uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils import timezone

from engine.access import lock_own_chat
from engine.actions.turns import answer_input_request, stop_execution
from engine.executions import lifecycle, task_status
from engine.executions.audience import find_narrower_sources, load_audiences
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.task_status import enqueue_owner_email
from engine.executions.untrusted import join_spans
from engine.models import Bot, Chat, Execution, Kind, Message, MessageRole, Reason, Status, TaskRun
from engine.models.executions import OPEN_FILTER
from engine.models.task_runs import ACTIVE_STATES, State
from engine.task_runs import briefs, delegation
from engine.task_runs.reports import report_task_result
from engine.worker.priority import wait_for_interactive_runs
from workspaces.actions.tasks import set_status
from workspaces.actions.templates import report_schedule_failure, run_due_template
from workspaces.core.errors import format_error
from workspaces.db.transactions import CONNECTION_ERRORS, execute_query, open_user_transaction
from workspaces.models import BotContext, Member, Task, TaskStatus, Template, User

logger = logging.getLogger(__name__)

RETRY_DELAY = timedelta(minutes=1)
_dispatch_lock, _dispatch_request_event = threading.Lock(), threading.Event()


def dispatch_all() -> None:
    """Dispatch in one thread per process, and repeat if another thread requested it meanwhile."""
    _dispatch_request_event.set()
    while _dispatch_request_event.is_set() and _dispatch_lock.acquire(blocking=False):
        try:
            _dispatch_request_event.clear()
            _poll_once()
        finally:
            _dispatch_lock.release()


def _poll_once() -> None:
    concurrency_limits = (settings.ONNIE_TASK_RUNS, settings.ONNIE_WORKER_THREADS // 4)
    # Indexed by the step number from `due_work`. Each handler is followed by its fallbacks.
    steps: list[list[Callable[[UUID], None]]] = [
        [_stop_run],
        [report_task_result],
        [_trigger_schedule, _report_schedule_failure],
        [_start_run, _fail_run, _postpone_run],
        [delegation.cancel_child_task],
        [delegation.resume_chat],
    ]
    wait_for_interactive_runs()
    due_work = execute_query("SELECT * FROM onnie.due_work(%s, %s)", *concurrency_limits)
    connection.close()
    for step, id, owner_id in due_work:
        wait_for_interactive_runs()
        for handler in steps[step]:
            if _try_step(owner_id, handler, id):
                break


def _try_step(owner_id: UUID, step: Callable[[UUID], None], id: UUID) -> bool:
    """Run `step` in its own transaction, to isolate errors. Return False to try its fallback."""
    try:
        with open_user_transaction(owner_id):
            step(id)
    except CONNECTION_ERRORS:
        logger.warning("Dispatch of %s hit a database error and will be retried.", id)
    except Exception:
        logger.exception("Dispatch failed on %s", id)
        return False
    return True


def _stop_run(run_id: UUID) -> None:
    for run in TaskRun.objects.filter(pk=run_id).exclude(state=State.ENDED):
        if run.has_reassigned and not task_status.is_cancelled(run, _find_task(run)):
            return  # Its bot reassigned the Task, and has not posted its reply yet.
        open_executions = Execution.objects.filter(OPEN_FILTER)
        if run.execution_id and open_executions.filter(pk=run.execution_id).exists():
            stop_execution(user=User(pk=run.user_id), execution_id=run.execution_id)
        # Unless the Task has been restored since.
        elif task_status.is_cancelled(run, task := task_status.lock_task(run.task_id)):
            _end_run(run)
            if task and task.trashed_at and task.is_open and run.state == State.WAITING:
                set_status(task_status.get_run_actor(run), task, TaskStatus.CANCELLED)


def _trigger_schedule(template_id: UUID) -> None:
    if (scheduler := _get_scheduler(template_id)) is None:
        return
    try:
        run_due_template(actor=scheduler, template_id=template_id)
    except ValidationError as error:
        _report_schedule_failure(template_id, format_error(error))


def _report_schedule_failure(
    template_id: UUID, cause: str = "Something went wrong inside Onnie."
) -> None:
    if (scheduler := _get_scheduler(template_id)) is None:
        return
    if task := report_schedule_failure(actor=scheduler, template_id=template_id, cause=cause):
        transaction.on_commit(lambda: enqueue_owner_email(task.id, scheduler.user_id))


def _get_scheduler(template_id: UUID) -> Member | None:
    """Return the schedule's owner as an unattended actor, whose own Inbox gets notices too."""
    scheduler_ids = Template.objects.filter(pk=template_id).values("scheduler")
    schedulers = Member.objects.filter(pk__in=scheduler_ids, user__evaluation_id=None)
    if scheduler := schedulers.first():
        scheduler.bot_context = BotContext(None, uuid4(), unattended=True)
    return scheduler


def _start_run(run_id: UUID) -> None:
    """Start a queued run, or resume one that waits for its delegations."""
    startable_runs = TaskRun.objects.filter(pk=run_id, state__in=[State.QUEUED, State.WAITING])
    if (run := startable_runs.first()) is None or not run.task_id or not run.bot_id:
        return
    # Serialise dispatchers per workspace, so that `ONNIE_TASK_RUNS` is not exceeded.
    execute_query("SELECT pg_advisory_xact_lock(hashtextextended(%s, 1))", str(run.workspace_id))
    thread, _ = Chat.objects.get_or_create(
        workspace_id=run.workspace_id, user_id=run.user_id, task_id=run.task_id, bot_id=run.bot_id
    )
    with open_chat_writer(lock_own_chat(run.user_id, thread.id)) as writer:
        task = task_status.lock_task(run.task_id)
        if task is None:  # Deleted, or hidden from the run's owner.
            _end_run(run)
            return
        # Reload under the locks: another dispatcher may have started it.
        if (run := startable_runs.first()) is None or task_status.is_cancelled(run, task):
            return
        active_runs = TaskRun.objects.filter(task=task, state__in=ACTIVE_STATES)
        active_run = active_runs.exclude(pk=run.id).first()
        resumable_state = (State.ASKING, run.user_id)
        is_answer = active_run and (active_run.state, active_run.user_id) == resumable_state
        # The limit also counts the runs in projects that this owner cannot see.
        [(running_count,)] = execute_query("SELECT onnie.count_running_runs(%s)", run.workspace_id)
        if (active_run and not is_answer) or running_count >= settings.ONNIE_TASK_RUNS:
            return
        actor, bot = task_status.get_run_actor(run), Bot.objects.get(pk=str(run.bot_id))
        if active_run:
            _end_run(run)
            _resume_with_answer(writer, actor, task, active_run)
        elif bot.accepts_tasks and run.state == State.WAITING:
            _apply_task_settings(writer, task)
            delegation.resume_run(writer, task, run)
        elif bot.accepts_tasks:
            _create_execution(writer, actor, task, run, bot)
        else:
            _end_run(run)
            message = f"{bot} no longer accepts Tasks."
            task_status.post_run_outcome(actor, task, TaskStatus.FAILED, message)


def _create_execution(
    writer: ChatWriter, actor: Member, task: Task, run: TaskRun, bot: Bot
) -> None:
    chat = writer.chat
    for stale_execution in Execution.objects.filter(OPEN_FILTER, chat=chat, parent_execution=None):
        # Left open when its owner was last removed from the workspace.
        lifecycle.end_execution(writer, stale_execution, Status.INTERRUPTED, Reason.STOPPED)
    if chat.last_seq and _has_narrower_sources(writer, actor, task):
        # The thread stays with its owner as a chat. The next dispatch creates an empty one.
        writer.chat_changes.update(task_id=None, off_record=True)
        task_status.broadcast_run_change(task)
        return
    omitted_messages = Message.objects.filter(chat=chat, is_omitted=True)
    cutoff_time = chat.last_sent_at if chat.last_seq and not omitted_messages.exists() else None
    text, spans = briefs.build_task_message(actor, bot, task, cutoff_time)
    delegation.adopt_children(writer, task)
    execution = Execution(
        chat=chat, user_id=chat.user_id, kind=Kind.TASK_RUN, variant=bot.default_model_variant
    )
    set_status(actor, task, TaskStatus.IN_PROGRESS)
    # The brief has the whole description, so the bot may replace it without another read.
    position = lifecycle.start_execution(writer, execution, seen={str(task.id): str(task.version)})
    time_zone = actor.user.time_zone
    writer.add_message(
        execution,
        MessageRole.USER,
        text,
        position=position,
        time_zone=time_zone,
        untrusted_spans=spans,
    )
    writer.chat_changes.update(last_sent_at=timezone.now())
    _apply_task_settings(writer, task)
    TaskRun.objects.filter(pk=run.id).update(state=State.RUNNING, execution_id=execution.id)


def _apply_task_settings(writer: ChatWriter, task: Task) -> None:
    writer.chat_changes.update(title=task.title, tier=task.tier)
    if writer.chat.project_id != task.project_id:
        writer.chat_changes.update(project_id=task.project_id, overview="", memory_ids=None)


def _has_narrower_sources(writer: ChatWriter, actor: Member, task: Task) -> bool:
    """Whether the thread has read what not all current readers of `task` may read."""
    [audience] = load_audiences([task.project_id])
    return bool(find_narrower_sources(actor, writer, audience, ""))


def _resume_with_answer(writer: ChatWriter, actor: Member, task: Task, paused_run: TaskRun) -> None:
    text, spans = join_spans(briefs.format_comments(actor, task, writer.chat.last_sent_at))
    execution = Execution.objects.get(pk=str(paused_run.execution_id))
    text = text or "(The answer was deleted.)"
    answer_input_request(writer, execution, text, actor.user.time_zone, untrusted_spans=spans)
    writer.chat_changes.update(last_sent_at=timezone.now())


def _fail_run(run_id: UUID) -> None:
    run = TaskRun.objects.get(pk=run_id)
    if task := task_status.lock_task(run.task_id):
        message = "This run failed. Something went wrong inside Onnie as it started."
        actor = task_status.get_run_actor(run)
        task_status.post_run_outcome(actor, task, TaskStatus.FAILED, message)
    _end_run(run)


def _postpone_run(run_id: UUID) -> None:
    TaskRun.objects.filter(pk=run_id).update(not_before=timezone.now() + RETRY_DELAY)


def _end_run(run: TaskRun) -> None:
    TaskRun.objects.filter(pk=run.id).update(state=State.ENDED)
    task_status.broadcast_run_change(_find_task(run))  # Another run can start.


def _find_task(run: TaskRun) -> Task | None:
    """Unlike `run.task`, this does not raise if the run's owner has lost access to the Task."""
    return Task.objects.filter(pk=run.task_id).first() if run.task_id else None
