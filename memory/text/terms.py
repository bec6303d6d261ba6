"""Extracts the search terms of a text."""

import re
import threading

from Stemmer import Stemmer

from workspaces.core.text import UNSPACED_SCRIPTS, normalize_text

MAX_TERM_CHARACTERS = 64
# Includes Hangul, because Korean attaches particles to the preceding word.
UNSEGMENTED_SCRIPTS = f"{UNSPACED_SCRIPTS}\uac00-\ud7af"
_UNSEGMENTED_RUN_PATTERN = re.compile(f"[{UNSEGMENTED_SCRIPTS}]+")
# Indic scripts write vowels as combining marks, which \w does not match.
_WORD_PATTERN = re.compile(rf"(?:[^\W_{UNSEGMENTED_SCRIPTS}]|[\u0900-\u0963\u0966-\u0dff])+")
_COMPOUND_PATTERN = re.compile(r"\b[a-z0-9]+(?:[-_./:#][a-z0-9]+)+")
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be been being but by can could did do does for from had has have "
        "he her him his how i if in into is it its me my of on or our s she should so t than that "
        "the their them then there these they this those to was we were what when where which who "
        "whom whose why will with would you your",
    )
)
_stemmer, _stemmer_lock = Stemmer("english"), threading.Lock()


def extract_words(text: str) -> list[str]:
    """Return the words of `text` without stop words, and bigrams for unsegmented scripts."""
    normalized_text = normalize_text(text)
    words = [word for word in _WORD_PATTERN.findall(normalized_text) if word not in STOP_WORDS]
    bigrams = [
        character_run[start_index : start_index + 2]
        for character_run in _UNSEGMENTED_RUN_PATTERN.findall(normalized_text)
        for start_index in range(len(character_run) - 1 or 1)
    ]
    return words + bigrams


def stem_words(words: list[str]) -> list[str]:
    with _stemmer_lock:
        return list(_stemmer.stemWords(words))


def extract_terms(text: str) -> list[str]:
    """Return the distinct terms of `text`. A code such as INV-2041 is also one term."""
    codes = [re.sub(r"[\W_]", "", compound) for compound in _COMPOUND_PATTERN.findall(text.lower())]
    terms = stem_words(extract_words(text)) + [code for code in codes if not code.isalpha()]
    characters = [
        character
        for character_run in _UNSEGMENTED_RUN_PATTERN.findall(normalize_text(text))
        for character in character_run
    ]
    return list(dict.fromkeys(term[:MAX_TERM_CHARACTERS] for term in terms + characters))
