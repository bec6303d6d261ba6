"""Hybrid search over memories: vector similarity combined with term matching."""

from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from uuid import UUID

from memory.access import Owners, get_owners, list_project_ids_with_memories
from memory.embeddings.service import embed_text
from memory.embeddings.types import Payer, Query
from memory.models import MAX_CHARACTERS, Memory, Scope
from memory.retrieval.candidates import FROM_IDS_SQL, fetch_rows, search_terms
from memory.retrieval.vector_search import search_sketches
from workspaces.core.text import sanitize_text
from workspaces.db.prepared import Select
from workspaces.db.transactions import execute_prepared
from workspaces.models import Member

VECTOR_CANDIDATE_COUNT, TERM_CANDIDATE_COUNT, NEIGHBOUR_SEED_COUNT = 60, 40, 15
MAX_RESULTS = 200
_COLUMNS_SQL = (
    "id, terms, CASE embedded_by WHEN %(model)s THEN halfvec_send(embedding) END, token_signs"
)
_NEIGHBOURS_SQL_TEMPLATE = """(
    SELECT id, created_at FROM engine_memory WHERE workspace_id = seed.workspace_id
    AND owner_id = seed.owner_id AND replaced_by IS NULL AND {}
    ORDER BY created_at {} LIMIT {}
)"""
_IS_BEFORE_SQL = "created_at < seed.created_at AND created_at > seed.created_at - interval '10 min'"
_IS_AFTER_SQL = "created_at >= seed.created_at AND created_at < seed.created_at + interval '10 min'"
_NEIGHBOURS_SQL = f"""
    SELECT seed.id, neighbour.id FROM (SELECT * {FROM_IDS_SQL}) AS seed, LATERAL (
        {_NEIGHBOURS_SQL_TEMPLATE.format(_IS_BEFORE_SQL, "DESC", 2)}
        UNION ALL {_NEIGHBOURS_SQL_TEMPLATE.format(_IS_AFTER_SQL, "", 3)}
    ) AS neighbour
    ORDER BY seed.id, neighbour.created_at
"""
_MEMORIES_QUERY = Select(
    """
    SELECT {memory} FROM unnest((SELECT %s::uuid[])) WITH ORDINALITY AS requested (id, rank),
    LATERAL (SELECT * FROM engine_memory WHERE id = requested.id OFFSET 0) AS memory
    WHERE %s IN ('', kind) ORDER BY rank
    """,
    memory=Memory,
    defer={f"memory.{name}" for name in ("terms", "embedding", "sketch", "token_signs")},
)


def embed_query(text: str, payer: Payer) -> Query:
    text = sanitize_text(text[:MAX_CHARACTERS]).strip()
    return Query(text, embed_text(text, payer))


def recall_memories(
    member: Member,
    query: Query,
    limit: int,
    kind: str = "",
    scope: str = "",
    project_ids: Collection[UUID | None] | None = None,
) -> list[Memory]:
    """Return up to `limit` memories that match `query`, the most relevant first.

    `project_ids` has the projects to search. The default is all that `member` can read.
    """
    from memory.retrieval.scoring import Candidate, rank_candidates

    if project_ids is None and scope in ("", Scope.PROJECT):
        project_ids = list_project_ids_with_memories(member)
    owners = get_owners(member, project_ids or (), scope)
    embedding, limit = query.embedding, min(limit, MAX_RESULTS)
    matches = search_terms(
        owners,
        query.text,
        limit=MAX_RESULTS if kind else max(limit, TERM_CANDIDATE_COUNT),
        term_limit=1000,
    )
    nearest_count = max(limit, VECTOR_CANDIDATE_COUNT)
    vector_matches = (
        search_sketches(owners, embedding.sketch, limit=nearest_count, kind=kind)
        if embedding
        else []
    )
    rows = fetch_rows(owners, _COLUMNS_SQL, [hit.id for hit in vector_matches] + matches.ids)
    candidates = list(map(Candidate._make, rows))
    # Comparing tokens is slow, so it is left to the final ranking.
    ranked_ids = rank_candidates(candidates, matches, embedding and replace(embedding, tokens=None))
    if embedding and embedding.token_signs and ranked_ids:
        groups = _fetch_neighbour_groups(owners, ranked_ids[:NEIGHBOUR_SEED_COUNT])
        missing_ids = list({id for group in groups for id in group} - set(ranked_ids))
        rows = fetch_rows(owners, _COLUMNS_SQL, missing_ids)
        ranked_ids = rank_candidates(
            [*candidates, *map(Candidate._make, rows)], matches, embedding, groups
        )
    rows = _MEMORIES_QUERY.fetch(ranked_ids if kind else ranked_ids[:limit], kind)
    return [memory for (memory,) in rows[:limit]]


def _fetch_neighbour_groups(owners: Owners, ids: list[UUID]) -> list[list[UUID]]:
    """Group each of `ids` with the memories saved just before and after it, for context."""
    neighbour_pairs = execute_prepared(_NEIGHBOURS_SQL, ids=ids, owners=owners.ids)
    return [
        [id for _, id in group] for _, group in groupby(neighbour_pairs, key=lambda pair: pair[0])
    ]
