from datetime import date
from io import BytesIO
from typing import Any
from uuid import UUID

from django.db.models import FloatField, Func, QuerySet
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from engine.access import list_workspace_budgets
from engine.actions.budgets import remove_budget, set_budget
from engine.billing import usage
from engine.models import Budget
from workspaces.api.base import ViewSet
from workspaces.api.items import build_optional_id_field
from workspaces.db.slow_requests import offload_request
from workspaces.formats.cells import Column


class MonthSerializer(serializers.Serializer[Any]):
    month = serializers.DateField(
        input_formats=["%Y-%m"],
        default=lambda: timezone.now().date().replace(day=1),
        help_text="Such as 2027-01. By default, this one.",
    )


class UsageSerializer(serializers.Serializer[Any]):
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    credits = serializers.FloatField()


class UsageViewSet(ViewSet):
    serializer_class = UsageSerializer
    pagination_class = None

    def get_month(self) -> date:
        return self.parse_query(MonthSerializer)["month"]  # type: ignore[no-any-return]

    @extend_schema(parameters=[MonthSerializer], operation_id="usage_totals")
    def get_totals(self, request: Request, workspace_id: UUID) -> Response:
        """A month's totals, for admins."""
        return self.build_response(usage.get_usage_total(self.member, self.get_month()))

    @extend_schema(parameters=[MonthSerializer], responses={(200, "text/csv"): str})
    def export_usage(self, request: Request, workspace_id: UUID) -> HttpResponse:
        """A row for each day, bot, model, Task and person."""
        from workspaces.formats.sheets.writers import write_csv

        offload_request("files")
        columns = [Column(name, name, "") for name in usage.UsageRow._fields]
        lines = usage.list_usage_rows(self.member, self.get_month())
        rows = (line._asdict() | {"credits": f"{line.credits:f}"} for line in lines)
        write_csv(file := BytesIO(), columns, rows)
        headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
        return HttpResponse(file.getvalue(), content_type="text/csv", headers=headers)


class BudgetSerializer(serializers.ModelSerializer[Budget]):
    user_id = build_optional_id_field()
    bot_id = build_optional_id_field()
    spent = serializers.FloatField(read_only=True)

    class Meta:
        model = Budget
        fields = ["id", "user_id", "bot_id", "credits", "spent"]


class BudgetViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = BudgetSerializer
    queryset = Budget.objects.none()

    def get_queryset(self) -> QuerySet[Budget]:
        spent_credits = Func("id", function="onnie.spent_of", output_field=FloatField())
        return list_workspace_budgets(self.member).annotate(spent=spent_credits)

    def create(self, request: Request, workspace_id: UUID) -> Response:
        """For a person, a bot, or else the workspace. It takes the place of any that they had."""
        return self._save_budget(self.parse_body(), 201)

    def partial_update(self, request: Request, **_: UUID) -> Response:
        budget = self.get_object()
        owner_fields = {"user_id": budget.user_id, "bot_id": budget.bot_id}
        return self._save_budget(self.parse_body() | owner_fields, 200)

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        remove_budget(actor=self.member, budget_id=id)
        return Response(status=204)

    def _save_budget(self, fields: dict[str, Any], status: int) -> Response:
        budget = set_budget(actor=self.member, **fields)
        return self.build_response(self.get_queryset().get(pk=budget.id), status)
