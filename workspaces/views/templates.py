from itertools import islice
from uuid import UUID
from zoneinfo import ZoneInfo

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone

from workspaces import schedules
from workspaces.access import filter_untrashed
from workspaces.models import Member, Template
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import Context, ResultPage, workspace_view
from workspaces.views.tasks import TASK_CHOICES, format_assignee_value

UPCOMING_RUN_COUNT = 5


@workspace_view("templates/list.html")
def list_templates(request: HttpRequest, member: Member) -> Context:
    result_page = ResultPage.from_queryset(
        filter_untrashed(Template, member).defer("description").order_by("title", "id"), request
    )
    rows = [
        (template, template.schedule and schedules.describe_schedule(template.schedule))
        for template in result_page.rows
    ]
    return {"result_page": result_page, "rows": rows}


@workspace_view("templates/template.html")
def show_template(request: HttpRequest, member: Member, id: UUID) -> Context:
    template = get_object_or_404(
        filter_untrashed(Template, member).select_related("scheduler__user", "project"), pk=id
    )
    context = {
        "template": template,
        "assignee": DisplayNameLookup(member).get_assignee_name(template),
    }
    if not template.schedule:
        return context
    run_times = islice(
        schedules.iterate_due_times(template.schedule, template.time_zone, timezone.now()),
        UPCOMING_RUN_COUNT,
    )
    local_times = [
        f"{run_time.astimezone(ZoneInfo(template.time_zone)):%a %d %b %Y, %H:%M %Z}"
        for run_time in run_times
    ]
    return context | {
        "schedule_text": schedules.describe_schedule(template.schedule),
        "next_runs": local_times,
    }


@workspace_view("templates/edit.html", is_writer_only=True)
def edit_template(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    if id is None:
        return TASK_CHOICES
    template = get_object_or_404(filter_untrashed(Template, member), pk=id)
    selected_values = {
        "project_id": template.project_id,
        "assignee": format_assignee_value(template),
    }
    return TASK_CHOICES | selected_values | {"template": template, "task": template}
