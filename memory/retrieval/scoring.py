"""The second ranking stage: late interaction between query tokens and memory tokens."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from memory.embeddings.types import Embedding
from memory.retrieval.candidates import TermMatches

# Weights of scores that each have a standard deviation of one.
TOKEN_WEIGHT, VECTOR_WEIGHT, TERM_WEIGHT = 3.0, 1.0, 0.7
# Bonuses for containing every query term, and for each matching code such as INV-2041.
ALL_TERMS_BONUS, CODE_BONUS = 4.0, 12.0
# The weight of a match in a neighbouring memory, by its distance in creation order.
NEIGHBOUR_WEIGHTS = {1: 0.7, 2: 0.6}
MAX_QUERY_TOKENS, BLOCK_TOKENS = 64, 128


class Candidate(NamedTuple):
    id: UUID
    terms: list[str]
    vector: bytes | None  # In halfvec_send format. None if the current model has not embedded it.
    token_signs: bytes


def rank_candidates(
    candidates: list[Candidate],
    matches: TermMatches,
    query: Embedding | None,
    groups: Sequence[Sequence[UUID]] = (),
) -> list[UUID]:
    if not candidates:
        return []
    query_terms = set(matches.weights)
    matched_terms = [query_terms.intersection(candidate.terms) for candidate in candidates]
    term_scores = _standardize_scores(np.array(list(map(matches.score_terms, matched_terms))))
    # A candidate without a vector uses its term score instead.
    vector_scores = (VECTOR_WEIGHT + TOKEN_WEIGHT) * term_scores
    vector_bytes = 4 + 2 * len(query.vector) if query else -1
    if query and (
        indexes := [
            index
            for index, candidate_row in enumerate(candidates)
            if len(candidate_row.vector or b"") == vector_bytes
        ]
    ):
        vector_scores[indexes] = _score_vectors(
            [candidates[index] for index in indexes], query, groups
        )
    has_all_terms = np.array([terms == query_terms for terms in matched_terms])
    scores = TERM_WEIGHT * term_scores + vector_scores + ALL_TERMS_BONUS * has_all_terms
    if code_terms := {
        term for term in query_terms if term.isascii() and not (term.isalpha() or term.isdecimal())
    }:
        scores += CODE_BONUS * np.array([len(code_terms & terms) for terms in matched_terms])
    return [candidates[index].id for index in np.argsort(-scores, kind="stable")]


def _score_vectors(
    candidates: list[Candidate], query: Embedding, groups: Sequence[Sequence[UUID]]
) -> Any:
    packed_values = b"".join((candidate.vector or b"")[4:] for candidate in candidates)
    vectors = np.frombuffer(packed_values, ">f2").astype(np.float32).reshape(len(candidates), -1)
    # Subtract the component that all candidates share. Fewer than 20 are too few to estimate it.
    centroid = vectors.mean(axis=0) * (len(vectors) >= 20)
    cosine_scores = _standardize_scores(
        _normalize_vectors(vectors - centroid) @ _normalize_vectors(query.vector - centroid)
    )
    if query.tokens is None:
        return 2 * VECTOR_WEIGHT * cosine_scores
    return VECTOR_WEIGHT * cosine_scores + TOKEN_WEIGHT * _standardize_scores(
        _score_tokens(candidates, query, groups)
    )


def _score_tokens(
    candidates: list[Candidate], query: Embedding, groups: Sequence[Sequence[UUID]]
) -> Any:
    dimension_count = len(query.vector)
    token_bytes = -(-dimension_count // 8)
    packed_values = [item.token_signs or bytes(token_bytes) for item in candidates]
    packed_signs = np.frombuffer(b"".join(packed_values), np.uint8).reshape(-1, token_bytes)
    # Unpacked block by block, which fits in the CPU cache, and whose bit counts fit in a byte.
    blocks = [
        packed_signs[start_index : start_index + BLOCK_TOKENS]
        for start_index in range(0, len(packed_signs), BLOCK_TOKENS)
    ]
    unpack_bits = partial(np.unpackbits, axis=1, count=dimension_count)
    bit_counts = np.sum([unpack_bits(block).sum(axis=0, dtype=np.uint8) for block in blocks], 0)
    centroid = (
        (2 * bit_counts / len(packed_signs) - 1)
        / np.sqrt(dimension_count)
        * (len(candidates) >= 20)
    )
    query_tokens = _normalize_vectors(query.tokens[:MAX_QUERY_TOKENS]) - centroid
    query_matrix = np.ascontiguousarray(_normalize_vectors(query_tokens).T, np.float32)
    start_offsets = np.cumsum([0, *(len(item) // token_bytes for item in packed_values[:-1])])
    similarities = np.concatenate(
        [unpack_bits(block).astype(np.float32) @ query_matrix for block in blocks]
    )
    max_similarities = np.maximum.reduceat(similarities, start_offsets).T
    margins = np.maximum(max_similarities - max_similarities.mean(axis=1, keepdims=True), 0)
    matches = _add_neighbour_matches(margins.T, candidates, groups)
    # Weight each query token by how far its best match exceeds its mean.
    return matches @ margins.max(axis=1)


def _add_neighbour_matches(
    margins: Any, candidates: list[Candidate], groups: Sequence[Sequence[UUID]]
) -> Any:
    """Return `margins`, with each candidate's row raised to its neighbours' weighted rows."""
    indexes = {candidate.id: index for index, candidate in enumerate(candidates)}
    index_groups = [[indexes.get(id) for id in group] for group in groups]
    matches = margins.copy()
    for distance, weight in NEIGHBOUR_WEIGHTS.items():
        pairs = [
            pair
            for group in index_groups
            for pair in zip(group, group[distance:], strict=False)
            if None not in pair
        ]
        index_pairs = np.array(pairs, int).reshape(-1, 2)
        np.maximum.at(matches, index_pairs, weight * margins[index_pairs[:, ::-1]])
    return matches


def _normalize_vectors(vectors: Any) -> Any:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _standardize_scores(scores: Any) -> Any:
    return (scores - scores.mean()) / (scores.std() + 1e-9)
