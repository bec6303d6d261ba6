"""Approval of a tool call that moves an item, if that changes who can read the item."""

from uuid import UUID

from django.template.defaultfilters import pluralize

from engine.executions.audience import build_project_sources, load_audiences
from engine.toolkit.context import ToolContext
from workspaces.models import Member, Page, Project, Versioned
from workspaces.page_tree import count_descendants
from workspaces.visibility import get_move_access_change, get_project_id

MAX_LISTED_MEMBERS = 10


def require_move_approval(ctx: ToolContext, item: Versioned, old_project_id: UUID | None) -> None:
    """Call after `item` has been stored in its new project."""
    ctx.record_sources(build_project_sources([old_project_id]))
    new_project_id = get_project_id(item)
    change = get_move_access_change(item.workspace_id, old_project_id, new_project_id)
    access_effects = [
        f"{verb} access {preposition} {_format_members(members)}"
        for verb, preposition, members in [
            ("give", "to", change.gaining),
            ("remove", "from", change.losing),
        ]
        if members
    ]
    if access_effects:
        [audience] = load_audiences([new_project_id])
        names = Project.objects.values_list("name", flat=True)
        destination_text = (
            f"to “{names.get(pk=new_project_id)}”" if new_project_id else "out of its project"
        )
        subject = f"“{item}”"
        if isinstance(item, Page) and (subpage_count := count_descendants(item.id)):
            subject += f" with its {subpage_count:,} subpage{pluralize(subpage_count)}"
        ctx.require_exact_approval(
            f"Move {subject} {destination_text}, and {' and '.join(access_effects)}", audience
        )


def _format_members(members: list[Member]) -> str:
    names = ", ".join(map(str, members[:MAX_LISTED_MEMBERS]))
    omitted_count = len(members) - MAX_LISTED_MEMBERS
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names
