"""Fetch and authorise in one step. RLS hides other users' rows; these also check membership."""

from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Exists, F, OuterRef, QuerySet
from django.shortcuts import get_object_or_404

from engine.models import Bot, Budget, Chat, Execution, McpServer, Message, Status
from workspaces.access import filter_untrashed, require_role
from workspaces.db.prepared import Select, fetch_instances, get_first_or_404
from workspaces.models import Member, Project, Role, User

_OWN_CHAT_SQL = """
    WHERE item.id = %s AND item.user_id = %s AND EXISTS (
        SELECT FROM workspaces_members
        WHERE workspace_id = item.workspace_id AND user_id = item.user_id
    )
"""
_LOCK_OWN_CHAT_QUERY = Select(
    "SELECT {item}, {bot} FROM engine_chats AS item LEFT JOIN engine_bots AS bot ON bot.id = bot_id"
    f" {_OWN_CHAT_SQL} FOR NO KEY UPDATE OF item",
    item=Chat,
    bot=Bot,
    defer={"bot.onnie_md"},
)


def filter_own_chats(user: User | UUID) -> QuerySet[Chat]:
    workspace_ids = Member.objects.filter(user=user).values("workspace")
    return Chat.objects.filter(user=user, workspace__in=workspace_ids)


def access_chat(user: User, chat_id: UUID) -> Chat:
    return get_first_or_404(fetch_instances(Chat, _OWN_CHAT_SQL, chat_id, user.id))


def lock_own_chat(user_id: UUID, chat_id: UUID) -> list[Chat]:
    """Return the chat with its bot, or nothing if it is deleted or `user_id` has lost access."""
    for chat, bot in _LOCK_OWN_CHAT_QUERY.fetch(chat_id, user_id):
        chat.bot = bot
        return [chat]
    return []


def find_chat_project_id(chat: Chat) -> UUID | None:
    """Return the chat's project, unless it is in the trash or now hidden from the chat's owner."""
    project_ids = Project.objects.filter(trashed_at=None).values_list("id", flat=True)
    return project_ids.filter(pk=chat.project_id).first() if chat.project_id else None


def list_recent_chats(member: Member) -> QuerySet[Chat]:
    started_executions = Execution.objects.exclude(started_at=None)
    running_executions = started_executions.filter(chat=OuterRef("pk"), status=Status.RUNNING)
    chats = Chat.objects.filter(user_id=member.user_id, workspace_id=member.workspace_id)
    return chats.annotate(running=Exists(running_executions)).order_by("-last_sent_at")


def filter_own_executions(user: User) -> QuerySet[Execution]:
    return Execution.objects.filter(user=user, chat__workspace__member__user=user)


def access_execution(user: User, execution_id: UUID) -> Execution:
    return get_object_or_404(filter_own_executions(user), pk=execution_id)


def list_chat_messages(chat: Chat) -> QuerySet[Message]:
    """Return the messages of `chat` in history order, followed by the queued ones."""
    withdrawn_filter = {"position": None, "execution__status": Status.INTERRUPTED}
    messages = Message.objects.filter(chat=chat, in_consultation=False).exclude(**withdrawn_filter)
    return messages.order_by(F("position").asc(nulls_last=True), "created_at")


def list_workspace_bots(member: Member) -> QuerySet[Bot]:
    return filter_untrashed(Bot, member).order_by("created_at")


def access_bot(member: Member, bot_id: UUID | None) -> Bot:
    """Return the active bot `bot_id`, or the Superagent if `bot_id` is None."""
    if bot_id:
        bot = get_object_or_404(filter_untrashed(Bot, member), pk=bot_id)
        if not bot.is_active:
            raise ValidationError(f"{bot} is not active.")
        return bot
    sql_clauses = "WHERE workspace_id = %s AND is_superagent"
    return get_first_or_404(fetch_instances(Bot, sql_clauses, member.workspace_id))


def filter_consultations(execution_id: UUID) -> QuerySet[Execution]:
    return Execution.objects.filter(parent_execution=execution_id).select_related("bot")


def access_consultable_bot(member: Member, bot_id: UUID) -> Bot:
    if (bot := access_bot(member, bot_id)).is_superagent:
        raise ValidationError("That is you. Answer it yourself.")
    return bot


def list_workspace_budgets(member: Member) -> QuerySet[Budget]:
    require_role(member, Role.ADMIN)
    return Budget.objects.filter(workspace_id=member.workspace_id).order_by("created_at")


def list_mcp_servers(member: Member) -> QuerySet[McpServer]:
    return McpServer.objects.filter(workspace_id=member.workspace_id).order_by("name")
