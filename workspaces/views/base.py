"""Helpers for workspace pages. These views only read: their forms write through the REST API."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from workspaces.access import access_member, filter_untrashed
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import Project
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter

Context = dict[str, Any]
PAGE_SIZE = 50


def workspace_view(
    template: str, *, is_writer_only: bool = False
) -> Callable[[Callable[..., Context]], Callable[..., HttpResponse]]:
    """Decorate a function that takes the request and the member, and returns extra context."""

    def decorator(function: Callable[..., Context]) -> Callable[..., HttpResponse]:
        @wraps(function)
        def view(request: HttpRequest, workspace_id: UUID, **url_kwargs: UUID) -> HttpResponse:
            member = access_member(get_authenticated_user(request), workspace_id)
            if is_writer_only:
                member.require_writer()
            context = {
                "member": member,
                "api": f"workspaces/{workspace_id}",
                "workspace_url": f"/w/{workspace_id}",
                "newline": "\n",
                "display_names": DisplayNameLookup(member),
                "projects": filter_untrashed(Project, member)
                .only("name", "visibility")
                .order_by("name"),
                "project_id": get_uuid_parameter(request, "project"),
            }
            return render(request, template, context | function(request, member, **url_kwargs))

        return view

    return decorator


@dataclass(frozen=True)
class ResultPage:
    """One page of a longer list."""

    rows: list[Any]
    offset: int
    total: int

    @classmethod
    def from_queryset(cls, queryset: QuerySet[Any], request: HttpRequest) -> ResultPage:
        offset = get_int_parameter(request, "offset") or 0
        return cls(list(queryset[offset : offset + PAGE_SIZE]), offset, queryset.count())

    @property
    def end(self) -> int:
        return self.offset + len(self.rows)

    @property
    def previous_offset(self) -> int:
        return max(0, min(self.offset, self.total) - PAGE_SIZE)
