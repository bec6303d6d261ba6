"""Finds the documents that a query names and the passages that may match it, with their scores."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from psycopg.pq import Format

from memory.embeddings.query_vectors import QueryVector
from memory.embeddings.service import get_embedding_model
from memory.knowledge.query_terms import QueryTerms
from memory.knowledge.weights import NAME_PREFIX, format_sparse_vector
from memory.retrieval.vector_search import prefer_hnsw_index
from workspaces.db.transactions import execute_prepared

TERM_CANDIDATES, VECTOR_CANDIDATES, NAME_CANDIDATES, MAX_SCANNED_DOCUMENTS = 150, 50, 20, 3
MAX_SCANNED_VECTORS = 5000  # A workspace with more passages uses the HNSW index.
MAX_MATCH_TERMS = 40  # Scoring a passage takes time in proportion to the query's terms.
_MATCH_SQL = """onnie.match_passages(
    %(workspace)s, %(types)s, %(chat)s, %(clauses)s, %(documents)s::uuid[],
    %(query)s::sparsevec,
    %(document_limit)s, %(limit)s
)"""
_NAMES_SQL = f"""
    SELECT document_id::text,
        ARRAY(SELECT term FROM unnest(terms) AS term WHERE term ^@ '{NAME_PREFIX}'),
        (SELECT true FROM engine_passages WHERE document_id = passage.document_id OFFSET 1 LIMIT 1)
    FROM {_MATCH_SQL} AS matched (id),
    LATERAL (SELECT * FROM engine_passages WHERE id = matched.id OFFSET 0) AS passage
"""
_SCAN_SQL = f"SELECT onnie.scan_vectors(%s, %s, %s::halfvec, %s::uuid[], {VECTOR_CANDIDATES})::text"
_HNSW_SQL = f"SELECT onnie.search_sketches(%s, %s, %s::bit(1024), {VECTOR_CANDIDATES})::text"
_SCORES_SQL = """
    SELECT hit::text, (%(types)s::text[])[type_number], source::text, document::text, hit_position,
        hit_page, term_scores, similarity
    FROM onnie.score_passages(
        %(workspace)s, %(types)s, %(chat)s, string_to_array(%(ids)s, ',')::uuid[],
        %(queries)s::sparsevec[], %(model)s, %(vector)s::halfvec
    )
"""


@dataclass(frozen=True)
class Filter:
    workspace_id: UUID
    types: Collection[str]
    chat_id: UUID | None
    is_grouped: bool  # Whether only each document's best passage is needed.

    def build_parameters(self) -> dict[str, Any]:
        return {"workspace": self.workspace_id, "types": [*self.types], "chat": self.chat_id}


class NamedDocument(NamedTuple):
    strength: float  # From 0 to 1: how surely the query names it.
    terms: set[str]  # The query's terms in its name.
    has_several_passages: bool


class Candidate(NamedTuple):
    """The ids are text, because building and hashing hundreds of `UUID`s takes milliseconds."""

    id: str
    source_type: str
    source_id: str
    document_id: str
    position: int
    page: int | None
    term_scores: list[float]  # One for each word, without its weight, and last the context's.
    similarity: float | None


def find_named_documents(filter: Filter, terms: QueryTerms) -> dict[str, NamedDocument]:
    """Return the documents whose names share words with the query, the best match first."""
    if not (weights := terms.name_weights):
        return {}
    rarest_terms = sorted(weights, key=weights.__getitem__, reverse=True)[:6]
    rows = execute_prepared(
        _NAMES_SQL,
        **filter.build_parameters(),
        **_build_match_parameters(
            [
                {"terms": rarest_terms, "needs_all": False, "max_rows": 500},
                {"terms": rarest_terms[:2], "needs_all": True, "max_rows": 200},
            ],
            weights,
        ),
        documents=[],
        document_limit=1,
        limit=NAME_CANDIDATES,
    )
    scores = {}
    long_ids = {id for id, _, has_several_passages in rows if has_several_passages}
    for document_id, name_terms, _ in rows:
        # A name is matched in full if the query has its words. Dates and versions are optional.
        name_words = [term for term in name_terms if len(term) > 3 and term[1:].isalpha()]
        coverage = sum(term in weights for term in name_words) / max(1, len(name_words))
        matched_terms = weights.keys() & name_terms
        scores[document_id] = (
            sum(map(weights.__getitem__, matched_terms)),
            coverage,
            matched_terms,
        )
    max_score = max([2, *(score for score, _, _ in scores.values())])
    documents = {
        id: NamedDocument((score / max_score) ** 2 * coverage**0.5, matched_terms, id in long_ids)
        for id, (score, coverage, matched_terms) in scores.items()
    }
    return dict(sorted(documents.items(), key=lambda item: (-item[1].strength, item[0])))


def match_terms(filter: Filter, terms: QueryTerms, document_ids: list[str]) -> list[str]:
    """Return the ids of the best passages by words. `document_ids` are searched in full."""
    weights = Counter(terms.build_context_weights())
    for word in terms.words:
        weights.update({term: word.weight * weight for term, weight in word.variants.items()})
    highest_weights = dict(weights.most_common(MAX_MATCH_TERMS))
    rows = execute_prepared(
        f"SELECT {_MATCH_SQL}::text",
        **filter.build_parameters(),
        **_build_match_parameters(list(terms.build_clauses()), highest_weights),
        documents=document_ids,
        document_limit=1 if filter.is_grouped else TERM_CANDIDATES,
        limit=TERM_CANDIDATES,
    )
    return [id for (id,) in rows]


def match_vector(
    filter: Filter, vector: QueryVector, total_count: int, document_ids: list[str]
) -> list[str]:
    """Return the ids of the nearest passages of the workspace, and those of `document_ids`."""
    parameters = (filter.workspace_id, get_embedding_model())
    scan_vectors = partial(execute_prepared, _SCAN_SQL, *parameters, vector.vector)
    rows = scan_vectors(document_ids) if document_ids else []
    if total_count <= MAX_SCANNED_VECTORS:
        rows += scan_vectors(None)
    else:
        with prefer_hnsw_index():
            rows += execute_prepared(_HNSW_SQL, *parameters, f"x{vector.sketch.hex()}")
    return [id for (id,) in rows]


def score_candidates(
    filter: Filter, passage_ids: list[str], terms: QueryTerms, vector: QueryVector | None
) -> list[Candidate]:
    queries = [*(word.variants for word in terms.words), terms.build_context_weights()]
    rows = execute_prepared(
        _SCORES_SQL,
        **filter.build_parameters(),
        result_format=Format.BINARY,
        ids=",".join(sorted(set(passage_ids))),
        queries=list(map(format_sparse_vector, queries)),
        vector=vector and vector.vector,
        model=get_embedding_model(),
    )
    return list(map(Candidate._make, rows))


def _build_match_parameters(clauses: list[dict[str, Any]], weights: Any) -> dict[str, Any]:
    return {
        "clauses": msgspec.json.encode(clauses).decode(),
        "query": format_sparse_vector(weights),
    }
