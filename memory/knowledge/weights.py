"""BM25 as an inner product: passages and queries are sparse vectors, which pgvector multiplies."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain, pairwise
from zlib import crc32

from memory.text.passage_terms import Word, analyze_text, list_final_bigrams
from workspaces.rendering.references import strip_references

DIMENSIONS = 1_000_000_000  # The limit of `sparsevec`.
SATURATION, LENGTH_NORMALIZATION = 1.2, 0.6  # BM25's k1 and b.
# A constant instead of the corpus's mean, so that stored weights never become outdated.
TYPICAL_WORD_COUNT = 100
# Prefixes of the terms of a heading, and of a document's name. No word contains these characters.
HEADING_PREFIX, NAME_PREFIX = "#", "@"
_EXTENSION_PATTERN = re.compile(r"\.[a-zA-Z]{2,4}$")


def build_passage_weights(name: str, heading: str, text: str) -> tuple[list[str], str]:
    """Return the terms by which the passage is found, and its vector.

    `name` is empty for all but a document's first passage.
    """
    title_words = analyze_text(name) + analyze_text(heading)
    words = title_words + analyze_text(strip_references(text))
    counts = Counter(chain(*words, list_final_bigrams(f"{name}\n{text}")))
    base_name_words = analyze_text(_EXTENSION_PATTERN.sub("", name))
    name_terms = {NAME_PREFIX + term for word in base_name_words for term in word}
    terms = [*counts, *name_terms, *[NAME_PREFIX] * bool(name)]
    counts.update(map(join_words, pairwise(words)))
    relative_length = len(words) / TYPICAL_WORD_COUNT
    damping = SATURATION * (1 - LENGTH_NORMALIZATION + LENGTH_NORMALIZATION * relative_length)
    weights = {term: count * (1 + SATURATION) / (count + damping) for term, count in counts.items()}
    weights |= dict.fromkeys([*name_terms, *(HEADING_PREFIX + word[0] for word in title_words)], 1)
    return terms, format_sparse_vector(weights)


def join_words(words: tuple[Word, Word]) -> str:
    """Return the term for two adjacent words."""
    return f"{words[0][0]} {words[1][0]}"


def format_sparse_vector(weights: Mapping[str, float]) -> str:
    values = {crc32(term.encode()) % DIMENSIONS + 1: weight for term, weight in weights.items()}
    # A passage has few distinct weights, and formatting a float is slow.
    texts = {value: f"{value:.3f}" for value in set(values.values())}
    elements = ",".join([f"{index}:{texts[value]}" for index, value in values.items()])
    return f"{{{elements}}}/{DIMENSIONS}"


def compute_idf(match_count: float, total_count: int) -> float:
    """Return the inverse document frequency of a term that `match_count` texts contain."""
    return math.log(1 + (max(0, total_count - match_count) + 0.5) / (match_count + 0.5))
