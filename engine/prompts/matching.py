"""Matches names and keywords in a message as whole words, ignoring case and accents."""

import re
from collections.abc import Iterator
from functools import lru_cache

from workspaces.core.text import UNSPACED_SCRIPTS, normalize_text

# The `++` and `#` suffixes distinguish C, C++ and C#.
_WORD_PATTERN = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W{UNSPACED_SCRIPTS}]+(?:\+\+|#)?")


def normalize_words(text: str) -> str:
    """Return the normalised words of `text`, each surrounded by spaces."""
    return f" {' '.join(_WORD_PATTERN.findall(normalize_text(text)))} "


_normalize_phrase = lru_cache(maxsize=20_000)(normalize_words)


class PhraseMatcher:
    def __init__(self, text: str) -> None:
        self._text = normalize_words(text)
        self._unique_words = set(self._text.split())

    def find_all(self, phrase: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end index of each occurrence of `phrase`."""
        normalized_phrase = _normalize_phrase(phrase)
        if normalized_phrase.strip() and self._unique_words.issuperset(normalized_phrase.split()):
            index = -1
            while (index := self._text.find(normalized_phrase, index + 1)) >= 0:
                yield index, index + len(normalized_phrase)
