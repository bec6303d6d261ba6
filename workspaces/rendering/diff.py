"""HTML diff of two texts: by line, and by word within a changed hunk."""

import re
from html import escape

from django.utils.safestring import SafeString, mark_safe
from rapidfuzz.distance import Levenshtein

CONTEXT_LINE_COUNT = 2
# Above these limits, a hunk is shown as entirely removed and added, since the cost is quadratic.
MAX_LINES = 50_000
MAX_WORDS = 10_000
_WORD_PATTERN = re.compile(r"\w+|\s+|.")


def render_diff(new_text: str, old_text: str) -> SafeString:
    old_lines, new_lines = old_text.splitlines(), new_text.splitlines()
    if min(len(old_lines), len(new_lines)) > MAX_LINES:
        return mark_safe(_render_hunk(old_text, new_text))
    blocks: list[str] = []
    old_index = new_index = 0
    for match in Levenshtein.opcodes(old_lines, new_lines).as_matching_blocks():
        removed_content, added_content = (
            old_lines[old_index : match.a],
            new_lines[new_index : match.b],
        )
        if removed_content or added_content:
            blocks.append(_render_hunk(_join_lines(removed_content), _join_lines(added_content)))
        old_index, new_index = match.a + match.size, match.b + match.size
        blocks.append(_render_unchanged(old_lines[match.a : old_index]))
    return mark_safe("".join(blocks))


def _join_lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _render_unchanged(lines: list[str]) -> str:
    if (skipped_count := len(lines) - 2 * CONTEXT_LINE_COUNT) > 1:
        gap_html = f'<div class="gap">{skipped_count:,} unchanged lines</div>'
        leading_lines, trailing_lines = lines[:CONTEXT_LINE_COUNT], lines[-CONTEXT_LINE_COUNT:]
        return _render_unchanged(leading_lines) + gap_html + _render_unchanged(trailing_lines)
    return f"<div>{escape(_join_lines(lines))}</div>" if lines else ""


def _render_hunk(old_text: str, new_text: str) -> str:
    removed_content, added_content = escape(old_text), escape(new_text)
    old_words, new_words = _WORD_PATTERN.findall(old_text), _WORD_PATTERN.findall(new_text)
    if old_words and new_words and len(old_words) + len(new_words) <= MAX_WORDS:
        opcodes = Levenshtein.opcodes(old_words, new_words)
        removed_content = "".join(
            _render_words(old_words[opcode.src_start : opcode.src_end], opcode.tag)
            for opcode in opcodes
        )
        added_content = "".join(
            _render_words(new_words[opcode.dest_start : opcode.dest_end], opcode.tag)
            for opcode in opcodes
        )
    return (removed_content and f"<del>{removed_content}</del>") + (
        added_content and f"<ins>{added_content}</ins>"
    )


def _render_words(words: list[str], tag: str) -> str:
    text = escape("".join(words))
    return f"<mark>{text}</mark>" if text and tag != "equal" else text
