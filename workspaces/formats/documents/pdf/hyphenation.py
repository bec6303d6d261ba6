"""Joins words that are broken at the end of a line. Codes and compounds keep their hyphen."""

import re
from collections.abc import Callable

from workspaces.formats.documents.pdf.spans import LINE_END_HYPHEN

MIN_DICTIONARY_WORDS = 1500
MIN_ZIPF_FREQUENCY = 3
MAX_WORD_CHARACTERS = 60
_BREAK_PATTERN = re.compile(r"(?:\ufffe\s*|-(?<=\w-)\n)(\w[\w-]*)")
_PREFIX_PATTERN = re.compile(r"[\w-]*$")
_WORD_PATTERN = re.compile(r"\w+(?:-\w+)*")
_CONJUNCTIONS = ("and", "or", "und", "oder", "bzw", "sowie")  # As in "pre- and post-war".


def join_hyphenated_words(pages: list[str]) -> list[str]:
    """The document's other words decide each case, since its language is unknown."""
    text = "\n".join(pages)
    if LINE_END_HYPHEN not in text and "-\n" not in text:
        return pages
    tokens = set(_BREAK_PATTERN.sub("\x00", text).lower().split())
    words = set(_WORD_PATTERN.findall(" ".join(token for token in tokens if "\x00" not in token)))
    is_word = words.__contains__ if len(words) > MIN_DICTIONARY_WORDS else _is_english_word

    def replace_break(match: re.Match[str]) -> str:
        start = max(0, match.start() - MAX_WORD_CHARACTERS)
        prefix = _PREFIX_PATTERN.findall(match.string[start : match.start()])[0]
        return _choose_separator(prefix, match[1], words, is_word) + match[1]

    return [_BREAK_PATTERN.sub(replace_break, page).replace(LINE_END_HYPHEN, "-") for page in pages]


def _choose_separator(
    prefix: str, suffix: str, words: set[str], is_word: Callable[[str], bool]
) -> str:
    joined_word = f"{prefix}{suffix}".lower()
    if joined_word in words and joined_word.isalpha():
        return ""
    if suffix in _CONJUNCTIONS and not is_word(joined_word):
        return "- "
    is_plain_word = joined_word.isalpha() and (prefix[1:] + suffix).islower()
    if not is_plain_word or f"{prefix}-{suffix}".lower() in words:
        return "-"
    parts_are_words = all(len(part) > 2 and is_word(part.lower()) for part in (prefix, suffix))
    return "-" if parts_are_words and not is_word(joined_word) else ""


def _is_english_word(word: str) -> bool:
    """For a document that is too short to serve as its own dictionary."""
    from wordfreq import zipf_frequency

    return zipf_frequency(word, "en", "small") >= MIN_ZIPF_FREQUENCY
