"""Searches the term index, and fetches the rows of candidates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from psycopg.pq import Format

from memory.access import Owners
from memory.embeddings.service import get_embedding_model
from memory.text.terms import extract_terms
from workspaces.db.transactions import execute_prepared

MAX_TERMS = 32
FROM_IDS_SQL = """
    FROM unnest((SELECT %(ids)s::uuid[])) AS requested_id, LATERAL (
        SELECT * FROM engine_memory WHERE id = requested_id OFFSET 0
    ) _ WHERE replaced_by IS NULL AND owner_id = ANY (%(owners)s)
"""
# At most `term_limit` rows are read per term, so a common term costs no more than a rare one.
_TERM_SEARCH_SQL = """
    WITH corpus AS (
        SELECT count(*) AS size FROM (
            SELECT FROM engine_memory WHERE workspace_id = %(workspace)s
            AND owner_id = ANY (%(owners)s) AND replaced_by IS NULL LIMIT 2 * %(term_limit)s
        ) _
    ), weighted AS (
        SELECT term, ids, ln(1 + (size - cardinality(ids) + 0.5) / (cardinality(ids) + 0.5)::float)
            AS weight
        FROM corpus, unnest((SELECT %(terms)s::text[])) AS requested (term), LATERAL (
            SELECT ARRAY(
                SELECT memory_id FROM engine_memory_terms WHERE workspace_id = %(workspace)s
                AND owner_id = ANY (%(owners)s) AND term = requested.term LIMIT %(term_limit)s
            ) AS ids OFFSET 0
        ) _
    ) SELECT ARRAY(SELECT weight FROM weighted), ARRAY(
        SELECT id FROM (SELECT unnest(ids) AS id, weight FROM weighted) _
        GROUP BY id ORDER BY sum(weight) DESC, id LIMIT %(limit)s
    )
"""


@dataclass(frozen=True)
class TermMatches:
    weights: dict[str, float]  # The inverse document frequency of each term.
    ids: list[UUID]

    def score_terms(self, terms: Iterable[str]) -> float:
        return math.fsum([self.weights[term] for term in self.weights.keys() & terms])


def search_terms(owners: Owners, text: str, *, limit: int, term_limit: int) -> TermMatches:
    if not (terms := extract_terms(text)[:MAX_TERMS]):
        return TermMatches({}, [])
    owner_fields: dict[str, Any] = {"workspace": owners.workspace_id, "owners": owners.ids}
    [(weights, ids)] = execute_prepared(
        _TERM_SEARCH_SQL, **owner_fields, terms=terms, term_limit=term_limit, limit=limit
    )
    return TermMatches(dict(zip(terms, weights, strict=True)), ids)


def fetch_rows(owners: Owners, columns: str, ids: list[UUID]) -> list[tuple[Any, ...]]:
    """Return `columns` of the rows `ids`. In `columns`, %(model)s is the embedding model."""
    return execute_prepared(
        f"SELECT {columns} {FROM_IDS_SQL}",
        result_format=Format.BINARY,  # Most of a row is bytes.
        ids=list(dict.fromkeys(ids)),
        owners=owners.ids,
        model=get_embedding_model(),
    )
