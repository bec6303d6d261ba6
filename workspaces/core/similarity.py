"""Finds the real values that a mistyped or partial one may stand for."""

from collections.abc import Sequence

from workspaces.core.text import normalize_text

MAX_NEAREST_VALUES = 5
MIN_SIMILARITY, SIMILARITY_MARGIN = 70, 10  # On RapidFuzz's scale of 0 to 100.


def find_nearest_values(text: str, values: Sequence[str]) -> list[str]:
    """Return those `values` that contain `text`, are part of it, or are spelt almost like it."""
    from rapidfuzz import fuzz, process, utils

    matches = process.extract(
        text[:200],
        values,
        scorer=fuzz.WRatio,
        processor=lambda value: utils.default_process(
            value if value.isascii() else normalize_text(value)
        ),
        limit=MAX_NEAREST_VALUES,
        score_cutoff=MIN_SIMILARITY,
    )
    nearest_values = [
        value for value, score, _ in matches if score > matches[0][1] - SIMILARITY_MARGIN
    ]
    # WRatio scores a substring lower the longer the value is, and would drop `Li` in an address.
    substring = text.strip().casefold()
    superstrings = sorted((value for value in values if substring in value.casefold()), key=len)
    return (superstrings or nearest_values)[:MAX_NEAREST_VALUES]
