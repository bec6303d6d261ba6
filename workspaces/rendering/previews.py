"""Incremental rendering of streamed Markdown, which renders the stable prefix only once."""

from typing import NamedTuple

from markdown_it.token import Token

from workspaces.rendering.markdown import parse_markdown, render_markdown, render_tokens

# A longer block is split until the reply is stored, or the cost per frame would keep growing.
MAX_BLOCK_CHARACTERS = 6000
TAIL_CHARACTERS = 300
# The number of header lines to repeat in each part of a split block, by token type.
HEADER_LINE_COUNTS = {"fence": 1, "table_open": 2}


class Preview(NamedTuple):
    stable_html: str  # HTML that will not change.
    tail_html: str
    tail_markdown: str  # The source of `tail_html`. Pass it to the next call, plus new text.


def render_preview(text: str) -> Preview:
    tokens, links = parse_markdown(text)
    block_starts = [index for index, token in enumerate(tokens) if token.level == 0 and token.map]
    if links or "\r" in text or not block_starts:
        return Preview("", render_tokens(tokens), text)
    # The last block is incomplete, and may still merge with the preceding block.
    index = block_starts[-2] if len(block_starts) > 2 else 0
    tail_markdown = _slice_from_line(text, _get_line_range(tokens[index])[0]) if index else text
    is_too_long = len(tail_markdown) > MAX_BLOCK_CHARACTERS
    if is_too_long and (split_result := _split_last_block(text, tokens[block_starts[-1] :])):
        return Preview(
            render_markdown(split_result[0]), render_markdown(split_result[1]), split_result[1]
        )
    return Preview(render_tokens(tokens[:index]), render_tokens(tokens[index:]), tail_markdown)


def _split_last_block(text: str, block: list[Token]) -> tuple[str, str] | None:
    """Split `text` near its end, so that the second part parses as the same type as `block`."""
    start_line, end_line = _get_line_range(block[0])
    header_count = HEADER_LINE_COUNTS.get(block[0].type, 0)
    if header_count and end_line - start_line > header_count + 2:
        tail_text = _slice_from_line(text, end_line - 2)
        header_lines = text.split("\n")[start_line : start_line + header_count]
        return text.removesuffix(tail_text), "\n".join([*header_lines, tail_text])
    items = [token for token in block if token.type == "list_item_open" and token.level == 1]
    tail_text = _slice_from_line(text, _get_line_range((items or block[:1])[-1])[0])
    if len(tail_text) > MAX_BLOCK_CHARACTERS:
        if block[0].type != "paragraph_open":
            return None
        # Separators in order of preference: a later one is more likely to be inside markup.
        text_slice = text[-2 * TAIL_CHARACTERS : -TAIL_CHARACTERS]
        separator = next(
            (sep for sep in ("\n", ". ", "。", " ") if sep in text_slice), text_slice[-1]
        )
        tail_text = text_slice.rpartition(separator)[2] + text[-TAIL_CHARACTERS:]
    return text.removesuffix(tail_text), tail_text


def _get_line_range(token: Token) -> list[int]:
    return token.map or [0, 0]


def _slice_from_line(text: str, line_index: int) -> str:
    return text.split("\n", line_index)[-1]
