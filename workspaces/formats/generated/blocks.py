"""Parses Markdown into the flat list of blocks that both document formats render."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct
from msgspec.structs import replace

from workspaces.formats.cells import Column, format_cell
from workspaces.formats.subprocess_runner import FileParseError

MAX_TABLE_CELLS, MAX_TABLE_COLUMNS = 10_000, 20
MAX_PORTRAIT_COLUMNS = 7
MAX_NESTING = 100
BULLET = "•"
LINK_PREFIXES = ("https://", "http://", "mailto:")
_NON_XML_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
_NUMBER_PATTERN = re.compile(r"[-+−$€£¥]*\s?\d[\d.,\s]*[%$€£¥]?")
_STYLE_FIELDS = {"strong": "is_bold", "em": "is_italic", "s": "is_struck"}


class Span(Struct):
    text: str = ""
    is_bold: bool = False
    is_italic: bool = False
    is_struck: bool = False
    is_code: bool = False
    url: str = ""


class Block(Struct):
    kind: str = "paragraph"  # Or heading, code, rule or table.
    spans: list[Span] = []
    heading_level: int = 0
    list_depth: int = 0
    marker: str = ""  # The bullet or number, in the first block of a list item.
    is_quote: bool = False
    is_right_to_left: bool = False
    rows: list[list[list[Span]]] = []  # The first one is the header.
    alignments: list[str] = []  # By column: start, center or end.
    column_weights: list[float] = []


def build_blocks(markdown: str, columns: list[Column], rows: list[dict[str, Any]]) -> list[Block]:
    """Return the blocks of `markdown`, and then a table of `rows` if there are `columns`."""
    options = {"html": False, "maxNesting": MAX_NESTING}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    tokens = parser.parse(markdown)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):  # The parser drops deeper text.
        raise FileParseError("content nests its lists or quotes too deeply.")
    blocks = list(_iterate_blocks(SyntaxTreeNode(tokens), Block()))
    if columns:
        values = [[row.get(column.key) for column in columns] for row in rows]
        values.insert(0, [column.name for column in columns])
        cells = [[[_build_span(Span(), format_cell(value))] for value in row] for row in values]
        blocks.append(_build_table(cells, [""] * len(columns)))
    if sum(len(row) for block in blocks for row in block.rows) > MAX_TABLE_CELLS:
        raise FileParseError(
            f"A document's tables can have at most {MAX_TABLE_CELLS:,} cells. Use .xlsx."
        )
    return blocks


def needs_landscape(blocks: list[Block]) -> bool:
    return any(len(block.alignments) > MAX_PORTRAIT_COLUMNS for block in blocks)


def _iterate_blocks(parent: SyntaxTreeNode, style: Block) -> Iterator[Block]:
    for node in parent.children:
        match node.type:
            case "paragraph" | "heading":
                spans = list(_iterate_spans(node, Span()))
                yield replace(
                    style,
                    kind=node.type,
                    spans=spans,
                    heading_level=int(node.tag[1:] or 0),
                    is_right_to_left=_is_right_to_left(spans),
                )
            case "fence" | "code_block":
                span = _build_span(Span(is_code=True), node.content.rstrip("\n"))
                yield replace(style, kind="code", spans=[span])
            case "hr":
                yield Block("rule")
            case "blockquote":
                yield from _iterate_blocks(node, replace(style, is_quote=True))
            case "bullet_list" | "ordered_list":
                yield from _iterate_list(node, replace(style, list_depth=style.list_depth + 1))
            case "table":
                rows = [row.children for section in node.children for row in section.children]
                cells = [[list(_iterate_spans(cell, Span())) for cell in row] for row in rows]
                yield _build_table(cells, [str(cell.attrs.get("style", "")) for cell in rows[0]])


def _iterate_list(node: SyntaxTreeNode, style: Block) -> Iterator[Block]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        blocks = list(_iterate_blocks(item, style))
        if not blocks or blocks[0].kind != "paragraph" or blocks[0].marker:
            blocks.insert(0, style)
        yield replace(blocks[0], marker=BULLET if node.type == "bullet_list" else f"{number}.")
        yield from blocks[1:]


def _iterate_spans(parent: SyntaxTreeNode, style: Span) -> Iterator[Span]:
    for node in parent.children:
        if node.type in ("link", "image"):  # An image is a link, so that nothing is ever fetched.
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            link_style = replace(style, url=url if url.lower().startswith(LINK_PREFIXES) else "")
            yield from list(_iterate_spans(node, link_style)) or [
                _build_span(link_style, link_style.url)
            ]
        elif node.type in _STYLE_FIELDS:
            yield from _iterate_spans(node, replace(style, **{_STYLE_FIELDS[node.type]: True}))
        elif node.type == "inline":
            yield from _iterate_spans(node, style)
        elif node.type in ("softbreak", "hardbreak"):
            yield Span("\n")
        elif node.content:
            yield _build_span(replace(style, is_code=node.type == "code_inline"), node.content)


def _build_span(style: Span, text: str) -> Span:
    return replace(style, text=_NON_XML_PATTERN.sub("", text))


def _build_table(rows: list[list[list[Span]]], css_styles: list[str]) -> Block:
    if len(css_styles) > MAX_TABLE_COLUMNS:
        raise FileParseError(
            f"A table in a document can have at most {MAX_TABLE_COLUMNS} columns. Use .xlsx."
        )
    alignments, weights = [], []
    for css_style, cells in zip(css_styles, zip(*rows, strict=True), strict=True):
        texts = ["".join(span.text for span in cell) for cell in cells]
        values = list(filter(None, texts[1:]))
        is_numeric = values and all(map(_NUMBER_PATTERN.fullmatch, values))
        alignment = {"right": "end", "center": "center", "left": "start"}.get(
            css_style.removeprefix("text-align:"), "end" if is_numeric else "start"
        )
        alignments.append(alignment)
        # Long text wraps, so it counts less than the longest word, which does not.
        word_length = max((len(word) for text in texts for word in text.split()), default=0)
        weights.append(3 + min(word_length, 30) + min(max(map(len, texts)), 120) / 5)
    is_right_to_left = _is_right_to_left([span for cell in rows[0] for span in cell])
    return Block(
        "table",
        rows=rows,
        alignments=alignments,
        column_weights=weights,
        is_right_to_left=is_right_to_left,
    )


def _is_right_to_left(spans: list[Span]) -> bool:
    """Use the first character that has a direction, as HTML's `dir=auto` does."""
    classes = (unicodedata.bidirectional(character) for span in spans for character in span.text)
    return next((name for name in classes if name in ("L", "R", "AL")), "L") != "L"
