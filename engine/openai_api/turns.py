"""Each completion is one turn in a new off-the-record chat."""

from typing import Any, Literal
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import QuerySet, Sum

from engine.access import lock_own_chat
from engine.actions.chats import create_chat, delete_chat
from engine.actions.turns import add_earlier_turns, send_message, stop_execution
from engine.executions.audience import build_memory_sources
from engine.executions.chat_writer import open_chat_writer
from engine.models import Bot, Chat, ChatFile, Execution, LedgerEntry
from memory.access import filter_visible_memories
from memory.models import Scope
from memory.text.distinctive import ReuseDetector
from memory.text.terms import extract_terms
from workspaces.access import access_member, filter_user_memberships
from workspaces.core.text import truncate_text
from workspaces.models import Member, User

MAX_MESSAGES = 10_000


class ModelNotFoundError(ValidationError):
    pass


class ContentPart(msgspec.Struct):
    type: str
    text: str = ""


class RequestMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type != "text" for part in self.content):
            raise ValidationError("Only text can be sent here. Attach files through /api/v1/.")
        return "\n".join(part.text for part in self.content)


class StreamOptions(msgspec.Struct):
    include_usage: bool | None = False


class CompletionRequest(msgspec.Struct):
    model: str
    messages: list[RequestMessage]
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: int | None = None
    functions: list[Any] | None = None
    tools: list[Any] | None = None
    response_format: dict[str, Any] | None = None


def _filter_user_bots(user: User) -> QuerySet[Bot]:
    workspace_ids = filter_user_memberships(user).values("workspace")
    bots = Bot.objects.filter(workspace__in=workspace_ids, trashed_at=None, is_active=True)
    return bots.select_related("workspace").defer("onnie_md")


def _serialize_model(bot: Bot) -> dict[str, Any]:
    fields = {"id": str(bot.id), "name": bot.name, "owned_by": bot.workspace.name}
    return fields | {"object": "model", "created": int(bot.created_at.timestamp())}


def list_models(user: User) -> dict[str, Any]:
    bots = _filter_user_bots(user).order_by("created_at")
    return {"object": "list", "data": [_serialize_model(bot) for bot in bots]}


def get_model(user: User, name: str) -> dict[str, Any]:
    return _serialize_model(_get_bot_by_name(user, name))


def _get_bot_by_name(user: User, name: str) -> Bot:
    normalized_name = name.casefold()
    matching_bots = [
        bot
        for bot in _filter_user_bots(user)
        if normalized_name in (str(bot.id), bot.name.casefold())
    ]
    if len(matching_bots) != 1:
        error_prefix = "Several of your bots have" if matching_bots else "None of your bots has"
        excerpt = truncate_text(name, 100)
        raise ModelNotFoundError(f"{error_prefix} the name or id “{excerpt}”. See /v1/models.")
    return matching_bots[0]


def start_completion(user: User, request: CompletionRequest) -> tuple[Chat, UUID]:
    response_type = (request.response_format or {}).get("type", "text")
    if request.tools or request.functions or response_type != "text":
        raise ValidationError("A bot has its own tools, and takes no tools or response_format.")
    if request.n not in (None, 1):
        raise ValidationError("A bot gives one answer, so n must be 1.")
    messages = [message for message in request.messages if message.role in ("user", "assistant")]
    if not 0 < len(messages) <= MAX_MESSAGES or messages[-1].role != "user":
        reason = f"Send up to {MAX_MESSAGES:,} messages, of which the last is the user's."
        raise ValidationError(reason)
    # System messages are sent as user text, so the bot's own instructions take precedence.
    instructions = [
        request_message.text
        for request_message in request.messages
        if request_message.role in ("system", "developer")
    ]
    greeting_messages = (
        [RequestMessage("user", "Hello.")] if messages[0].role == "assistant" else []
    )
    *earlier_messages, last_message = greeting_messages + messages
    bot = _get_bot_by_name(user, request.model)
    member = access_member(user, bot.workspace_id)
    chat = create_chat(actor=member, bot_id=bot.id, off_record=True)
    history = [(message.role, message.text) for message in earlier_messages]
    add_earlier_turns(user=user, chat_id=chat.id, messages=history)
    _record_quoted_memories(member, chat, [text for role, text in history if role == "assistant"])
    content = "\n\n".join(filter(None, [*instructions, last_message.text]))
    execution_id = send_message(user=user, chat_id=chat.id, content=content)
    chat.refresh_from_db(fields=["last_seq"])
    return chat, execution_id


def _record_quoted_memories(member: Member, chat: Chat, replies: list[str]) -> None:
    """Record personal memories that an earlier request, in a deleted chat, put into `replies`."""
    personal_memories = (
        filter_visible_memories(member).filter(scope=Scope.USER).only("scope", "content")
    )
    if not (replies and personal_memories.exists()):
        return
    detector = ReuseDetector(text := "\n".join(replies))
    candidates = personal_memories.filter(terms__overlap=extract_terms(text))
    quoted_memories = [memory for memory in candidates if detector.detect_reuse(memory.content)]
    with open_chat_writer(lock_own_chat(member.user_id, chat.id)) as writer:
        writer.add_sources(build_memory_sources(quoted_memories, is_recalled=False))


def finish_completion(user: User, chat_id: UUID, execution_id: UUID) -> dict[str, int]:
    """Return the token usage. Delete the chat, unless it has changes, an approval or files."""
    calls = LedgerEntry.objects.filter(execution__chat=chat_id)
    usage = calls.aggregate(
        prompt_tokens=Sum("input_tokens", default=0),
        completion_tokens=Sum("output_tokens", default=0),
    )
    # Locked, so that no tool can write between this check and the deletion.
    for chat in lock_own_chat(user.id, chat_id):
        execution = Execution.objects.filter(pk=execution_id).first()
        has_files = ChatFile.objects.filter(chat=chat_id).exists()
        if execution and not (chat.has_changes or execution.awaits_approval or has_files):
            delete_chat(user=user, chat_id=chat_id)
        elif execution and execution.status == "running":  # The client has disconnected.
            stop_execution(user=user, execution_id=execution_id)
    return usage | {"total_tokens": sum(usage.values())}
