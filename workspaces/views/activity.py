from itertools import groupby
from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone

from workspaces.access import filter_untrashed
from workspaces.activity_queries import read_activity_page
from workspaces.api.activity import ActivityFilter
from workspaces.models import Member, Project
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import PAGE_SIZE, Context, workspace_view


@workspace_view("workspace/activity.html")
def show_activity(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    """Show the feed of the project `id`, or of the workspace."""
    projects = filter_untrashed(Project, member).only("name", "visibility")
    project = get_object_or_404(projects, pk=id) if id else None
    if not (filters := ActivityFilter(data=request.GET, context={"member": member})).is_valid():
        raise BadRequest(f"Invalid activity filter: {', '.join(filters.errors)}.")
    entries, cursor = read_activity_page(
        member, PAGE_SIZE, **filters.validated_data | {"project_id": id}
    )
    display_names = DisplayNameLookup(member)
    projects_by_id = {} if project else projects.in_bulk({row.event.project_id for row in entries})
    rows = [
        (entry, entry.get_actor_name(display_names), projects_by_id.get(entry.event.project_id))
        for entry in entries
    ]
    days = groupby(rows, key=lambda row: timezone.localdate(row[0].event.created_at))
    return {
        "project": project,
        "days": [(day, list(day_rows)) for day, day_rows in days],
        "next_before": cursor and str(cursor),
    }
