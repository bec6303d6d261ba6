"""Search by item, across the workspace and the user's own chats."""

import re
from collections import Counter
from dataclasses import dataclass
from uuid import UUID

from memory.knowledge.candidates import Candidate, Filter
from memory.knowledge.search import (
    MAX_QUERY_CHARACTERS,
    PassageHit,
    build_hits,
    prepare_search,
    rank_passages,
)
from memory.knowledge.sources import SOURCE_TYPES
from memory.text.passage_terms import analyze_text
from workspaces.core.text import normalize_text, truncate_text
from workspaces.models import Member
from workspaces.rendering.references import strip_references

SNIPPET_CHARACTERS, SNIPPET_LEAD_CHARACTERS = 160, 40
MAX_KEYWORDS = 3
# The same characters are text in `C#`, `first_name` and `2 * 3 > 5`.
_MARKUP_PATTERN = re.compile(
    r"^#{1,6} |^[> ]*>|^ *\* |\*{2,}|[`|]|-{3,}|(?<!\S)[*_]+(?=\w)|(?<=\w)[*_]+(?!\w)", re.MULTILINE
)


@dataclass(frozen=True)
class SearchHit:
    type: str
    id: UUID
    name: str
    snippet: str
    url: str


def search_workspace_and_chats(member: Member, text: str, limit: int) -> list[SearchHit]:
    """Return up to `limit` items of each type, each at its best passage. Chats come last."""
    text, candidates = text[:MAX_QUERY_CHARACTERS], {}
    type_counts: Counter[str] = Counter()
    for candidate in _find_candidates(member, text):
        is_chat = candidate.source_type in ("chat", "message")
        item_id = candidate.document_id if is_chat else candidate.source_id
        item_type = "chat" if is_chat else candidate.source_type
        if item_id not in candidates and type_counts[item_type] < limit:
            candidates[item_id] = candidate
            type_counts[item_type] += 1
    hits = [_build_search_hit(hit, text) for hit in build_hits([*candidates.values()])]
    return sorted(hits, key=lambda hit: hit.type == "chat")


def _find_candidates(member: Member, text: str) -> list[Candidate]:
    """Return the passages with every word of a short `text`, or else all relevant ones.

    So most keystrokes in Ctrl+K need no embedding.
    """
    search_filter = Filter(member.workspace_id, SOURCE_TYPES, None, is_grouped=True)
    if 0 < len(analyze_text(text)) <= MAX_KEYWORDS:
        query = prepare_search(member, text, SOURCE_TYPES, should_embed=False)
        candidates = rank_passages(query, search_filter)
        if matches := [candidate for candidate in candidates if all(candidate.term_scores[:-1])]:
            return matches
    return rank_passages(prepare_search(member, text, SOURCE_TYPES), search_filter)


def _build_search_hit(hit: PassageHit, query_text: str) -> SearchHit:
    item_type, item_id = ("chat", hit.entity.id) if hit.type == "message" else (hit.type, hit.id)
    return SearchHit(item_type, item_id, hit.name, format_snippet(hit.text, query_text), hit.url)


def format_snippet(text: str, query_text: str) -> str:
    """Return the part of `text` around the first match of the query's longest word."""
    plain_text = " ".join(_MARKUP_PATTERN.sub("", strip_references(text)).split())
    stem = max((word[0] for word in analyze_text(query_text)), key=len, default="")
    match_index = normalize_text(plain_text).find(stem[: max(4, len(stem) - 3)])
    if match_index > SNIPPET_CHARACTERS // 2:
        plain_text = re.sub(
            r"^\S{0,20} |^", "…", plain_text[match_index - SNIPPET_LEAD_CHARACTERS :], count=1
        )
    return truncate_text(plain_text, SNIPPET_CHARACTERS)
