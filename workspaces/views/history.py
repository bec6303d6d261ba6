"""The version history of an item and its diffs, shared by pages and the admin."""

from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from workspaces.models import Member
from workspaces.rendering.diff import render_diff
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import Context, ResultPage
from workspaces.views.parameters import get_uuid_parameter


def build_history_context(request: HttpRequest, member: Member, item: Any) -> Context:
    versions, display_names = item.history.order_by("-history_id"), DisplayNameLookup(member)
    selected_version = get_object_or_404(
        versions, version=get_uuid_parameter(request, "version") or item.version
    )
    previous_version = versions.filter(history_id__lt=selected_version.history_id).first()
    result_page = ResultPage.from_queryset(versions.defer(item.restorable_fields[-1]), request)
    return {
        "result_page": result_page,
        "versions": [
            (revision, display_names.get_author_name(revision.history_user_id, revision.via_bot_id))
            for revision in result_page.rows
        ],
        "selected_version": selected_version,
        "is_current": selected_version.version == item.version,
        "field_diffs": render_field_diffs(item, selected_version, previous_version),
    }


def render_field_diffs(
    item: Any, new_revision: Any, old_revision: Any, field_names: Iterable[str] = ()
) -> list[tuple[str, str]]:
    """Return (label, diff) for each of `field_names` (default: all) that has changed."""
    return [
        (item._meta.get_field(name).verbose_name, render_diff(new_text, old_text))
        for name in field_names or item.restorable_fields
        if (new_text := _format_field(new_revision, name))
        != (old_text := _format_field(old_revision, name))
    ]


def _format_field(version: Any, name: str) -> str:
    match value := getattr(version, name, ""):
        case list():
            return ", ".join(value) or "none"
        case bool():
            return "yes" if value else "no"
    return "all" if value is None else str(value)
