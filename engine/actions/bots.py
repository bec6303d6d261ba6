from typing import TypedDict, Unpack
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from engine.formats import bot_md
from engine.models import Bot
from workspaces.access import filter_untrashed, get_for_update, require_role
from workspaces.actions.inbox import notify_task_unassigned
from workspaces.actions.tasks import update_task
from workspaces.actions.writes import create_item, record_writes, update_item
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query, open_user_transaction
from workspaces.models import Member, Role, Task
from workspaces.models.load_tracking import collect_loaded_items
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.visibility import restrict_reads


class BotFields(TypedDict, total=False):
    name: str
    avatar: str
    purpose: str
    onnie_md: str
    is_active: bool
    allowed_tools: list[str] | None
    allowed_skills: list[str] | None
    accept_delegated_work: bool
    default_model_variant: str
    record_approval_threshold: int


@transaction.atomic
def create_bot(*, actor: Member, **fields: Unpack[BotFields]) -> Bot:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    return create_item(actor, Bot(workspace_id=actor.workspace_id, **fields))


@transaction.atomic
def update_bot(
    *, actor: Member, bot_id: UUID, version: UUID | None = None, **fields: Unpack[BotFields]
) -> Bot:
    bot = get_for_update(filter_untrashed(Bot, actor), bot_id)
    require_role(actor, Role.EDITOR, Role.ADMIN)
    allow_lists = (fields.get("allowed_tools"), fields.get("allowed_skills"))
    if bot.is_superagent and (allow_lists != (None, None) or fields.get("is_active") is False):
        raise ValidationError(f"{bot} is always active, and has every tool and skill.")
    return update_item(actor, bot, fields, version)


def import_bot(*, actor: Member, file: bytes) -> Bot:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    fields = bot_md.parse_bot(file)
    match list(filter_untrashed(Bot, actor).filter(name__iexact=fields["name"])[:2]):
        case []:
            return create_bot(actor=actor, **fields)
        case [bot]:
            return update_bot(actor=actor, bot_id=bot.id, **fields)
    raise ConflictError(
        f"Several bots are called {fields['name']}. Rename one, or the one in the file."
    )


def access_deletable_bot(actor: Member, bot_id: UUID) -> Bot:
    bot = get_for_update(filter_untrashed(Bot, actor), bot_id)
    require_role(actor, Role.EDITOR, Role.ADMIN)
    if bot.is_superagent:
        raise ConflictError(f"{bot} cannot be deleted.")
    return bot


@transaction.atomic
def delete_bot(*, actor: Member, bot_id: UUID) -> Bot:
    """Move the bot to the trash. Its chats stay readable and its ledger entries still count."""
    bot = access_deletable_bot(actor, bot_id)
    _unassign_tasks(actor, bot)
    for (user_id,) in execute_query("SELECT DISTINCT onnie.hidden_task_readers(%s)", bot.id):
        # Only a project's member can write its Tasks. They are neither undone nor a chat's sources.
        with (
            open_user_transaction(user_id),
            restrict_reads(None),
            record_writes(),
            collect_loaded_items(),
        ):
            _unassign_tasks(actor, bot)
    return update_item(actor, bot, {"trashed_at": timezone.now()})


def _unassign_tasks(actor: Member, bot: Bot) -> None:
    assigned_tasks = filter_untrashed(Task, actor).filter(
        assignee_bot_id=bot.id, status__in=OPEN_STATUSES
    )
    for task_id in assigned_tasks.order_by("pk").values_list("id", flat=True):
        notify_task_unassigned(
            actor, update_task(actor=actor, task_id=task_id, assignee_bot_id=None)
        )
