"""The base viewset and serializers for versioned items that can be trashed."""

from collections.abc import Callable
from typing import Any, ClassVar
from uuid import UUID

from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_untrashed
from workspaces.actions.trash import trash_item
from workspaces.api.base import ViewSet

VERSION_FIELDS = ["version", "created_at", "updated_at"]


class TextField(serializers.CharField):
    """Accepts text without trimming it. The action validates its length."""

    def __init__(self, *, required: bool = False) -> None:
        super().__init__(required=required, allow_blank=not required, trim_whitespace=False)


def build_optional_id_field() -> serializers.UUIDField:
    return serializers.UUIDField(required=False, allow_null=True)


class VersionedSerializer(serializers.ModelSerializer[Any]):
    version = serializers.UUIDField(
        required=False, help_text="The version that you read. A stale version is rejected."
    )


class ProjectItemSerializer(VersionedSerializer):
    project_id = build_optional_id_field()


class ProjectFilter(serializers.Serializer[Any]):
    project_id = serializers.UUIDField(required=False)


class ItemViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    # A subclass sets both actions, and a serializer for its list filters.
    create_action: ClassVar[Callable[..., Any]]
    update_action: ClassVar[Callable[..., Any]]
    filters: ClassVar[type[serializers.Serializer[Any]]] = serializers.Serializer

    @property
    def model(self) -> Any:
        return self.queryset.model  # type: ignore[union-attr]

    def get_queryset(self) -> QuerySet[Any]:
        items = filter_untrashed(self.model, self.member).filter(**self.parse_query(self.filters))
        return items.order_by("created_at", "id")

    def get_parent_ids(self) -> dict[str, UUID]:
        """Return the parent ids from the URL that a nested collection's actions need."""
        return {}

    def create(self, request: Request, **_: UUID) -> Response:
        actor, fields = self.member, self.get_parent_ids() | self.parse_body()
        fields.pop("version", None)
        return self.build_response(type(self).create_action(actor=actor, **fields), 201)

    def partial_update(self, request: Request, id: UUID, **_: UUID) -> Response:
        actor, lookup_kwargs = (
            self.member,
            {**self.get_parent_ids(), f"{self.model._meta.model_name}_id": id},
        )
        return self.build_response(
            type(self).update_action(actor=actor, **self.parse_body(partial=True) | lookup_kwargs)
        )

    def destroy(self, request: Request, **_: UUID) -> Response:
        """Move it to the trash."""
        trash_item(actor=self.member, model=self.model, item_id=self.get_object().id)
        return Response(status=204)
