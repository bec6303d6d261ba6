from typing import Any
from uuid import UUID

from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from workspaces.access import filter_untrashed
from workspaces.actions.project_members import can_manage_access
from workspaces.models import (
    AccessEvent,
    File,
    Member,
    Page,
    Project,
    ProjectItem,
    ProjectMember,
    Table,
    Task,
)
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import Context, ResultPage, workspace_view
from workspaces.views.parameters import get_uuid_parameter
from workspaces.visibility import list_orphaned_project_ids

MAX_ITEMS_PER_KIND = 8


def _get_item_querysets(member: Member) -> dict[str, QuerySet[Any]]:
    return {
        "pages": filter_untrashed(Page, member).defer("body"),
        "tables": filter_untrashed(Table, member),
        "files": filter_untrashed(File, member),
        "tasks": filter_untrashed(Task, member)
        .filter(status__in=OPEN_STATUSES)
        .defer("description"),
    }


@workspace_view("projects/list.html")
def list_projects(request: HttpRequest, member: Member) -> Context:
    result_page = ResultPage.from_queryset(
        filter_untrashed(Project, member).defer("onnie_md").order_by("name", "id"), request
    )
    counts = {
        kind: dict(
            items.filter(project__in=result_page.rows)
            .values_list("project")
            .annotate(count=Count("*"))
        )
        for kind, items in _get_item_querysets(member).items()
        if kind != "files"
    }
    rows = [
        (project, {kind: counts[kind].get(project.id, 0) for kind in counts})
        for project in result_page.rows
    ]
    return {
        "result_page": result_page,
        "rows": rows,
        "orphan_ids": list_orphaned_project_ids(member),
    }


@workspace_view("projects/project.html")
def show_project(request: HttpRequest, member: Member, id: UUID) -> Context:
    project = get_object_or_404(filter_untrashed(Project, member), pk=id)
    context: Context = {"project": project}
    if project.is_private:
        display_names = DisplayNameLookup(member)
        takeover_events = _filter_access_events(project).filter(action=AccessEvent.Action.TOOK_OVER)
        context["member_names"] = [entry.user.display_name for entry in _filter_entries(project)]
        context["takeovers"] = [
            (event, _describe_event(event, display_names)) for event in takeover_events
        ]
    return context | {
        kind: ResultPage(
            list(project_items.order_by("-updated_at")[:MAX_ITEMS_PER_KIND]),
            0,
            project_items.count(),
        )
        for kind, items in _get_item_querysets(member).items()
        for project_items in [items.filter(project=project)]
    }


@workspace_view("projects/access.html")
def show_project_access(request: HttpRequest, member: Member, id: UUID) -> Context:
    """Also shows a trashed project, since an admin cannot tell that before taking it over."""
    project = get_object_or_404(Project, workspace=member.workspace_id, pk=id)
    display_names, entries = DisplayNameLookup(member), list(_filter_entries(project))
    member_ids = {entry.user_id for entry in entries}
    result_page = ResultPage.from_queryset(_filter_access_events(project), request)
    return {
        "project": project,
        "can_manage": not project.trashed_at and can_manage_access(member, project),
        "entries": entries,
        "candidates": [
            entry for entry in display_names.members.items() if entry[0] not in member_ids
        ],
        "result_page": result_page,
        "events": [(event, _describe_event(event, display_names)) for event in result_page.rows],
    }


def _filter_entries(project: Project) -> QuerySet[ProjectMember]:
    return project.members.select_related("user").order_by("created_at")


def _filter_access_events(project: Project) -> QuerySet[AccessEvent]:
    return project.access_events.order_by("-created_at")


def _describe_event(event: AccessEvent, display_names: DisplayNameLookup) -> str:
    actor_name, user_name = (
        display_names.get_name(id, None) for id in (event.actor_id, event.user_id)
    )
    return f"{actor_name} {event.get_action_display()} {user_name}".strip()


def paginate_recent_items(request: HttpRequest, items: QuerySet[ProjectItem]) -> ResultPage:
    if project_id := get_uuid_parameter(request, "project"):
        items = items.filter(project=project_id)
    joined_items = items.select_related("project").defer("project__onnie_md")
    return ResultPage.from_queryset(joined_items.order_by("-updated_at"), request)
