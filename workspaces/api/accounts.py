from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_api_tokens
from workspaces.actions.accounts import (
    create_api_token,
    delete_account,
    rename_account,
    revoke_api_token,
    set_initial_time_zone,
    set_time_zone,
)
from workspaces.api.base import ViewSet
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import ApiToken, User


class UserSerializer(serializers.ModelSerializer[User]):
    detected_time_zone = serializers.CharField(
        write_only=True, required=False, help_text="Stored only if `time_zone` was never set."
    )

    class Meta:
        model = User
        fields = ["id", "email", "name", "time_zone", "detected_time_zone"]
        read_only_fields = ["email"]


class CurrentUserView(generics.RetrieveAPIView[User]):
    serializer_class = UserSerializer

    def get_object(self) -> User:
        return get_authenticated_user(self.request)

    def patch(self, request: Request) -> Response:
        """Change the name, or the time zone (an IANA name such as Europe/Berlin)."""
        user, serializer = self.get_object(), self.get_serializer(data=request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        fields = serializer.validated_data
        if "name" in fields:
            rename_account(user=user, name=fields["name"])
        if "time_zone" in fields:
            set_time_zone(user=user, time_zone=fields["time_zone"])
        elif "detected_time_zone" in fields:
            set_initial_time_zone(user=user, time_zone=fields["detected_time_zone"])
        return Response(self.get_serializer(user).data)

    @extend_schema(parameters=[OpenApiParameter("email", required=True)], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Delete the account. `email` confirms it."""
        delete_account(user=self.get_object(), email=request.query_params.get("email", ""))
        return Response(status=204)


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    class Meta:
        model = ApiToken
        fields = ["id", "name", "created_at"]


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class TokenViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = TokenSerializer
    queryset = ApiToken.objects.none()

    def get_queryset(self) -> QuerySet[ApiToken]:
        return filter_api_tokens(self.user)

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        token, secret = create_api_token(user=self.user, **self.parse_body())
        return Response({**TokenSerializer(token).data, "token": secret}, 201)

    def destroy(self, request: Request, id: UUID) -> Response:
        revoke_api_token(user=self.user, token_id=id)
        return Response(status=204)
