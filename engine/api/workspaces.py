from uuid import UUID

from django.db.models import QuerySet
from rest_framework import mixins
from rest_framework.request import Request
from rest_framework.response import Response

from engine.actions.workspaces import create_own_workspace
from engine.api.serializers import WorkspaceSerializer
from workspaces.actions.workspaces import delete_workspace, update_workspace
from workspaces.api.base import ViewSet
from workspaces.models import Workspace


class WorkspaceViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = WorkspaceSerializer
    queryset = Workspace.objects.none()
    lookup_url_kwarg = "workspace_id"

    def get_queryset(self) -> QuerySet[Workspace]:
        return Workspace.objects.filter(member__user=self.user).order_by("created_at")

    def create(self, request: Request) -> Response:
        fields = self.parse_body()
        fields.pop("version", None)
        member = create_own_workspace(actor=self.user, name=fields["name"])
        return self.build_response(update_workspace(actor=member, **fields), 201)

    def partial_update(self, request: Request, workspace_id: UUID) -> Response:
        workspace = update_workspace(actor=self.member, **self.parse_body(partial=True))
        return self.build_response(workspace)

    def destroy(self, request: Request, workspace_id: UUID) -> Response:
        delete_workspace(actor=self.member)
        return Response(status=204)
