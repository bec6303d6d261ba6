"""Ranks candidate passages by their words, their meaning, their neighbours and their document."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress

from memory.knowledge.candidates import Candidate, NamedDocument

# Weights against the best word score, which is 1.
VECTOR_WEIGHT, NEIGHBOUR_WEIGHT, DOCUMENT_WEIGHT, SAME_PAGE_PENALTY = 1.0, 0.25, 2.0, 0.3
# A word that all of the best passages contain is their topic, and does not choose between them.
TOPIC_SAMPLE_SIZE, TOPIC_DISCOUNT = 10, 0.5
# Nothing is relevant unless one passage has this similarity, or this share of the words' weight.
# The share is higher if the embedder knows the language, and so would have recognised an answer.
MIN_SIMILARITY, MIN_COVERAGE, MIN_DISSIMILAR_COVERAGE = 0.38, 0.12, 0.45
SUFFICIENT_WORD_COUNT = 8  # A longer question has words that no answer contains.


def rank_candidates(
    candidates: list[Candidate],
    word_weights: list[float],
    confidence: float,
    documents: dict[str, NamedDocument],
) -> list[Candidate]:
    """Return the relevant `candidates`, the best first. `confidence` is the query vector's."""
    if not any(_is_relevant(candidate, word_weights, confidence) for candidate in candidates):
        return []
    candidates = [
        candidate
        for candidate in candidates
        if any(candidate.term_scores)
        or confidence * (candidate.similarity or 0) >= MIN_SIMILARITY
        or candidate.document_id in documents
    ]
    scores = _score_candidates(candidates, word_weights, confidence, documents)
    topic_sample = [candidates[index] for index in _sort_indexes(scores)[:TOPIC_SAMPLE_SIZE]]
    match_counts = (
        sum(candidate.term_scores[index] > 0 for candidate in topic_sample)
        for index in range(len(word_weights))
    )
    word_weights = [
        weight * (1 - TOPIC_DISCOUNT * match_count / TOPIC_SAMPLE_SIZE)
        for weight, match_count in zip(word_weights, match_counts, strict=True)
    ]
    scores = _score_candidates(candidates, word_weights, confidence, documents)
    page_counts: Counter[tuple[str, int]] = Counter()
    for index in _sort_indexes(scores):
        if page := candidates[index].page:
            location = (candidates[index].source_id, page)
            scores[index] *= (1 - SAME_PAGE_PENALTY) ** page_counts[location]
            page_counts[location] += 1
    return [candidates[index] for index in _sort_indexes(scores)]


def _is_relevant(candidate: Candidate, word_weights: list[float], confidence: float) -> bool:
    min_coverage = MIN_COVERAGE
    if candidate.similarity is not None:
        if confidence * candidate.similarity >= MIN_SIMILARITY:
            return True
        min_coverage += (MIN_DISSIMILAR_COVERAGE - MIN_COVERAGE) * confidence**4
    min_coverage *= SUFFICIENT_WORD_COUNT / max(SUFFICIENT_WORD_COUNT, len(word_weights))
    return sum(compress(word_weights, candidate.term_scores)) > min_coverage * sum(word_weights)


def _score_candidates(
    candidates: list[Candidate],
    word_weights: list[float],
    confidence: float,
    documents: dict[str, NamedDocument],
) -> list[float]:
    weights = [*word_weights, 1.0]
    word_scores = [math.sumprod(candidate.term_scores, weights) for candidate in candidates]
    max_word_score = max(word_scores) or 1
    scores_by_location = {
        (candidate.source_id, candidate.position): word_score / max_word_score
        + VECTOR_WEIGHT * confidence * vector_score
        for candidate, word_score, vector_score in zip(
            candidates, word_scores, _score_vectors(candidates), strict=True
        )
    }
    # A neighbour that is no candidate scores about as much as the weakest ones.
    min_neighbour_score = sorted(scores_by_location.values())[len(scores_by_location) // 4]
    scores = []
    for candidate in candidates:
        source_id, position = candidate.source_id, candidate.position
        neighbour_score = max(
            min_neighbour_score,
            scores_by_location.get((source_id, position - 1), 0),
            scores_by_location.get((source_id, position + 1), 0),
        )
        score = scores_by_location[source_id, position] + NEIGHBOUR_WEIGHT * neighbour_score
        document = documents.get(candidate.document_id)
        scores.append(score * (1 + DOCUMENT_WEIGHT * document.strength) if document else score)
    return scores


def _score_vectors(candidates: list[Candidate]) -> list[float]:
    """Return each similarity above the lowest. A passage with no vector yet gets the median."""
    similarities = [candidate.similarity for candidate in candidates]
    known_values = sorted(value for value in similarities if value is not None) or [0.0]
    median = known_values[len(known_values) // 2]
    return [(median if value is None else value) - known_values[0] for value in similarities]


def _sort_indexes(scores: Sequence[float]) -> list[int]:
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
