from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from engine.access import list_recent_chats
from workspaces.access import access_member
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import Member
from workspaces.views.parameters import get_int_parameter

DEFAULT_CHAT_COUNT = 30


def build_chat_list_context(
    member: Member, path: str, chat_count: int = DEFAULT_CHAT_COUNT
) -> dict[str, Any]:
    """`path` is the URL path of the page that displays the list."""
    # The first message sets the title, so a chat without a title is empty.
    chats = list(list_recent_chats(member).filter(task=None).exclude(title="")[: chat_count + 1])
    return {
        "member": member,
        "chats": [(chat, reverse("chat", args=[chat.id])) for chat in chats[:chat_count]],
        "path": path,
        "page_size": chat_count,
        "next_limit": 2 * chat_count if len(chats) > chat_count else None,
        "has_running_chat": any(chat.running for chat in chats[:chat_count]),  # type: ignore[attr-defined]
    }


def list_chats(request: HttpRequest, workspace_id: UUID) -> HttpResponse:
    member = access_member(get_authenticated_user(request), workspace_id)
    path = urlsplit(request.headers.get("HX-Current-URL", "")).path
    chat_count = get_int_parameter(request, "length") or DEFAULT_CHAT_COUNT
    return render(request, "chat/list.html", build_chat_list_context(member, path, chat_count))
