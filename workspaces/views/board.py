from dataclasses import dataclass
from typing import Any

from django.core.exceptions import BadRequest
from django.db.models import Count, F, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from workspaces.access import filter_untrashed
from workspaces.models import Member, Task, TaskStatus
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import Context, workspace_view
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter, parse_uuid

DEFAULT_LANE_LIMIT = 25
MAX_LANE_LIMIT = 400
CARD_FIELDS = (
    "id",
    "title",
    "status",
    "priority",
    "due_date",
    "assignee_user_id",
    "assignee_bot_id",
)


@dataclass(frozen=True)
class Lane:
    status: str
    label: str
    total: int
    cards: list[dict[str, Any]]

    @property
    def hidden_count(self) -> int:
        return self.total - len(self.cards)

    @property
    def next_limit(self) -> str:
        limit = 2 * len(self.cards)
        return f"{self.status}:{limit}" if limit <= MAX_LANE_LIMIT else ""


@workspace_view("tasks/board.html")
def show_board(request: HttpRequest, member: Member) -> Context:
    tasks, display_names = (
        _filter_tasks(request, filter_untrashed(Task, member)),
        DisplayNameLookup(member),
    )
    totals = dict(tasks.values_list("status").annotate(count=Count("*")))
    latest_tasks = tasks.order_by("-updated_at").values(
        *CARD_FIELDS,
        "updated_at",
        project_name=F("project__name"),
        project_visibility=F("project__visibility"),
    )
    first_queryset, *other_querysets = (
        latest_tasks.filter(status=status)[: _get_lane_limit(request, status)]
        for status in TaskStatus.values
    )
    cards = [
        _build_card(task, display_names)
        for task in first_queryset.union(*other_querysets, all=True).order_by("-updated_at")
    ]
    lanes = [
        Lane(
            status,
            str(label),
            totals.get(status, 0),
            [card for card in cards if card["status"] == status],
        )
        for status, label in TaskStatus.choices
    ]
    return {
        "lanes": lanes,
        "display_names": display_names,
        "assignee": request.GET.get("assignee", ""),
    }


def _get_lane_limit(request: HttpRequest, status: str) -> int:
    return min(get_int_parameter(request, status) or DEFAULT_LANE_LIMIT, MAX_LANE_LIMIT)


def _filter_tasks(request: HttpRequest, tasks: QuerySet[Task]) -> QuerySet[Task]:
    if project_id := get_uuid_parameter(request, "project"):
        tasks = tasks.filter(project=project_id)
    match request.GET.get("assignee", "").split(":"):
        case [""]:
            return tasks
        case ["nobody"]:
            return tasks.filter(assignee_user=None, assignee_bot_id=None)
        case [("user" | "bot") as kind, id]:
            return tasks.filter(**{f"assignee_{kind}_id": parse_uuid(id, "assignee")})
    raise BadRequest("assignee must be nobody, user:ID or bot:ID.")


def _build_card(task: Any, display_names: DisplayNameLookup) -> dict[str, Any]:
    due_date, today = task["due_date"], timezone.localdate()
    return {
        **task,
        "id": str(task["id"]),
        "assignee": display_names.get_name(task["assignee_user_id"], task["assignee_bot_id"]),
        "due": due_date
        and f"{due_date.day} {due_date:%b}"
        + ("" if due_date.year == today.year else f" {due_date.year}"),
        "is_overdue": due_date and due_date < today and task["status"] in OPEN_STATUSES,
    }
