from uuid import UUID

from django.db.models import Count
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from engine.access import list_workspace_bots
from workspaces.access import filter_untrashed
from workspaces.models import Member, Task
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.views.base import Context, ResultPage, workspace_view


@workspace_view("bots/list.html")
def list_bots(request: HttpRequest, member: Member) -> Context:
    result_page = ResultPage.from_queryset(list_workspace_bots(member), request)
    open_tasks = filter_untrashed(Task, member).filter(status__in=OPEN_STATUSES)
    assigned_tasks = open_tasks.filter(assignee_bot_id__isnull=False)
    task_counts = dict(assigned_tasks.values_list("assignee_bot_id").annotate(count=Count("*")))
    return {
        "result_page": result_page,
        "rows": [(bot, task_counts.get(bot.id, 0)) for bot in result_page.rows],
    }


@workspace_view("bots/bot.html")
def show_bot(request: HttpRequest, member: Member, id: UUID) -> Context:
    bot = get_object_or_404(list_workspace_bots(member), pk=id)
    open_tasks = bot.tasks.filter(trashed_at=None, status__in=OPEN_STATUSES).defer("description")
    return {
        "bot": bot,
        "result_page": ResultPage.from_queryset(open_tasks.order_by("-updated_at"), request),
    }
