from collections import Counter
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from engine.access import list_workspace_bots
from engine.evaluations import actions
from engine.evaluations.case_files import load_shipped_suite
from engine.evaluations.reports import Report, annotate_totals
from engine.models import Tier, Variant
from workspaces.models import Member
from workspaces.views.base import Context, workspace_view
from workspaces.views.parameters import get_int_parameter


@workspace_view("evaluations/list.html")
def list_evaluations(request: HttpRequest, member: Member, id: UUID) -> Context:
    bot = get_object_or_404(list_workspace_bots(member), pk=id)
    evaluations = actions.filter_evaluations(member).filter(bot=bot)
    cases = load_shipped_suite().cases
    return {
        "bot": bot,
        "evaluations": annotate_totals(evaluations),
        "category_counts": dict(
            Counter(
                case.category for case in cases if bot.is_superagent or not case.superagent_only
            )
        ),
        "tiers": Tier.choices,
        "variants": Variant.choices,
        "timeout_seconds": actions.DEFAULT_TIMEOUT_SECONDS,
    }


@workspace_view("evaluations/evaluation.html")
def show_evaluation(request: HttpRequest, member: Member, id: UUID) -> Context:
    """With `?case=POSITION`, also show the trace of that case."""
    evaluation = get_object_or_404(actions.filter_evaluations(member), pk=id)
    report = Report.load(evaluation)
    return {
        "evaluation": evaluation,
        "report": report,
        "rows": [(result, report.get_previous_result(result)) for result in report.results],
        "open_position": get_int_parameter(request, "case"),
    }
