"""How chats, their messages and their files are indexed. `EngineConfig.ready` registers them."""

from operator import attrgetter

from django.urls import reverse

from engine.models import Chat, ChatFile, Message
from memory.knowledge.sources import SourceType

CHAT_SOURCE_TYPES = {
    "chat_file": SourceType(
        ChatFile.objects.all(),
        "text",
        get_chat_id=attrgetter("chat_id"),
    ),
    "chat": SourceType(
        Chat.objects.only("title"),
        format_text=lambda chat: "",
        get_url=lambda chat: reverse("chat", args=[chat.id]),
        get_name=attrgetter("title"),
        get_chat_id=attrgetter("id"),
        is_embedded=False,
    ),
    "message": SourceType(
        Message.objects.all(),
        "content",
        parent_field="chat",
        get_url=lambda message: reverse("chat", args=[message.chat_id]),
        get_name=attrgetter("title"),
        get_chat_id=attrgetter("chat_id"),
        is_embedded=False,
    ),
}
