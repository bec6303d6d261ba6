"""Passage search: the entry points for pages, the API and tools."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit
from uuid import UUID

from memory.embeddings.query_vectors import QueryVector, request_query_vector
from memory.knowledge.candidates import (
    MAX_SCANNED_DOCUMENTS,
    Candidate,
    Filter,
    NamedDocument,
    find_named_documents,
    match_terms,
    match_vector,
    score_candidates,
)
from memory.knowledge.query_terms import QueryTerms, look_up_terms
from memory.knowledge.queue import wait_for_recent_writes
from memory.knowledge.ranking import rank_candidates
from memory.knowledge.sources import CONTENT_TYPES, SOURCE_TYPES
from workspaces.core.text import sanitize_text
from workspaces.db.slow_requests import release_connection
from workspaces.db.transactions import execute_prepared, prefer_index_scans
from workspaces.models import Member

MAX_QUERY_CHARACTERS, MAX_RESULTS = 2000, 200
MIN_NAME_STRENGTH = 0.5
NAME_WORD_WEIGHT = 0.2  # A word that names a document chooses the document, and not the passage.
_TEXTS_SQL = """
    SELECT passage.* FROM unnest((SELECT %s::uuid[])) AS hit_id, LATERAL (
        SELECT id::text, heading, text FROM engine_passages WHERE id = hit_id OFFSET 0
    ) AS passage
"""


@dataclass(frozen=True)
class Query:
    text: str
    vector_future: Future[QueryVector | None] | None = None

    def wait_for_vector(self) -> QueryVector | None:
        """If this returns None, only words are matched. A request waits without its connection."""
        if self.vector_future is None:
            return None
        with nullcontext() if self.vector_future.done() else release_connection():
            return self.vector_future.result()


@dataclass(frozen=True)
class PassageHit:
    passage_id: UUID
    type: str
    id: UUID
    name: str
    text: str
    heading: str
    page: int | None
    url: str
    entity: Any  # The target of a reference: a comment's Task, or a record's table.


def prepare_search(
    member: Member, text: str, types: Collection[str] = CONTENT_TYPES, *, should_embed: bool = True
) -> Query:
    """Start to embed `text`, and wait briefly for the indexing of changed items of `types`.

    Call it in a request before its first write. Elsewhere, call it and `Query.wait_for_vector`
    outside a transaction.
    """
    if not (text := sanitize_text(text[:MAX_QUERY_CHARACTERS]).strip()):
        return Query("")
    with release_connection():  # First, because it may reject the request, which is then retried.
        query = Query(text, request_query_vector(text, member) if should_embed else None)
        wait_for_recent_writes(member, types)
    return query


def search_passages(
    member: Member,
    query: Query,
    *,
    limit: int,
    offset: int = 0,
    types: Collection[str] = CONTENT_TYPES,
    chat_id: UUID | None = None,
) -> list[PassageHit]:
    """Return the relevant passages, the best first. `chat_id` excludes other chats' files."""
    candidates = rank_passages(query, Filter(member.workspace_id, types, chat_id, is_grouped=False))
    return build_hits(candidates[:MAX_RESULTS][offset : offset + limit])


def rank_passages(query: Query, filter: Filter) -> list[Candidate]:
    if not query.text:
        return []
    with prefer_index_scans():
        terms = look_up_terms(filter.workspace_id, query.text)
        documents = find_named_documents(filter, terms)
        named_ids = [id for id in documents if documents[id].strength >= MIN_NAME_STRENGTH]
        named_ids = named_ids[:MAX_SCANNED_DOCUMENTS]
        _discount_name_words(terms, [documents[id] for id in named_ids])
        passage_ids = match_terms(filter, terms, named_ids)
    vector = query.wait_for_vector()
    with prefer_index_scans():
        if vector:
            passage_ids += match_vector(filter, vector, terms.total_count, named_ids)
        candidates = score_candidates(filter, passage_ids, terms, vector)
    confidence = vector.confidence if vector else 0
    return rank_candidates(candidates, [word.weight for word in terms.words], confidence, documents)


def _discount_name_words(terms: QueryTerms, documents: list[NamedDocument]) -> None:
    """Only for the first long document: the name of a short item is a topic, and not a source."""
    name_terms = next((item.terms for item in documents if item.has_several_passages), set())
    name_words = {word for term in name_terms for word in terms.name_parts[term]}
    for word in terms.words:
        word.weight *= NAME_WORD_WEIGHT if word.spellings in name_words else 1


def build_hits(candidates: list[Candidate]) -> list[PassageHit]:
    """Load the passages and their items. One whose item has just gone is left out."""
    ids_by_type = defaultdict(set)
    for candidate in candidates:
        ids_by_type[candidate.source_type].add(UUID(candidate.source_id))
    items = {
        str(id): item
        for name, ids in ids_by_type.items()
        for id, item in SOURCE_TYPES[name].load_items(ids, has_text=False).items()
    }
    passage_ids = [candidate.id for candidate in candidates]
    texts = {id: text for id, *text in (execute_prepared(_TEXTS_SQL, passage_ids) if items else [])}
    return [
        _build_hit(candidate, items[candidate.source_id], *texts[candidate.id])
        for candidate in candidates
        if candidate.source_id in items and candidate.id in texts
    ]


def _build_hit(candidate: Candidate, item: Any, heading: str, text: str) -> PassageHit:
    source_type = SOURCE_TYPES[candidate.source_type]
    document = source_type.get_document(item)
    url = urlsplit(source_type.get_url(item))
    location = {"passage": candidate.id} | ({"page": candidate.page} if candidate.page else {})
    return PassageHit(
        passage_id=UUID(candidate.id),
        type=candidate.source_type,
        id=item.id,
        name=source_type.get_name(document),
        text=text,
        heading=heading,
        page=candidate.page,
        url=url._replace(query="&".join(filter(None, [url.query, urlencode(location)]))).geturl(),
        entity=document,
    )
