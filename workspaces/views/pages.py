from contextlib import suppress
from uuid import UUID

from django.core.cache import cache
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.html import format_html
from django.views.decorators.http import require_POST
from redis import RedisError

from workspaces.access import access_member, filter_untrashed
from workspaces.auth.authentication import get_authenticated_user
from workspaces.backlinks import list_backlinks
from workspaces.core.errors import format_error
from workspaces.core.text import sanitize_text
from workspaces.models import Member, Page, Project
from workspaces.models.projects import MAX_PAGE_DEPTH, validate_page_size
from workspaces.page_tree import (
    SIBLING_ORDER,
    build_tree,
    filter_subpages,
    list_ancestors,
    list_descendant_ids,
)
from workspaces.rendering.markdown import render_page
from workspaces.rendering.references import render_cards
from workspaces.views.base import PAGE_SIZE, Context, ResultPage, workspace_view
from workspaces.views.history import build_history_context
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter, parse_uuid
from workspaces.views.projects import paginate_recent_items

MIN_CACHED_CHARACTERS = 5000
MAX_EXPANDED_COUNT = 50  # Bounds the length of the URL, and the rows of the tree.
MAX_BACKLINK_COUNT = 5000
MAX_PROJECT_COUNT = 6


def _render_body(page: Page) -> str:
    if len(page.body) >= MIN_CACHED_CHARACTERS:
        with suppress(RedisError):
            return str(cache.get_or_set(f"page.{page.version}", lambda: render_page(page.body)))
    return render_page(page.body)


def _filter_pages(member: Member) -> QuerySet[Page]:
    pages = filter_untrashed(Page, member).select_related("project")
    return pages.defer("body", "project__onnie_md")


def _get_parent(request: HttpRequest, member: Member) -> Page | None:
    parent_id = get_uuid_parameter(request, "parent")
    return get_object_or_404(_filter_pages(member), pk=parent_id) if parent_id else None


def _build_tree_context(request: HttpRequest, roots: list[Page]) -> Context:
    id_texts = request.GET.getlist("expanded")[-MAX_EXPANDED_COUNT:]
    expanded_ids = [parse_uuid(text, "expanded") for text in id_texts]
    nodes = build_tree(roots, expanded_ids, max_children=PAGE_SIZE)
    return {"nodes": nodes, "max_expanded_count": MAX_EXPANDED_COUNT}


@workspace_view("pages/list.html")
def list_pages(request: HttpRequest, member: Member) -> Context:
    pages = _filter_pages(member)
    if request.GET.get("view") == "recent":
        return {"result_page": paginate_recent_items(request, pages), "is_recent": True}
    if project_id := get_uuid_parameter(request, "project"):
        pages = pages.filter(project=project_id)
    parent = _get_parent(request, member)
    roots = pages.filter(parent=parent).order_by(*SIBLING_ORDER)
    result_page = ResultPage.from_queryset(roots, request)
    context = {"result_page": result_page, "parent": parent}
    return context | _build_tree_context(request, result_page.rows)


@workspace_view("pages/page.html")
def show_page(request: HttpRequest, member: Member, id: UUID) -> Context:
    page = get_object_or_404(filter_untrashed(Page, member).select_related("project"), pk=id)
    ancestors, subpages = list_ancestors(page), filter_subpages(page.id)
    roots = list(subpages[:PAGE_SIZE])
    backlink_limit = min(get_int_parameter(request, "backlinks") or PAGE_SIZE, MAX_BACKLINK_COUNT)
    backlinks = list_backlinks(page, backlink_limit + 1)
    can_show_more_backlinks = backlink_limit < min(len(backlinks), MAX_BACKLINK_COUNT)
    return _build_tree_context(request, roots) | {
        "page": page,
        "html": render_cards(_render_body(page), member.workspace_id),
        "ancestors": ancestors,
        "parent_url": ancestors[-1].get_absolute_url() if ancestors else "../",
        "subpage_count": subpages.count() if len(roots) == PAGE_SIZE else len(roots),
        "can_add_subpage": member.can_write and len(ancestors) + 1 < MAX_PAGE_DEPTH,
        "backlinks": backlinks[:backlink_limit],
        "next_backlink_limit": backlink_limit * 4 if can_show_more_backlinks else None,
    }


@workspace_view("pages/edit.html", is_writer_only=True)
def edit_page(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    if id is None:
        return {"parent": _get_parent(request, member)}
    page = get_object_or_404(filter_untrashed(Page, member), pk=id)
    return {"page": page, "project_id": page.project_id}


@workspace_view("pages/move.html", is_writer_only=True)
def show_move_form(request: HttpRequest, member: Member, id: UUID) -> Context:
    page = get_object_or_404(_filter_pages(member), pk=id)
    query = sanitize_text(request.GET.get("q", "")).strip()
    projects = filter_untrashed(Project, member).filter(name__icontains=query).defer("onnie_md")
    first_projects = list(projects.order_by("name", "id")[: MAX_PROJECT_COUNT + 1])
    descendant_ids = list_descendant_ids(id)
    destinations = (
        _filter_pages(member)
        .filter(title__icontains=query)
        .exclude(pk__in=[id, *descendant_ids])
        .select_related("parent")
        .defer("parent__body")
        # The shortest match is the closest one.
        .order_by(Length("title") if query else "-updated_at", "id")
    )
    return {
        "page": page,
        "query": query,
        "descendant_count": _filter_pages(member).filter(pk__in=descendant_ids).count(),
        "destination_projects": ([] if query else [None]) + first_projects[:MAX_PROJECT_COUNT],
        "has_more_projects": len(first_projects) > MAX_PROJECT_COUNT,
        "result_page": ResultPage.from_queryset(destinations, request),
    }


@workspace_view("pages/history.html")
def show_page_history(request: HttpRequest, member: Member, id: UUID) -> Context:
    page = get_object_or_404(filter_untrashed(Page, member), pk=id)
    return {"page": page} | build_history_context(request, member, page)


@require_POST
def preview_markdown(request: HttpRequest, workspace_id: UUID) -> HttpResponse:
    access_member(get_authenticated_user(request), workspace_id)
    text = sanitize_text(request.body.decode(errors="replace"))
    try:
        validate_page_size(text)
    except ValidationError as error:
        return HttpResponse(format_html('<p class="notice error">{}</p>', format_error(error)))
    return HttpResponse(render_cards(render_page(text), workspace_id))
