from collections import defaultdict
from uuid import UUID

from django.core.exceptions import BadRequest
from django.db.models import prefetch_related_objects
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.urls import path

from memory.access import filter_contributed_ids, filter_visible_memories, is_memory_author
from memory.models import MAX_CHARACTERS, Kind
from memory.retrieval.listing import Filters, list_memories, search_memories
from memory.retrieval.recall import embed_query
from workspaces.models import Member
from workspaces.views.base import Context, ResultPage, workspace_view

MAX_SEARCH_RESULTS = 20


@workspace_view("memory/list.html")
def show_memories(request: HttpRequest, member: Member) -> Context:
    if not (filters := Filters(data=request.GET.dict())).is_valid():
        raise BadRequest("The filters in the URL are invalid.")
    parameters = dict(filters.validated_data)
    if text := parameters.pop("q", ""):
        query = embed_query(text, member)
        results = search_memories(member, query, MAX_SEARCH_RESULTS, parameters)
        result_page = ResultPage(results, 0, len(results))
    else:
        result_page = ResultPage.from_queryset(list_memories(member, **parameters), request)
    prefetch_related_objects(result_page.rows, "project")
    memory_ids = [memory.id for memory in result_page.rows]
    contributed_ids, replaced_by_id = (
        set(filter_contributed_ids(member).filter(pk__in=memory_ids)),
        defaultdict(list),
    )
    for old_memory in (
        filter_visible_memories(member).filter(replaced_by__in=memory_ids).order_by("created_at")
    ):
        replaced_by_id[old_memory.replaced_by].append(old_memory)
    rows = [
        (
            memory,
            member.is_editor or not memory.is_shared or memory.id in contributed_ids,
            replaced_by_id[memory.id],
        )
        for memory in result_page.rows
    ]
    return {
        "result_page": result_page,
        "rows": rows,
        "filters": filters.validated_data,
        "kinds": Kind.choices,
    }


@workspace_view("memory/edit.html")
def edit_memory(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    """A member who may not edit the memory gets a form that replaces it."""
    context: Context = {"kinds": Kind.choices, "max_characters": MAX_CHARACTERS, "is_own": True}
    if id is None:
        return context
    memory = get_object_or_404(filter_visible_memories(member), pk=id)
    if memory.is_shared:
        member.require_writer()
    is_author = is_memory_author(member, memory)
    return context | {
        "memory": memory,
        "is_own": is_author,
        "can_edit": is_author or member.is_editor,
    }


urlpatterns = [
    path("w/<uuid:workspace_id>/memory/", show_memories, name="memory"),
    path("w/<uuid:workspace_id>/memory/new/", edit_memory),
    path("w/<uuid:workspace_id>/memory/<uuid:id>/", edit_memory),
]
