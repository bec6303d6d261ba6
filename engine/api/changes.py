from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.access import access_execution
from engine.actions.changes import undo_changes
from engine.api.serializers import UndoSerializer
from engine.models import Change
from workspaces.api.base import ViewSet


class ChangeSerializer(serializers.ModelSerializer[Change]):
    class Meta:
        model = Change
        fields = ["id", "summary", "reference", "created_at", "undone_at"]


class ChangeViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = ChangeSerializer
    queryset = Change.objects.none()

    def get_queryset(self) -> QuerySet[Change]:
        execution = access_execution(self.user, self.kwargs["execution_id"])
        return Change.objects.filter(execution=execution).defer("writes")

    @extend_schema(responses=ChangeSerializer)
    @action(
        detail=True,
        methods=["post"],
        serializer_class=UndoSerializer,
        url_path="undo",
        url_name="undo",
    )
    def undo_change(self, request: Request, execution_id: UUID, id: UUID) -> Response:
        """Refused, with the cause, where somebody has changed the thing since."""
        undo_changes(user=self.user, execution_id=execution_id, change_id=id, **self.parse_body())
        return Response(ChangeSerializer(self.get_object()).data)
