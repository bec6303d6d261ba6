"""The state of delegated Tasks, and their cancellation. See also engine.task_runs.delegation."""

from collections.abc import Collection, Iterable
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from engine.executions.signals import send_task
from engine.models import Chat, Delegation, Execution, TaskRun
from engine.models.task_runs import FINAL_REPORT_STATUSES, State
from workspaces.actions.tasks import update_task
from workspaces.db.transactions import execute_prepared
from workspaces.models import BotContext, Member, Task, TaskStatus
from workspaces.models.tasks import OPEN_STATUSES

_AWAITED_DELEGATION_SQL = (
    "SELECT FROM engine_delegations WHERE chat_id = %s AND execution_id IS NOT NULL LIMIT 1"
)


def filter_pending_tasks(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Return those that a bot has not finished. `onnie.due_work` has the same condition."""
    open_runs = TaskRun.objects.filter(task=OuterRef("pk")).exclude(state=State.ENDED)
    awaits_answer = Q(status=TaskStatus.NEEDS_INPUT, assignee_bot_id__isnull=False)
    return tasks.filter(Exists(open_runs) | awaits_answer, trashed_at=None)


def has_pending_tasks(delegations: QuerySet[Delegation]) -> bool:
    return filter_pending_tasks(Task.objects.filter(pk__in=delegations.values("task"))).exists()


def filter_run_delegations(task_id: UUID) -> QuerySet[Delegation]:
    """Return what the caller's runs of `task_id` delegated, and have no results for yet."""
    return Delegation.objects.filter(parent_task_id=task_id)


def request_chat_resume(chat: Chat) -> None:
    """Call when a turn ends: the Tasks that `chat` waits for may have ended during it."""
    if chat.has_changes and execute_prepared(_AWAITED_DELEGATION_SQL, chat.id):
        transaction.on_commit(lambda: send_task("dispatch"))


def cancel_turn_delegations(chat: Chat, execution: Execution) -> None:
    """Cancel the Tasks that the turn `execution` waits for. It then does not resume."""
    if not chat.has_changes:
        return
    delegations = Delegation.objects.filter(chat=chat, execution_id=execution.id)
    cancel_tasks(chat.user_id, list(delegations.values_list("task", flat=True)))
    release_delegations(delegations)


def release_delegations(delegations: QuerySet[Delegation]) -> None:
    """End a turn's wait for `delegations`. Those that can still get a result stay, to report it."""
    delegations.filter(reported_status__in=FINAL_REPORT_STATUSES).delete()
    delegations.update(execution_id=None)


def cancel_tasks(user_id: UUID, task_ids: Iterable[UUID]) -> None:
    """Cancel those of `task_ids` that are open and assigned to a bot, if `user_id` can write."""
    tasks = Task.objects.filter(
        pk__in=task_ids, trashed_at=None, status__in=OPEN_STATUSES, assignee_bot_id__isnull=False
    )
    # Row-level security hides the rows from a viewer's FOR UPDATE.
    for task in tasks.order_by("pk").select_for_update(no_key=True):
        actor = Member.objects.get(workspace=task.workspace_id, user=user_id)
        # In the name of the Task's bot, as when its run is stopped, so that Undo still applies.
        actor.bot_context = BotContext(task.assignee_bot_id, uuid4(), unattended=True)
        update_task(actor=actor, task_id=task.id, status=TaskStatus.CANCELLED)


def delete_undone_delegations(item_ids: Collection[UUID]) -> None:
    """Forget the caller's chats' delegations that Undo has reverted, so that no chat resumes."""
    delegations = Delegation.objects.filter(parent_task_id=None)
    if task_ids := set(delegations.values_list("task", flat=True)):
        bot_tasks = Task.objects.filter(pk=OuterRef("task"), assignee_bot_id__isnull=False)
        reverted_ids = set(map(str, item_ids))  # Stored undo data has them as strings.
        undone_ids = [id for id in task_ids if str(id) in reverted_ids]
        delegations.filter(~Exists(bot_tasks), task__in=undone_ids).delete()
