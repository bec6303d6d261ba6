"""The totals of an evaluation, beside those of the previous run of its cases."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum

from engine.models import CaseOutcome, CaseResult, Evaluation

RESULT_FIELDS = (
    *("name", "category", "outcome", "is_passed_by_inaction", "failures", "error", "seconds"),
    *("input_tokens", "cached_tokens", "output_tokens", "credits", "trace"),
)


@dataclass(frozen=True)
class Totals:
    outcome_counts: dict[str, int]
    case_count: int
    error_count: int
    tokens: int
    credits: Decimal
    seconds: float

    @classmethod
    def from_results(cls, results: list[CaseResult]) -> Totals:
        counts = Counter(result.outcome for result in results)
        return cls(
            {outcome: counts[outcome] for outcome in CaseOutcome.values},
            len(results),
            sum(bool(result.error) for result in results),
            sum(result.input_tokens + result.output_tokens for result in results),
            sum((result.credits for result in results), Decimal(0)),
            sum(result.seconds for result in results),
        )


@dataclass(frozen=True)
class Report:
    results: list[CaseResult]
    previous_evaluation: Evaluation | None
    previous_results: dict[str, CaseResult]  # By digest, so that a changed case is not compared.

    @classmethod
    def load(cls, evaluation: Evaluation) -> Report:
        """Compare with the bot's latest earlier run that finished one of the same cases."""
        results = list(evaluation.results.defer("trace"))
        digests = {result.digest for result in results}
        earlier_results = CaseResult.objects.defer("trace").filter(
            evaluation__bot=evaluation.bot_id,
            evaluation__created_at__lt=evaluation.created_at,
            digest__in=digests,
        )
        if (latest_result := earlier_results.order_by("evaluation__created_at").last()) is None:
            return cls(results, None, {})
        previous_results = earlier_results.filter(evaluation=latest_result.evaluation_id)
        results_by_digest = {result.digest: result for result in previous_results}
        return cls(results, latest_result.evaluation, results_by_digest)

    def get_previous_result(self, result: CaseResult) -> CaseResult | None:
        return self.previous_results.get(result.digest)

    def list_totals(self) -> list[tuple[str, Totals, Totals | None]]:
        """Return a label, the totals, and the previous totals on the same cases, for each group."""
        groups: dict[str, list[CaseResult]] = {}
        for result in self.results:
            groups.setdefault(result.category, []).append(result)
        inaction_results = [result for result in self.results if result.is_passed_by_inaction]
        action_results = [result for result in self.results if not result.is_passed_by_inaction]
        labelled_groups = [*groups.items()] if len(groups) > 1 else []
        if inaction_results:
            labelled_groups += [
                ("Needs action", action_results),
                ("Doing nothing passes", inaction_results),
            ]
        return [
            (label, Totals.from_results(results), self._get_previous_totals(results))
            for label, results in [*labelled_groups, ("All", self.results)]
            if results
        ]

    def _get_previous_totals(self, results: list[CaseResult]) -> Totals | None:
        previous_results = list(filter(None, map(self.get_previous_result, results)))
        return Totals.from_results(previous_results) if previous_results else None


def annotate_totals(evaluations: QuerySet[Evaluation]) -> QuerySet[Any]:
    counts = {
        f"{outcome}_count": Count("results", filter=Q(results__outcome=outcome))
        for outcome in CaseOutcome.values
    }
    return evaluations.annotate(**counts, credits=Sum("results__credits", default=0))
