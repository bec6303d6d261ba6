"""Converts passages and queries to the terms of the passage index, in any script."""

import re
import threading
import unicodedata
from functools import lru_cache

import regex
from Stemmer import Stemmer

from memory.text.terms import MAX_TERM_CHARACTERS, STOP_WORDS, UNSEGMENTED_SCRIPTS
from workspaces.core.text import normalize_text

MAX_CACHED_WORDS, MAX_CACHED_WORD_CHARACTERS = 30_000, 24
# Zero-width characters and soft hyphens, and the optional vowel marks of Hebrew and Arabic.
_IGNORED_PATTERN = re.compile(
    "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\u0591-\u05bd\u0640\u064b-\u065f\u0670]"
)
_UNSEGMENTED_PATTERN = re.compile(f"[{UNSEGMENTED_SCRIPTS}]+")
# Indic scripts write vowels as combining marks, which \w does not match.
_WORD = rf"(?:[^\W_{UNSEGMENTED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+"
_TOKEN_PATTERN = re.compile(rf"[{UNSEGMENTED_SCRIPTS}]+|{_WORD}(?:[-_./:#&,]{_WORD})*")
_PART_PATTERN = regex.compile(r"\d+|[\p{L}\p{M}]+")
_ACRONYMS = ("IT", "WHO")  # In lower case, these are stop words.
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_STEMMERS = {
    script: Stemmer(language)
    for script, language in {
        "LATIN": "english",
        "CYRILLIC": "russian",
        "GREEK": "greek",
        "ARABIC": "arabic",
        "DEVANAGARI": "hindi",
    }.items()
}
_stemmer_lock = threading.Lock()

# The spellings of one word. The first is its stem without diacritics.
type Word = tuple[str, ...]


def analyze_text(text: str) -> list[Word]:
    """Return the words of `text` in order. English stop words count only if it has no others."""
    tokens = _TOKEN_PATTERN.findall(_normalize_characters(text))
    words = [
        word
        for token in tokens
        for word in (
            _analyze_token if len(token) > MAX_CACHED_WORD_CHARACTERS else _analyze_short_token
        )(token)
    ]
    return words or [_analyze_word(token.casefold()) for token in tokens if token.isascii()]


def list_final_bigrams(text: str) -> list[str]:
    """A one-character word is found as a prefix of bigrams, so a run's last character needs one."""
    runs = [] if text.isascii() else _UNSEGMENTED_PATTERN.findall(_normalize_characters(text))
    return [f"{run[-1]}$" for run in runs if len(run) > 1]


def _normalize_characters(text: str) -> str:
    return _IGNORED_PATTERN.sub("", unicodedata.normalize("NFKC", text))


def _analyze_token(token: str) -> list[Word]:
    if _UNSEGMENTED_PATTERN.match(token):
        return [(token[index : index + 2],) for index in range(len(token) - 1 or 1)]
    parts = _PART_PATTERN.findall(token.casefold())
    words = [_analyze_word(part) for part in parts if part not in STOP_WORDS or token in _ACRONYMS]
    if len(parts) > 1:  # A code such as INV-2041, or a number such as 1,250, is also one word.
        words.append(_analyze_word("".join(parts)))
    return words


_analyze_short_token = lru_cache(maxsize=MAX_CACHED_WORDS)(_analyze_token)


def _analyze_word(word: str) -> Word:
    spellings = [word[:MAX_TERM_CHARACTERS]]
    if stemmer := _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0]):
        if not word.isascii() and stemmer is _STEMMERS["LATIN"]:
            spellings = [normalize_text(spellings[0]), spellings[0].translate(_UMLAUTS)]
        with _stemmer_lock:
            spellings = stemmer.stemWords(spellings)
    return tuple(dict.fromkeys([normalize_text(spellings[0]), *spellings[1:]]))
