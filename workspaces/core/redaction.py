"""Removing the text that one edit inserted from later versions, which others have edited."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from rapidfuzz.distance import LCSseq

from workspaces.core.text import UNSPACED_SCRIPTS

# A shorter match could be coincidental, unless most of the surrounding passage matches too.
MIN_MATCH_TOKENS = 4
MIN_SENTENCE_CHARACTERS = 20
# Alignment is quadratic. Above this many lines or tokens, only whole sentences are matched.
MAX_ALIGNED_COUNT = 50_000
_TOKEN_PATTERN = re.compile(rf"([{UNSPACED_SCRIPTS}]|[^\W{UNSPACED_SCRIPTS}]+|\S)[^\S\n]*")
_SENTENCE_PATTERN = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)", re.MULTILINE)
_REMOVED_MARKER = "\0"  # Postgres cannot store it, so no text has it.


class Insertion:
    """The characters of `new_text` that are not in `old_text`."""

    def __init__(self, old_text: str, new_text: str) -> None:
        self._new_text = new_text
        self._mask = bytearray(b"\1") * len(new_text)
        for _, start_index, span_length in _find_common_spans(old_text, new_text):
            self._mask[start_index : start_index + span_length] = bytes(span_length)
        self._sentences = {
            match[0]
            for match in _SENTENCE_PATTERN.finditer(new_text)
            if any(self._mask[match.start() : match.end()])
        } - set(_SENTENCE_PATTERN.findall(old_text))

    def remove_from(self, text: str) -> str:
        """Return `text` without the inserted words, also where whole sentences moved."""
        mask, sentence_counts = bytearray(len(text)), Counter(_SENTENCE_PATTERN.findall(text))
        for match in _SENTENCE_PATTERN.finditer(text):
            if match[0] in self._sentences and (
                # A short sentence, such as a heading, could recur by coincidence.
                len(match[0]) >= MIN_SENTENCE_CHARACTERS or sentence_counts[match[0]] == 1
            ):
                mask[match.start() : match.end()] = b"\1" * len(match[0])
        for source, target, span_length in _find_common_spans(self._new_text, text):
            mask[target : target + span_length] = self._mask[source : source + span_length]
        marked_text = "".join(
            _REMOVED_MARKER if is_masked and character != "\n" else character
            for character, is_masked in zip(text, mask, strict=True)
        )
        return _drop_marked_text(marked_text)


def _drop_marked_text(text: str) -> str:
    """Remove the marked characters, any line that becomes empty, and its separating blank lines."""
    lines: list[str] = []
    is_after_dropped = False
    for line in text.split("\n"):
        remaining_line = line.replace(_REMOVED_MARKER, "")
        is_blank = not remaining_line.strip()
        if is_blank and remaining_line != line:
            is_after_dropped = True
        elif not (is_blank and is_after_dropped and (not lines or not lines[-1].strip())):
            lines.append(
                remaining_line.rstrip() if line.endswith(_REMOVED_MARKER) else remaining_line
            )
            is_after_dropped = False
    result = "\n".join(lines)
    return result.rstrip("\n") if is_after_dropped else result


def _find_common_spans(old_content: str, new_content: str) -> Iterator[tuple[int, int, int]]:
    """Yield (old index, new index, length): equal lines, then equal words in the rest."""
    old_lines, new_lines = (
        old_content.splitlines(keepends=True),
        new_content.splitlines(keepends=True),
    )
    if min(len(old_lines), len(new_lines)) > MAX_ALIGNED_COUNT:
        return
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old_lines, new_lines))
    old_index = new_index = 0
    for block in LCSseq.opcodes(old_lines, new_lines).as_matching_blocks():
        old_start, new_start = old_starts[block.a], new_starts[block.b]
        span_length = old_starts[block.a + block.size] - old_start
        if old_content[old_start : old_start + span_length].isspace():
            continue  # Blank lines match by chance, and would separate a line from its edit.
        yield from _find_common_words(
            list(_TOKEN_PATTERN.finditer(old_content, old_index, old_start)),
            list(_TOKEN_PATTERN.finditer(new_content, new_index, new_start)),
        )
        yield old_start, new_start, span_length
        old_index, new_index = old_start + span_length, new_start + span_length


def _find_common_words(
    old_content: list[re.Match[str]], new_content: list[re.Match[str]]
) -> Iterator[tuple[int, int, int]]:
    if not 0 < (min_length := min(len(old_content), len(new_content))) <= MAX_ALIGNED_COUNT:
        return
    opcodes = LCSseq.opcodes(
        [token[1] for token in old_content], [token[1] for token in new_content]
    )
    blocks = opcodes.as_matching_blocks()
    is_similar = 2 * sum(block.size for block in blocks) >= min_length
    for block in blocks:
        if is_similar or block.size >= MIN_MATCH_TOKENS:
            for offset in range(block.size):
                source, target = old_content[block.a + offset], new_content[block.b + offset]
                yield source.start(), target.start(), min(len(source[0]), len(target[0]))
