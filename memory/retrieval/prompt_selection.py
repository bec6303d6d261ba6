"""Selects the memories for a prompt. The user is waiting, so ranking has only one stage."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from memory.access import Owners
from memory.embeddings.service import embed_text, get_embedding_model
from memory.embeddings.types import Payer, Query
from memory.models import SKETCH_BITS, Kind, Scope
from memory.retrieval.candidates import FROM_IDS_SQL, search_terms
from memory.retrieval.vector_search import search_sketches
from workspaces.db.transactions import execute_prepared

KIND_MEMORY_LIMIT = 5
MAX_EMBEDDED_CHARACTERS = 240
TERM_WEIGHT = 0.25  # Relative to the fraction of equal sketch bits, about 0.5 to 0.8.
_COLUMNS_SQL = "id, kind, scope, content, created_at"
# Each array is in a subquery: otherwise Postgres inspects it and replans on every execution.
_LATEST_SQL_TEMPLATE = """
    SELECT latest.* FROM unnest((SELECT %(owners)s::uuid[])) AS owner,
    unnest((SELECT %(kinds)s::text[])) AS requested, LATERAL (
        SELECT {columns} FROM engine_memory WHERE workspace_id = %(workspace)s AND owner_id = owner
        AND kind = requested AND replaced_by IS NULL
        AND created_at > (SELECT %(since)s::timestamptz)
        ORDER BY created_at DESC LIMIT {limit}
    ) AS latest
"""
_LATEST_MEMORIES_SQL = _LATEST_SQL_TEMPLATE.format(
    columns=_COLUMNS_SQL, limit=KIND_MEMORY_LIMIT + 1
)
_RANKING_COLUMNS_SQL = f"{_COLUMNS_SQL}, terms, CASE embedded_by WHEN %(model)s THEN sketch END"
# The latest memories are candidates too, because some may have no embedding yet.
_CANDIDATES_SQL = f"""
    SELECT {_RANKING_COLUMNS_SQL} {FROM_IDS_SQL}
    UNION {_LATEST_SQL_TEMPLATE.format(columns=_RANKING_COLUMNS_SQL, limit=KIND_MEMORY_LIMIT + 1)}
"""
_REFRESH_SQL = f"""
    SELECT {_COLUMNS_SQL} {FROM_IDS_SQL}
    UNION {_LATEST_SQL_TEMPLATE.format(columns=_COLUMNS_SQL, limit=KIND_MEMORY_LIMIT)}
    ORDER BY created_at, id
"""


class SelectedMemory(NamedTuple):
    id: UUID
    kind: str
    scope: str
    content: str
    created_at: datetime


def fetch_memories_below_limit(owners: Owners) -> list[SelectedMemory] | None:
    """Return all memories if they fit in a prompt. Otherwise call `select_memories`."""
    memories = list(map(SelectedMemory._make, _fetch_with_latest(_LATEST_MEMORIES_SQL, owners)))
    if any(
        memory_count > KIND_MEMORY_LIMIT
        for memory_count in Counter(memory.kind for memory in memories).values()
    ):
        return None
    return sorted(memories, key=lambda memory: (memory.created_at, memory.id))


def embed_prompt_query(text: str, payer: Payer) -> Query:
    return Query(text, embed_text(text[:MAX_EMBEDDED_CHARACTERS], payer))


def select_memories(owners: Owners, query: Query) -> list[SelectedMemory]:
    """Return the top `KIND_MEMORY_LIMIT` memories per kind, ordered independently of `query`."""
    ranking = _rank_by_relevance(owners, query)
    selected_memories = [
        memory
        for kind in Kind
        for memory in [memory for memory in ranking if memory.kind == kind][:KIND_MEMORY_LIMIT]
    ]
    return sorted(selected_memories, key=lambda memory: (memory.created_at, memory.id))


def refresh_selection(
    owners: Owners, ids: list[UUID], corrections_since: datetime | None
) -> list[SelectedMemory]:
    """Return the current memories in `ids`, and the latest corrections after the given time."""
    rows = _fetch_with_latest(
        _REFRESH_SQL,
        owners,
        ids=ids,
        kinds=[Kind.CORRECTION.value],
        since=corrections_since or "infinity",
    )
    return list(map(SelectedMemory._make, rows))


def _fetch_with_latest(sql: str, owners: Owners, **parameters: Any) -> list[tuple[Any, ...]]:
    """Execute `sql`, which includes the latest memories: by default of every kind and any age."""
    default_parameters: dict[str, Any] = {"kinds": Kind.values, "since": "-infinity"}
    return execute_prepared(
        sql, workspace=owners.workspace_id, owners=owners.ids, **default_parameters | parameters
    )


def _rank_by_relevance(owners: Owners, query: Query) -> list[SelectedMemory]:
    matches = search_terms(owners, query.text[:4000], limit=10, term_limit=50)
    sketch = query.embedding.sketch if query.embedding else None
    neighbours = (
        search_sketches(owners, sketch, limit=KIND_MEMORY_LIMIT + 2, is_limit_per_group=True)
        if sketch
        else []
    )
    ids = [hit.id for hit in neighbours] + matches.ids
    rows = _fetch_with_latest(_CANDIDATES_SQL, owners, ids=ids, model=get_embedding_model())
    max_term_score = max([10, *(matches.score_terms(row[-2]) for row in rows)])

    def get_sort_key(row: tuple[Any, ...]) -> tuple[bool, float, datetime]:
        memory, (terms, row_sketch) = SelectedMemory._make(row[:-2]), row[-2:]
        distance = (
            (int.from_bytes(row_sketch) ^ int.from_bytes(sketch)).bit_count()
            if row_sketch and sketch
            else None
        )
        similarity = 0.5 if distance is None else 1 - distance / SKETCH_BITS
        # A user's own preferences apply to every query, so they rank first.
        is_user_preference = (memory.kind, memory.scope) == (Kind.PREFERENCE, Scope.USER)
        return (
            is_user_preference,
            similarity + TERM_WEIGHT * matches.score_terms(terms) / max_term_score,
            memory.created_at,
        )

    return [SelectedMemory._make(row[:-2]) for row in sorted(rows, key=get_sort_key, reverse=True)]
