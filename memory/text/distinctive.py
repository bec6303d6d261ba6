"""Detecting that a text reuses distinctive words or numbers of another, in any script.

It compares spellings, so it detects no paraphrase, translation or encoding.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

import regex

from memory.text.terms import stem_words
from workspaces.core.text import normalize_text

# Zipf values: log10 of a word's occurrences per billion words.
COMMON_ZIPF, FUNCTION_WORD_ZIPF = 4.75, 5.8
PREFIX_CHARACTERS = 6  # Rare words with the same prefix count as inflections of one word.
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)[,.'\u2019 \u066c](?=\d{3}(?!\d))")
_COMMON_NUMBER_PATTERN = re.compile(r"\d\d?|\d00|(19|20)\d\d")
_CJK_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u30fc"
_UNSEGMENTED_SCRIPTS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_RUN_PATTERN = regex.compile(
    rf"(?V1)(?P<number>\d{{4}}-\d\d-\d\d|\d+(?:k\b)?)|(?P<cjk>[{_CJK_SCRIPTS}]+)"
    rf"|(?P<unsegmented>[[{_UNSEGMENTED_SCRIPTS}]--\d]+)"
    rf"|(?P<word>[[\p{{L}}\p{{M}}]--[{_CJK_SCRIPTS}{_UNSEGMENTED_SCRIPTS}]]+)"
)
_LATIN_PATTERN, _HIRAGANA_PATTERN = regex.compile(r"\p{Latin}"), regex.compile(r"\p{Hiragana}")
# Often rare in general text, but usual in a workspace and in preferences about replies.
_WORKPLACE_WORDS = """
    afternoon agenda answer assign assistant backlog brief bullet calendar chart chat checklist
    client column comment concise context create csv customer daily deadline detail doc document
    docx draft email english feedback file format friday goal heading http https invoice item jpg
    launch markdown meeting memory message metric milestone monday monthly note onboarding outline
    overview page paragraph pdf plan png prefer priority quarterly ref reminder reply report request
    roadmap row saturday schedule sentence spreadsheet standup status step summarise summarize
    summary sunday table task template thursday ticket todo tuesday txt unit update urgent user
    wednesday weekly workspace www xlsx
"""
# The terms of a preference about writing style, and the tools' own keys and enum values.
_STYLE_WORDS = """
    abbreviation acronym action actionable alphabetical amount analogy avoid bold brevity casual
    checkbox citation cite clarity clear code conclusion concrete currency date decimal definition
    diagram direct emoji example explain explanation fluff formal friendly graph header highlight
    informal instruction intro introduction italic jargon key language length list minimal name
    number option owner plain practical preamble precise professional progress question
    readable reasoning recap recommendation reference response section select short simple snippet
    sort source spelling structure style subheading suggestion takeaway technical term terminology
    text thorough timeline title tone type verbose visual wording
"""
_WORKPLACE_STEMS = frozenset(stem_words((_WORKPLACE_WORDS + _STYLE_WORDS).split()))


class _Rarity(Enum):
    WORKPLACE = auto()
    COMMON = auto()
    RARE = auto()


class _Token(NamedTuple):
    key: str  # Equal for the inflections of a word, and for the spellings of a number.
    rarity: _Rarity
    substring: str = ""  # If set, it also matches inside a longer word.


class _Index:
    """A text, tokenised with the word frequencies of `language`."""

    def __init__(self, text: str, language: str) -> None:
        self._text = _normalize_for_matching(text)
        token_keys = [token.key for token in _tokenize_text(self._text, language)]
        self._keys, self.pairs = set(token_keys), set(pairwise(token_keys))

    def __contains__(self, token: _Token) -> bool:
        return token.key in self._keys or bool(token.substring and token.substring in self._text)


class ReuseDetector:
    """Compares `text` with private texts. A word of `get_exempt_texts()` never counts."""

    def __init__(self, text: str, get_exempt_texts: Callable[[], Iterable[str]] = list) -> None:
        get_exempt_text = cache(lambda: "\n".join(get_exempt_texts()))
        self._index_text = cache(lambda language: _Index(unquote(text), language))
        self._get_exempt_index = cache(lambda language: _Index(get_exempt_text(), language))

    def detect_reuse(self, private_text: str) -> bool:
        """Return whether `text` has one rare token, two adjacent ones or all of `private_text`."""
        normalized_text = _normalize_for_matching(private_text)
        language = _detect_language(normalized_text)
        tokens, text_index = (
            list(_tokenize_text(normalized_text, language)),
            self._index_text(language),
        )
        reused_terms = {
            token for token in tokens if token.rarity != _Rarity.WORKPLACE and token in text_index
        }
        if not reused_terms:
            return False
        exempt_index = self._get_exempt_index(language)
        reused_terms = {token for token in reused_terms if token not in exempt_index}
        return bool(reused_terms) and (
            any(token.rarity == _Rarity.RARE for token in reused_terms)
            or all(token in text_index or token in exempt_index for token in tokens)
            or any(
                {first_token, second_token} <= reused_terms
                and (first_token.key, second_token.key) in text_index.pairs
                for first_token, second_token in pairwise(tokens)
            )
        )


def _normalize_for_matching(text: str) -> str:
    visible_text = _UUID_PATTERN.sub(" ", regex.sub(r"\p{Cf}", "", normalize_text(text)))
    ascii_digits = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), visible_text)
    return _THOUSANDS_SEPARATOR_PATTERN.sub("", ascii_digits)


@cache
def _load_frequencies() -> dict[str, dict[str, float]]:
    """The common words of each language. Those in a script other than Latin are under ""."""
    import wordfreq

    frequency_tables: dict[str, dict[str, float]] = {"": {}}
    for language, path in sorted(wordfreq.available_languages("small").items()):
        frequency_tables[language] = {}
        # Bucket n holds the words with a Zipf value of 9 - n / 100.
        buckets = wordfreq.read_cBpack(path)[: round((9 - COMMON_ZIPF) * 100) + 1]
        for index, words in enumerate(buckets):
            for word in map(normalize_text, words):
                table = frequency_tables[language if _LATIN_PATTERN.match(word) else ""]
                table[word] = max(table.get(word, 0), 9 - index / 100)
    return frequency_tables


def _detect_language(text: str) -> str:
    """The language in which the Latin words of `text` are most frequent; English on a tie."""
    words, frequency_tables = re.findall(r"[^\W\d_]+", text), _load_frequencies()
    return max(
        ["en", *filter(None, frequency_tables)],
        key=lambda language: sum(frequency_tables[language].get(word, 0) for word in words),
    )


def _tokenize_text(text: str, language: str) -> Iterator[_Token]:
    """The tokens of the normalised `text`, without its function words."""
    frequency_tables = _load_frequencies()
    tokenize_word = cache(
        lambda word: _tokenize_word(
            word, frequency_tables[language if _LATIN_PATTERN.match(word) else ""]
        )
    )
    for match in _RUN_PATTERN.finditer(text):
        character_run = match[0]
        match match.lastgroup:
            case "number":
                number_text = character_run.replace("k", "000")
                yield _Token(
                    number_text,
                    _Rarity.COMMON
                    if _COMMON_NUMBER_PATTERN.fullmatch(number_text)
                    else _Rarity.RARE,
                )
            case "cjk":
                yield from _tokenize_cjk(character_run, frequency_tables[""])
            case "unsegmented":  # No word list exists, so every five characters count as a word.
                ngrams = (
                    character_run[start_index : start_index + 5]
                    for start_index in range(max(1, len(character_run) - 4))
                )
                yield from (_Token(ngram, _Rarity.RARE, ngram) for ngram in ngrams)
            case _:
                yield from tokenize_word(character_run)


def _tokenize_word(word: str, frequencies: dict[str, float]) -> list[_Token]:
    [stem] = stem_words([word])
    zipf_frequency = max(frequencies.get(word, 0), frequencies.get(stem, 0))
    if zipf_frequency >= FUNCTION_WORD_ZIPF:
        return []
    if stem in _WORKPLACE_STEMS:
        return [_Token(stem, _Rarity.WORKPLACE)]
    # The stemmer knows only English, so also try the word without a short ending.
    base_forms = (word[:-length] for length in (1, 2) if len(word) - length >= PREFIX_CHARACTERS)
    if zipf_frequency or len(word) < 3 or any(base_form in frequencies for base_form in base_forms):
        return [_Token(stem, _Rarity.COMMON)]
    substring = word if len(word) >= PREFIX_CHARACTERS else ""
    return [_Token(stem[:PREFIX_CHARACTERS], _Rarity.RARE, substring)]


def _tokenize_cjk(character_run: str, frequencies: dict[str, float]) -> Iterator[_Token]:
    """Common words by longest match. Two adjacent characters outside them are a rare word."""
    start_index, previous_text = 0, ""
    while start_index < len(character_run):
        candidates = (character_run[start_index : start_index + length] for length in (4, 3, 2))
        word = next(
            (candidate for candidate in candidates if candidate in frequencies),
            character_run[start_index],
        )
        start_index += len(word)
        if frequencies.get(word, 0) >= FUNCTION_WORD_ZIPF or _HIRAGANA_PATTERN.fullmatch(word):
            previous_text = ""
        elif len(word) == 1 and previous_text:
            yield _Token(previous_text + word, _Rarity.RARE, previous_text + word)
            previous_text = word
        else:
            yield _Token(word, _Rarity.COMMON, word)
            previous_text = word if len(word) == 1 else ""
