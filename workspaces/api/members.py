from uuid import UUID

from django.db.models import QuerySet
from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_pending_invitations, filter_workspace_members
from workspaces.actions import members
from workspaces.api.accounts import UserSerializer
from workspaces.api.base import ViewSet
from workspaces.models import Invitation, Member


class MemberSerializer(serializers.ModelSerializer[Member]):
    user = UserSerializer(read_only=True)

    class Meta:
        model = Member
        fields = ["id", "user", "role"]


class MemberViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = MemberSerializer
    queryset = Member.objects.none()

    def get_queryset(self) -> QuerySet[Member]:
        return filter_workspace_members(self.member)

    def partial_update(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        return self.build_response(
            members.set_role(actor=self.member, member_id=id, **self.parse_body())
        )

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        members.remove_member(actor=self.member, member_id=id)
        return Response(status=204)


class InvitationSerializer(serializers.ModelSerializer[Invitation]):
    class Meta:
        model = Invitation
        fields = ["id", "role", "expires_at"]
        read_only_fields = ["expires_at"]


class NewInvitationSerializer(InvitationSerializer):
    url = serializers.URLField(read_only=True, help_text="Shown only this once.")

    class Meta(InvitationSerializer.Meta):
        fields = [*InvitationSerializer.Meta.fields, "url"]


class InvitationViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = InvitationSerializer
    queryset = Invitation.objects.none()

    def get_queryset(self) -> QuerySet[Invitation]:
        return filter_pending_invitations(self.member)

    @extend_schema(responses={201: NewInvitationSerializer})
    def create(self, request: Request, workspace_id: UUID) -> Response:
        invitation, secret = members.create_invitation(actor=self.member, **self.parse_body())
        url = request.build_absolute_uri(reverse("join", args=[secret]))
        return Response({**InvitationSerializer(invitation).data, "url": url}, 201)

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        members.revoke_invitation(actor=self.member, invitation_id=id)
        return Response(status=204)
