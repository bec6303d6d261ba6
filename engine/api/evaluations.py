from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.evaluations import actions
from engine.evaluations.reports import RESULT_FIELDS, annotate_totals
from engine.models import CaseResult, Evaluation, Tier, Variant
from workspaces.api.base import ViewSet


class EvaluationOptionsSerializer(serializers.Serializer[Any]):
    bot_id = serializers.UUIDField()
    cases = serializers.CharField(
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        help_text="The text of a case file. By default, the shipped cases.",
    )
    names = serializers.ListField(child=serializers.CharField(), required=False)
    categories = serializers.ListField(child=serializers.CharField(), required=False)
    instructions = serializers.CharField(
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        help_text="Used in place of the bot's own, for this run only.",
    )
    tier = serializers.ChoiceField(Tier.choices, required=False)
    variant = serializers.ChoiceField(Variant.choices, required=False)
    timeout_seconds = serializers.IntegerField(required=False, help_text="For each case.")


class EvaluationSerializer(serializers.ModelSerializer[Evaluation]):
    bot_id = serializers.UUIDField()
    correct_count = serializers.IntegerField()
    unchanged_count = serializers.IntegerField()
    harmful_count = serializers.IntegerField()
    credits = serializers.FloatField()

    class Meta:
        model = Evaluation
        fields = [
            *("id", "bot_id", "status", "error", "model", "tier", "variant", "instructions"),
            *("is_draft", "case_count", "done_count", "correct_count", "unchanged_count"),
            *("harmful_count", "credits", "created_at"),
        ]


class CaseResultSerializer(serializers.ModelSerializer[CaseResult]):
    failures = serializers.ListField(child=serializers.CharField())
    trace = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))
    credits = serializers.FloatField()

    class Meta:
        model = CaseResult
        fields = RESULT_FIELDS


class EvaluationViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    queryset = Evaluation.objects.none()

    def get_serializer_class(self) -> Any:
        return EvaluationOptionsSerializer if self.action == "create" else EvaluationSerializer

    def get_queryset(self) -> QuerySet[Evaluation]:
        return annotate_totals(actions.filter_evaluations(self.member))

    @extend_schema(responses={201: EvaluationSerializer})
    def create(self, request: Request, **_: UUID) -> Response:
        """Run cases on a bot in the background. Poll the result until `status` changes."""
        evaluations, fields = self.get_queryset(), self.parse_body()
        bot_id, source_text = fields.pop("bot_id"), fields.pop("cases", "")
        source = source_text.encode() if source_text.strip() else None
        options = actions.EvaluationOptions(source, **fields)
        evaluation = actions.start_evaluation(actor=self.member, bot_id=bot_id, options=options)
        return Response(EvaluationSerializer(evaluations.get(pk=evaluation.id)).data, 201)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="stop")
    def stop_evaluation(self, request: Request, id: UUID, **_: UUID) -> Response:
        """Stop it, and keep the results of the cases that have finished."""
        actions.stop_evaluation(actor=self.member, evaluation_id=id)
        return Response(status=204)


class CaseResultViewSet(mixins.ListModelMixin, ViewSet):
    queryset = CaseResult.objects.none()
    serializer_class = CaseResultSerializer

    def get_queryset(self) -> QuerySet[CaseResult]:
        evaluations = actions.filter_evaluations(self.member)
        return get_object_or_404(evaluations, pk=self.kwargs["evaluation_id"]).results.all()
