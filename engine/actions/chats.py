from typing import TypedDict, Unpack
from uuid import UUID

from django.db import transaction

from engine.access import access_bot, lock_own_chat
from engine.executions.chat_writer import get_chat_group, open_chat_writer
from engine.executions.signals import send_task, signal_stop
from engine.models import Chat, Execution, Status, TaskRun
from engine.models.executions import OPEN_FILTER
from engine.models.task_runs import State
from workspaces.access import access_member
from workspaces.actions.writes import check_project
from workspaces.core.errors import ConflictError
from workspaces.db.prepared import build_inserts, execute_writes, get_first_or_404
from workspaces.models import Member, User
from workspaces.realtime.event_loop import broadcast_on_commit


class ChatFields(TypedDict, total=False):
    title: str
    tier: str
    off_record: bool
    project_id: UUID | None


def create_chat(*, actor: Member, bot_id: UUID | None = None, **fields: Unpack[ChatFields]) -> Chat:
    bot = access_bot(actor, bot_id)
    chat = Chat(workspace_id=actor.workspace_id, user_id=actor.user_id, bot=bot, **fields)
    check_project(chat.workspace_id, chat.project_id, lock=False)
    chat.validate()
    execute_writes(*build_inserts([chat]))
    return chat


@transaction.atomic
def update_chat(
    *, user: User, chat_id: UUID, bot_id: UUID | None = None, **fields: Unpack[ChatFields]
) -> Chat:
    chat = get_first_or_404(lock_own_chat(user.id, chat_id))
    changes = {name: value for name, value in fields.items() if value != ""}
    if bot_id and bot_id != chat.bot_id:
        if chat.last_seq:
            raise ConflictError("A chat keeps its bot once a message is sent. Start a new chat.")
        changes["bot"] = access_bot(access_member(user, chat.workspace_id), bot_id)
    if (project_id := fields.get("project_id", chat.project_id)) != chat.project_id:
        check_project(chat.workspace_id, project_id, lock=False)
        changes |= {"overview": "", "memory_ids": None}
    if chat.off_record and fields.get("off_record") is False:  # Earlier messages stay excluded.
        changes |= dict.fromkeys(["recorded_from", "learned_seq", "condensed_seq"], chat.last_seq)
    for name, value in changes.items():
        setattr(chat, name, value)
    chat.validate()
    chat.save(update_fields=changes)
    broadcast_on_commit(get_chat_group(chat_id), {"type": "settings.changed"})
    return chat


@transaction.atomic
def delete_chat(*, user: User, chat_id: UUID) -> None:
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        if writer.chat.task_id and _has_active_run(writer.chat):
            raise ConflictError("A bot is running in this thread. Cancel its Task first.")
        running_executions = Execution.objects.filter(chat_id=chat_id, status=Status.RUNNING)
        for execution in running_executions.exclude(worker=None):
            signal_stop(execution.id)
        writer.chat.delete()
    transaction.on_commit(lambda: send_task("delete_files"))
    broadcast_on_commit(get_chat_group(chat_id), {"type": "recheck"})


def _has_active_run(thread: Chat) -> bool:
    runs = TaskRun.objects.filter(task=thread.task_id, user=thread.user_id, bot=thread.bot_id)
    open_executions = Execution.objects.filter(OPEN_FILTER, chat=thread)
    return runs.filter(state=State.WAITING).exists() or open_executions.exists()
