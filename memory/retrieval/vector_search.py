"""Nearest-neighbour search in pgvector, by the Hamming distance between sketches.

A full scan is too slow for 100,000 rows, and an HNSW index misses outliers, because few paths in
its graph lead to them. So the rows with the highest `outlier_score` are scanned, and the index is
searched only if there are more.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from uuid import UUID

from memory.access import Owners
from memory.embeddings.service import get_embedding_model
from memory.models import Kind
from workspaces.db.transactions import execute_prepared

MAX_SCANNED_ROWS = 1000  # Per owner and kind.
HNSW_EF_SEARCH, MIN_HNSW_RESULTS = 100, 60
_DISTANCE_SQL = "sketch <~> (SELECT %(sketch)s::bit(1024))"
_FROM_SKETCHES_SQL = """
    FROM engine_memory_sketches WHERE workspace_id = %(workspace)s AND embedded_by = %(model)s
"""
_FROM_GROUP_SQL = (
    f"{_FROM_SKETCHES_SQL} AND owner_id = owner AND kind = requested ORDER BY outlier_score DESC"
)
_GROUPS_SQL = (
    "unnest((SELECT %(owners)s::uuid[])) AS owner, unnest((SELECT %(kinds)s::text[])) AS requested"
)
# The last column is uncorrelated, so it is evaluated once, and stops at the first large group.
_SCAN_SQL = f"""
    SELECT distance, memory_id, owner, requested, EXISTS (
        SELECT FROM {_GROUPS_SQL}, LATERAL (SELECT {_FROM_GROUP_SQL} OFFSET %(max_rows)s LIMIT 1) _
    ) FROM {_GROUPS_SQL}, LATERAL (
        SELECT {_DISTANCE_SQL} AS distance, memory_id
        FROM (SELECT memory_id, sketch {_FROM_GROUP_SQL} LIMIT %(max_rows)s) AS scanned
        ORDER BY distance, memory_id LIMIT %(limit)s
    ) AS nearest ORDER BY distance, memory_id LIMIT %(total_limit)s
"""
_HNSW_SQL = f"""
    SELECT {_DISTANCE_SQL} AS distance, memory_id, owner_id, kind {_FROM_SKETCHES_SQL}
    AND owner_id = ANY (%(owners)s) AND kind = ANY (%(kinds)s) ORDER BY distance LIMIT %(limit)s
"""
# An iterative scan continues past the rows of other owners. Without a sort, the index must be used.
_CONFIGURE_HNSW_SQL = f"""
    SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true),
    set_config('hnsw.ef_search', '{HNSW_EF_SEARCH}', true), set_config('enable_sort', 'off', true)
"""


class Neighbour(NamedTuple):
    distance: float
    id: UUID
    owner_id: UUID
    kind: str


@contextmanager
def prefer_hnsw_index() -> Iterator[None]:
    """If the block raises, the caller must roll back, which restores the planner's settings."""
    execute_prepared(_CONFIGURE_HNSW_SQL)
    yield
    execute_prepared("SET LOCAL enable_sort TO DEFAULT")


def search_sketches(
    owners: Owners, sketch: bytes, *, limit: int, kind: str = "", is_limit_per_group: bool = False
) -> list[Neighbour]:
    """Return the `limit` memories nearest to `sketch`, the nearest first.

    With `is_limit_per_group`, return at least `limit` for each owner and kind that has as many.
    """
    parameters: dict[str, Any] = {
        "workspace": owners.workspace_id,
        "owners": owners.ids,
        "kinds": [kind] if kind else Kind.values,
        "model": get_embedding_model(),
        "sketch": f"x{sketch.hex()}",
    }
    total_limit = None if is_limit_per_group else limit
    rows = execute_prepared(
        _SCAN_SQL, **parameters, limit=limit, total_limit=total_limit, max_rows=MAX_SCANNED_ROWS
    )
    neighbours = {row[:-1] for row in rows}
    if any(is_incomplete for *_, is_incomplete in rows):
        hnsw_limit = max(limit, MIN_HNSW_RESULTS)
        with prefer_hnsw_index():
            neighbours.update(execute_prepared(_HNSW_SQL, **parameters, limit=hnsw_limit))
    return sorted(map(Neighbour._make, neighbours))[:total_limit]
