"""The input for learning: user and assistant messages, without tool results or memories."""

from dataclasses import dataclass

from django.db.models import QuerySet

from engine.learning.extraction import TranscriptLine
from engine.models import Chat, Message, MessageRole
from workspaces.core.text import truncate_bytes
from workspaces.rendering.references import strip_references

SIZE_DIVISOR_BY_ROLE = {MessageRole.USER.value: 4, MessageRole.ASSISTANT.value: 24}
BATCH_SIZE = 100
LINE_OVERHEAD_BYTES = 70


@dataclass(frozen=True)
class Excerpt:
    lines: list[TranscriptLine]
    end_position: int  # The position of the last included message.
    has_more: bool

    @property
    def new_user_texts(self) -> list[str]:
        return [line.text for line in self.lines if line.role == MessageRole.USER and line.is_new]


def has_two_turns(chat: Chat) -> bool:
    return _filter_messages(chat).filter(role=MessageRole.USER)[:2].count() == 2


def _filter_messages(chat: Chat) -> QuerySet[Message]:
    """Onnie, not the person, wrote the message that starts a turn with Task results."""
    messages = Message.objects.filter(chat=chat, in_consultation=False)
    return messages.exclude(
        role=MessageRole.USER, tool_call_id="", execution__origin_id__isnull=False
    )


def load_excerpt(chat: Chat, after_seq: int, max_bytes: int) -> Excerpt:
    messages = _filter_messages(chat).filter(role__in=SIZE_DIVISOR_BY_ROLE)
    messages = messages.exclude(content="").only("position", "role", "content", "created_at")
    # Include the preceding reply, which a "yes" or a "no" refers to.
    previous_messages = messages.filter(position__lte=after_seq, position__gt=chat.recorded_from)
    next_messages = list(
        messages.filter(position__gt=after_seq).order_by("position")[: BATCH_SIZE + 1]
    )
    lines, end_seq, remaining_bytes = [], after_seq, max_bytes
    for message in [*previous_messages.order_by("-position")[:1], *next_messages[:BATCH_SIZE]]:
        max_text_bytes = max_bytes // SIZE_DIVISOR_BY_ROLE[message.role]
        text = _truncate_middle(strip_references(message.content), max_text_bytes)
        remaining_bytes -= len(text.encode()) + LINE_OVERHEAD_BYTES
        if remaining_bytes < 0 and end_seq > after_seq:
            break
        position = message.position or 0
        local_date = chat.user.get_local_date(message.created_at)
        lines.append(TranscriptLine(message.role, text, local_date, position > after_seq))
        end_seq = max(end_seq, position)
    return Excerpt(
        lines, end_seq, has_more=bool(next_messages) and end_seq < (next_messages[-1].position or 0)
    )


def _truncate_middle(text: str, max_bytes: int) -> str:
    """Keep both ends of `text`: a user's own words come before or after a long paste."""
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    return truncate_bytes(text, max_bytes // 2) + data[-max_bytes // 2 :].decode(errors="ignore")
