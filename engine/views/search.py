"""Search results, in the Ctrl+K dialog and on their own page, and @mention suggestions."""

from django.http import HttpRequest

from engine.search import format_snippet, search_workspace_and_chats
from memory.knowledge.queue import count_pending_items
from memory.knowledge.search import PassageHit, prepare_search, search_passages
from memory.knowledge.sources import SOURCE_TYPES
from workspaces.models import Member
from workspaces.rendering.mentions import suggest_mentions
from workspaces.rendering.references import format_citation_label
from workspaces.views.base import Context, workspace_view
from workspaces.views.parameters import get_int_parameter

MAX_HITS_PER_TYPE = 6
HITS_PER_PAGE = 20
DISPLAY_TYPES = {"chat_file": "file", "message": "chat"}


@workspace_view("partials/search_results.html")
def render_search_results(request: HttpRequest, member: Member) -> Context:
    query = request.GET.get("q", "").strip()
    return {
        "query": query,
        "hits": query and search_workspace_and_chats(member, query, MAX_HITS_PER_TYPE),
        "pending_count": count_pending_items(member),
    }


@workspace_view("search/results.html")
def show_search_results(request: HttpRequest, member: Member) -> Context:
    offset = get_int_parameter(request, "offset") or 0
    query = prepare_search(member, request.GET.get("q", ""), SOURCE_TYPES)
    hits = search_passages(
        member, query, limit=HITS_PER_PAGE + 1, offset=offset, types=SOURCE_TYPES
    )
    return {
        "query": query.text,
        "rows": [_build_result_row(hit, query.text) for hit in hits[:HITS_PER_PAGE]],
        "offset": offset,
        "previous_offset": max(0, offset - HITS_PER_PAGE),
        "next_offset": offset + HITS_PER_PAGE if len(hits) > HITS_PER_PAGE else None,
        "pending_count": count_pending_items(member),
    }


def _build_result_row(hit: PassageHit, query_text: str) -> Context:
    return {
        "type": DISPLAY_TYPES.get(hit.type, hit.type),
        "label": format_citation_label(hit.entity, hit.page) if hit.page else hit.name,
        "heading": hit.heading,
        "snippet": format_snippet(hit.text, query_text),
        "url": hit.url,
    }


@workspace_view("partials/suggestions.html")
def render_mention_suggestions(request: HttpRequest, member: Member) -> Context:
    return {"suggestions": suggest_mentions(member.workspace_id, request.GET.get("q", ""))}
