"""Looks up a query's words in the vocabulary: their variants, weights and match clauses."""

import math
from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any
from uuid import UUID

from rapidfuzz.distance import OSA, Prefix

from memory.knowledge.weights import (
    HEADING_PREFIX,
    NAME_PREFIX,
    compute_idf,
    join_words,
)
from memory.text.passage_terms import Word, analyze_text
from workspaces.db.transactions import execute_prepared

MAX_WORDS, MAX_FUZZY_WORDS, MAX_VARIANTS = 64, 3, 12
MIN_DOCUMENT_COUNT = 20  # Among fewer documents, no name would count as rare.
VARIANT_WEIGHT = 0.5  # Of an inflection, a compound or a corrected typo, against the word itself.
PHRASE_WEIGHT, HEADING_WEIGHT = 0.4, 0.9
# How many passages are scored: those with the rarest words, and those with pairs of the next ones.
RARE_WORD_BUDGET, PAIRED_WORD_COUNT, PAIR_LIMIT = 1500, 4, 150
_LAST_CHARACTER = "\U0010ffff"
_RANGES_SQL = """
    SELECT counted.* FROM unnest((SELECT %s::text[]), (SELECT %s::text[])) AS range (low, high),
    LATERAL (
        SELECT term, sum(passage_count) FROM engine_passage_terms
        WHERE workspace_id = %s AND term >= low AND term <= high
        GROUP BY term ORDER BY term LIMIT 50
    ) AS counted
"""
_PATTERNS_SQL = """
    SELECT term, sum(passage_count)
    FROM (SELECT DISTINCT onnie.match_terms(%s, %s)) AS matched (id),
    LATERAL (SELECT * FROM engine_passage_terms WHERE id = matched.id OFFSET 0) AS stored
    GROUP BY term
"""


@dataclass
class QueryWord:
    spellings: Word
    repeat_count: int
    variants: dict[str, float] = field(default_factory=dict)  # The weight of each matching term.
    passage_count: int = 0  # An upper bound: a passage may have several variants.
    weight: float = 0


@dataclass
class QueryTerms:
    words: list[QueryWord]
    sequence: list[Word]
    total_count: int  # Of the passages that the caller can read.
    name_weights: dict[str, float]  # The IDF of each term that occurs in a document's name.
    name_parts: dict[str, list[Word]]  # The words that make up each of those terms.

    def build_context_weights(self) -> dict[str, float]:
        """Return the weights of adjacent words, and of words in a heading."""
        weights = {word.spellings: word.weight for word in self.words}
        return {
            join_words(pair): PHRASE_WEIGHT * (weights[pair[0]] + weights[pair[1]]) / 2
            for pair in pairwise(self.sequence)
            if pair[0] in weights and pair[1] in weights
        } | {HEADING_PREFIX + word[0]: HEADING_WEIGHT * weights[word] for word in weights}

    def build_clauses(self) -> Iterator[dict[str, Any]]:
        """Yield the clauses of `onnie.match_passages`. Their cost does not grow with the index."""
        words = sorted((w for w in self.words if w.variants), key=lambda w: w.passage_count)
        rare_terms: list[str] = []
        budget = RARE_WORD_BUDGET if self.total_count > RARE_WORD_BUDGET else math.inf
        while words and (budget := budget - words[0].passage_count) >= 0:
            rare_terms += words.pop(0).variants
        terms = [next(iter(word.variants)) for word in words]
        if rare_terms or terms:
            yield _build_clause(rare_terms or terms[:1], RARE_WORD_BUDGET, needs_all=False)
        for pair in combinations(terms[:PAIRED_WORD_COUNT], 2):
            yield _build_clause(list(pair), PAIR_LIMIT, needs_all=True)
        for term_count in (3, 5):
            if len(terms) >= term_count:
                yield _build_clause(terms[:term_count], PAIR_LIMIT, needs_all=True)


def _build_clause(terms: list[str], max_rows: int, *, needs_all: bool) -> dict[str, Any]:
    return {"terms": terms, "max_rows": max_rows, "needs_all": needs_all}


def look_up_terms(workspace_id: UUID, text: str) -> QueryTerms:
    sequence = analyze_text(text)
    words = [QueryWord(*item) for item in Counter(sequence).most_common(MAX_WORDS)]
    name_parts = _list_name_candidates(text, words)
    exact_terms = ["", NAME_PREFIX, *name_parts, *(t for word in words for t in word.spellings)]
    prefixes = {word.spellings: _get_prefix(word, len(words)) for word in words}
    # While `running` is typed, `runn` is longer than its stem.
    exact_terms += [stem[:-1] for word in words if len(stem := word.spellings[0]) > 3]
    ranges = [(term, term) for term in exact_terms]
    ranges += [(prefix, prefix + _LAST_CHARACTER) for prefix in {*prefixes.values()} if prefix]
    counts: dict[str, int] = dict(
        execute_prepared(_RANGES_SQL, *map(list, zip(*ranges, strict=True)), workspace_id)
    )
    total_count = counts.get("", 0)
    fuzzy_matches = _find_fuzzy_matches(workspace_id, words, counts)
    vocabulary = sorted(counts)
    for word in words:
        stem, prefix = word.spellings[0], prefixes[word.spellings]
        end_index = bisect(vocabulary, prefix + _LAST_CHARACTER) if prefix else 0
        similar_terms = vocabulary[bisect_left(vocabulary, prefix) : end_index]
        if len(stem) > 3 and stem[:-1] in counts and stem not in counts:
            similar_terms.append(stem[:-1])
        similarities = {term: Prefix.normalized_similarity(stem, term) for term in similar_terms}
        _assign_variants(word, similarities | fuzzy_matches.get(stem, {}), counts, total_count)
    name_weights = {
        term: compute_idf(counts[term], max(counts[NAME_PREFIX], MIN_DOCUMENT_COUNT))
        * (1 if term[1:].isalpha() else 0.5)
        for term in name_parts
        if term in counts
    }
    return QueryTerms(words, sequence, total_count, name_weights, name_parts)


def _get_prefix(word: QueryWord, word_count: int) -> str:
    """Return what the word's inflections start with. A short query may be typed in part."""
    stem = word.spellings[0]
    if stem.isalpha() and len(stem) >= 4:
        return stem[: max(4, len(stem) - 3)]
    is_significant = len(stem) > 1 or not stem.isascii()
    return stem if is_significant and word_count <= 3 else ""


def _list_name_candidates(text: str, words: list[QueryWord]) -> dict[str, list[Word]]:
    """A file's name often joins words that a question separates, as in `TravelPolicy.pdf`."""
    candidates = {
        NAME_PREFIX + word.spellings[0]: [word.spellings]
        for word in words
        if len(word.spellings[0]) > 1
    }
    tokens = text.split()[: 2 * MAX_WORDS]
    for length in (2, 3):
        for index in range(len(tokens) - length + 1):
            group = [
                token.partition("'")[0].partition("’")[0]
                for token in tokens[index : index + length]
            ]
            if (joined_text := "".join(group).rstrip("?,.")).isalpha() and (
                joined_words := analyze_text(joined_text)
            ):
                candidates.setdefault(
                    NAME_PREFIX + joined_words[0][0], analyze_text(" ".join(group))
                )
    return candidates


def _find_fuzzy_matches(
    workspace_id: UUID, words: list[QueryWord], counts: dict[str, int]
) -> dict[str, dict[str, float]]:
    """Return the compounds and corrections of the rarest stems, and add them to `counts`."""
    stems = [w.spellings[0] for w in words if len(w.spellings[0]) >= 5 and w.spellings[0].isalpha()]
    stems = sorted(stems, key=lambda stem: counts.get(stem, 0))[:MAX_FUZZY_WORDS]
    # A typo in the question is also in the asker's own chat, so a rare word may be one.
    typos = [stem for stem in stems if counts.get(stem, 0) <= 3]
    patterns = [f"%{stem}%" for stem in stems]
    # One edit leaves the start or the end of a word intact.
    patterns += [
        p for stem in typos for p in (f"{stem[:3]}%", f"%{stem[-3:]}", f"{stem[:2]}%{stem[-1]}")
    ]
    matched_counts = dict(execute_prepared(_PATTERNS_SQL, workspace_id, patterns) if stems else [])
    counts |= matched_counts
    return {
        stem: {
            term: 1.0
            for term in matched_counts
            if stem in term or (stem in typos and OSA.distance(stem, term) <= 1 + (len(stem) > 8))
        }
        for stem in stems
    }


def _assign_variants(
    word: QueryWord, similarities: dict[str, float], counts: dict[str, int], total_count: int
) -> None:
    spellings = [term for term in word.spellings if term in counts]
    exact_count = max((counts[term] for term in spellings), default=0)
    terms = [term for term in similarities if term not in spellings]
    terms = sorted(terms, key=lambda term: (-similarities[term], -counts[term]))[:MAX_VARIANTS]
    mean_count = exact_count + sum(VARIANT_WEIGHT * similarities[t] * counts[t] for t in terms)
    idf = compute_idf(exact_count or mean_count, total_count)
    word.weight = idf * (1 + math.log(word.repeat_count))
    word.variants = {term: 1 / len(spellings) for term in spellings} | {
        term: VARIANT_WEIGHT
        * similarities[term]
        * min(1, compute_idf(max(mean_count, counts[term]), total_count) / idf)
        for term in terms
    }
    word.passage_count = sum(counts[term] for term in word.variants)
