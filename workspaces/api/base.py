"""The base class and helpers of all API views."""

from functools import cache, cached_property
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from rest_framework import viewsets
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.serializers import Serializer

from workspaces.access import access_member
from workspaces.api.pagination import PageReader, Pagination
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import Member, User


def create_router() -> SimpleRouter:
    return SimpleRouter(use_regex_path=False)


@cache
def _get_shared_serializer(
    serializer_class: type[Serializer[Any]], partial: bool = False
) -> Serializer[Any]:
    """Cache the instance: building its fields is slower than using them, and use is stateless."""
    return serializer_class(partial=partial)


class ViewSet(viewsets.GenericViewSet[Any]):
    lookup_value_converter = "uuid"
    lookup_field = "id"
    is_serializer_view_dependent = False
    text_limit_message = ""  # Appended to the error message for an oversized request body.

    @classmethod
    def get_body_limit(cls, content_type: str) -> tuple[int, str]:
        """Return the maximum size of a request body in bytes, and the message that states it."""
        max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        message = f"A request can be at most {max_bytes // 2**20} MiB. {cls.text_limit_message}"
        return max_bytes, message.strip()

    @property
    def user(self) -> User:
        return get_authenticated_user(self.request)

    @cached_property
    def member(self) -> Member:
        return access_member(self.user, self.kwargs["workspace_id"])

    def get_cached_serializer(self, *, partial: bool = False) -> Any:
        if self.is_serializer_view_dependent:
            return self.get_serializer(partial=partial)
        serializer_class: Any = self.get_serializer_class()
        return _get_shared_serializer(serializer_class, partial)

    def parse_body(self, *, partial: bool = False) -> dict[str, Any]:
        if self.request.data is None:
            raise ValidationError("Send a JSON object.")
        return dict(self.get_cached_serializer(partial=partial).run_validation(self.request.data))

    def parse_query(self, serializer_class: type[Serializer[Any]]) -> dict[str, Any]:
        """Validate the query string with `serializer_class` and return its data."""
        return dict(
            _get_shared_serializer(serializer_class).run_validation(
                self.request.query_params.dict()
            )
        )

    def build_response(self, instance: Any, status: int = 200) -> Response:
        return Response(self.get_cached_serializer().to_representation(instance), status)

    def build_page_response(self, read_rows: PageReader) -> Response:
        """Paginate rows that do not come from a QuerySet."""
        pagination = Pagination()
        rows = pagination.read_page(read_rows, self.request)
        serializer = self.get_cached_serializer()
        return pagination.get_paginated_response(list(map(serializer.to_representation, rows)))
