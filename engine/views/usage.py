from calendar import monthrange
from datetime import date, datetime, timedelta
from typing import Any

from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.utils import timezone

from engine.access import list_workspace_budgets
from engine.billing import usage
from engine.billing.budgets import load_budget_usages
from workspaces.models import Member
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import Context, workspace_view

MAX_BREAKDOWN_ROWS = 10
BREAKDOWNS = {"bot": "By bot", "person": "By person", "model": "By model", "task": "By Task"}


@workspace_view("workspace/usage.html")
def show_usage(request: HttpRequest, member: Member) -> Context:
    month, display_names = _parse_month(request), DisplayNameLookup(member)
    totals = usage.get_largest_totals(member, month)
    column_sums: list[Any] = [sum(column) for column in zip(*totals["day"].values(), strict=True)]
    month_total = usage.UsageTotal(*column_sums)
    unit = "credits" if month_total.credits else "tokens"  # Unpriced models still show their usage.
    days = [month + timedelta(day) for day in range(monthrange(month.year, month.month)[1])]
    totals_by_day = {day: totals["day"].get(str(day), usage.UsageTotal()) for day in days}
    return {
        "month": month,
        "previous_month": month - timedelta(1),
        "next_month": days[-1] < timezone.now().date() and days[-1] + timedelta(1),
        "total": month_total,
        "unit": unit,
        "days": _build_bars(totals_by_day, unit),
        "breakdowns": {
            title: _build_bars(totals[name], unit)[:MAX_BREAKDOWN_ROWS]
            for name, title in BREAKDOWNS.items()
        },
        "display_names": display_names,
        "budgets": [
            (
                display_names.get_name(item.budget.user_id, item.budget.bot_id) or "The workspace",
                item,
            )
            for item in load_budget_usages(list(list_workspace_budgets(member)))
        ],
    }


def _parse_month(request: HttpRequest) -> date:
    try:
        month = datetime.strptime(request.GET.get("month") or f"{timezone.now():%Y-%m}", "%Y-%m")
    except ValueError as error:
        raise BadRequest("month must be like 2027-01.") from error
    return max(month.date(), date(2000, 1, 1))


def _build_bars(totals: dict[Any, usage.UsageTotal], unit: str) -> list[dict[str, Any]]:
    values = {label: getattr(month_total, unit) for label, month_total in totals.items()}
    max_value = max(values.values(), default=0) or 1
    decimal_places = 4 if unit == "credits" else 0
    return [
        {
            "label": group_key,
            "value": group_total,
            "text": f"{group_total:,.{decimal_places}f}",
            "percent": f"{100 * group_total / max_value:.1f}",
        }
        for group_key, group_total in values.items()
    ]
