"""The chat page and its partials. The page writes through the REST API."""

from typing import Any
from uuid import UUID

from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from engine.access import access_chat, filter_own_chats, list_workspace_bots
from engine.billing.limits import MAX_MESSAGE_CHARACTERS
from engine.llm.slots import NO_MODEL_MESSAGE, resolve_slot
from engine.models import Change, Chat, ChatFile, Delegation, Tier, Variant
from engine.views import transcript
from engine.views.stats import get_latest_stats
from workspaces.access import access_member, filter_untrashed, filter_user_memberships
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import Member, Project
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter


def redirect_home(request: HttpRequest) -> HttpResponse:
    """Redirect to a new chat in the workspace where the user last sent a message."""
    user = get_authenticated_user(request)
    latest_chat = filter_own_chats(user).filter(task=None).order_by("-last_sent_at").first()
    chat_or_membership = latest_chat or filter_user_memberships(user).first()
    return (
        redirect("new_chat", chat_or_membership.workspace_id)
        if chat_or_membership
        else redirect("new_workspace")
    )


def show_new_chat(request: HttpRequest, workspace_id: UUID) -> HttpResponse:
    member = access_member(get_authenticated_user(request), workspace_id)
    project_id = get_uuid_parameter(request, "project")
    project = project_id and filter_untrashed(Project, member).filter(pk=project_id).first()
    selection = {"project": project, "bot_id": get_uuid_parameter(request, "bot")}
    return render(request, "chat/page.html", _build_page_context(member) | selection)


def show_chat(request: HttpRequest, chat_id: UUID) -> HttpResponse:
    user = get_authenticated_user(request)
    chat = access_chat(user, chat_id)
    member = access_member(user, chat.workspace_id)
    latest_turns = transcript.load_latest_turns(chat)
    context = _build_page_context(member) | _build_chat_context(chat, latest_turns)
    if chat.has_waiting_files:
        context["pending_files"] = ChatFile.objects.filter(chat=chat, is_waiting=True)
    return render(request, "chat/page.html", context | _build_role_context(member, chat))


def render_changed_turns(request: HttpRequest, chat_id: UUID) -> HttpResponse:
    chat = access_chat(get_authenticated_user(request), chat_id)
    changed_turns = transcript.load_changed_turns(
        chat, after_seq=get_int_parameter(request, "after") or 0
    )
    member = access_member(get_authenticated_user(request), chat.workspace_id)
    context = _build_chat_context(chat, changed_turns) | _build_role_context(member, chat)
    return render(request, "chat/changes.html", context)


def render_earlier_turns(request: HttpRequest, chat_id: UUID) -> HttpResponse:
    chat = access_chat(get_authenticated_user(request), chat_id)
    earlier_turns = transcript.load_latest_turns(
        chat, before_seq=get_int_parameter(request, "before")
    )
    member = access_member(get_authenticated_user(request), chat.workspace_id)
    context = {"chat": chat, "transcript": earlier_turns} | _build_role_context(member, chat)
    return render(request, "chat/turns.html", context)


def _build_role_context(member: Member, chat: Chat) -> dict[str, Any]:
    """A viewer cannot undo the shared changes that they made in an earlier role."""
    shared_changes = Change.objects.filter(
        execution__chat=chat, writes__contains=[{"shared": True}]
    )
    locked_ids = () if member.can_write else shared_changes.values_list("id", flat=True)
    return {"member": member, "locked_change_ids": set(map(str, locked_ids))}


def _build_page_context(member: Member) -> dict[str, Any]:
    slots = {
        tier: {variant: resolve_slot(tier, variant) for variant in Variant.values}
        for tier in Tier.values
    }
    return {
        "member": member,
        "bots": list_workspace_bots(member).filter(is_active=True).only("name", "is_superagent"),
        "slots": slots,
        "has_no_model": not any(slot for tier in slots.values() for slot in tier.values()),
        "no_model_message": NO_MODEL_MESSAGE,
        "max_characters": MAX_MESSAGE_CHARACTERS,
    }


def _build_chat_context(chat: Chat, chat_transcript: transcript.Transcript) -> dict[str, Any]:
    # Not `chat.project`, which raises if its owner has lost access to the project.
    project = chat.project_id and Project.objects.filter(pk=chat.project_id).first()
    selection = {"project": project, "bot_id": chat.bot_id}
    stats = get_latest_stats(chat)
    context = {"chat": chat, "transcript": chat_transcript, "stats": stats}
    return context | selection | {"waiting_turn": chat.has_changes and _find_waiting_turn(chat)}


def _find_waiting_turn(chat: Chat) -> Any:
    """Return the `execution_id` and `task_count` of the oldest turn that waits for Tasks."""
    delegations = Delegation.objects.filter(chat=chat, reported_status="").exclude(
        execution_id=None
    )
    turns = delegations.values("execution_id")
    turns = turns.annotate(task_count=Count("*"), delegated_at=Min("created_at"))
    return turns.order_by("delegated_at").first()
