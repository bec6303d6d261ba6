"""Parses an office document with anydoc, and formats its blocks as Markdown.

anydoc discards some content, such as comments and superscripts, so each format's reader first
rewrites that content as plain text. anydoc's own Markdown has escapes and emphasis, which would
break phrase search.
"""

from collections.abc import Iterator

import anydoc

from workspaces.formats.documents import ENCRYPTED_MESSAGE, markup
from workspaces.formats.subprocess_runner import FileParseError

_ROMAN_VALUES = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN_VALUES |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
MAX_SPELLED_NUMBER = 3999


class BlockFormatter:
    def __init__(self, data: bytes, file_format: anydoc.Format, *, heading_offset: int = 0) -> None:
        try:
            self.document = anydoc.to_document(data, file_format)
        except anydoc.EncryptedError as error:
            raise FileParseError(ENCRYPTED_MESSAGE) from error
        except anydoc.ResourceLimitError as error:
            raise FileParseError(f"This file is too large to read ({error.limit}).") from error
        self.heading_offset = heading_offset
        self.note_numbers = {note.id: index for index, note in enumerate(self.document.notes, 1)}

    def format_document(self) -> str:
        notes = (
            f"[^{self.note_numbers[note.id]}]: {self.format_blocks(note.blocks)}"
            for note in self.document.notes
        )
        return markup.join_blocks([self.format_blocks(self.document.blocks), *notes])

    def format_blocks(self, blocks: list[anydoc.Block]) -> str:
        return markup.join_blocks(map(self.format_block, blocks))

    def format_block(self, block: anydoc.Block) -> str:
        if (content := block.content) is not None:
            text = markup.resolve_scripts(self.format_inlines(content)).strip()
            if block.kind == "heading" and text:
                level = min(6, (block.level or 1) + self.heading_offset)
                return f"{'#' * level} {' '.join(text.split())}"
            return text
        if item_list := block.list:
            return "\n".join(self.format_items(item_list))
        if table := block.table:
            grid = self.build_grid(table)
            if table.kind == "layout" or all(len(row) < 2 for row in grid):
                return markup.join_blocks(cell for row in grid for cell in row)
            return markup.format_table(grid)
        if block.kind == "math":
            return f"$${block.text}$$"
        return markup.resolve_scripts(block.text or self.format_blocks(block.blocks or []))

    def format_items(self, item_list: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(item_list.items, item_list.start):
            text = "\n".join(filter(None, map(self.format_block, blocks := item.blocks)))
            if text and blocks[0].kind == "list":  # The list resumes at a deeper level.
                yield text
            elif text:
                marker = item_list.marker
                label = "-" if marker == "bullet" else f"{format_number(number, marker)}."
                yield f"{item.marker_label or label} {text}".replace("\n", "\n  ")

    def build_grid(self, table: anydoc.Table) -> list[list[str]]:
        grid: list[list[str]] = []
        for slots in table.grid:
            row: list[str] = []
            for slot in slots:
                if cell := slot.cell:
                    row.append(self.format_cell(cell))
                elif slot.origin_col == len(row) and slot.origin_row is not None:
                    row.append(markup.repeat_merged_cell(grid[slot.origin_row][len(row)]))
                else:
                    row.append("")
            grid.append(row)
        return grid

    def format_cell(self, cell: anydoc.Cell) -> str:
        """Markdown tables do not nest, so an inner table becomes a list of its rows."""
        return "\n".join(
            "; ".join(", ".join(filter(None, row)) for row in self.build_grid(table))
            if (table := block.table)
            else self.format_block(block)
            for block in cell.blocks
        ).strip()

    def format_inlines(self, inlines: list[anydoc.Inline]) -> str:
        return "".join(map(self.format_inline, inlines))

    def format_inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text":
                text = inline.text or ""
                is_struck = (style := inline.style) and style.strike and text.strip()
                return text.replace(text.strip(), f"~~{text.strip()}~~") if is_struck else text
            case "link":
                url = target.value if (target := inline.target) and target.kind != "anchor" else ""
                return markup.format_link(self.format_inlines(inline.content or []), url)
            case "image":
                return markup.format_image(inline.alt or "")
            case "note_ref":
                return f"[^{self.note_numbers.get(inline.note_id or '', '')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return f"{markup.format_checkbox(bool(inline.checked))} "
        return ""


def format_number(number: int, style: str) -> str:
    """`style` is one of anydoc's list markers, such as "lower_alpha"."""
    if style == "decimal" or not 0 < number <= MAX_SPELLED_NUMBER:
        return str(number)
    text = ""
    if style.endswith("alpha"):
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    else:
        for numeral, value in _ROMAN_VALUES.items():
            count, number = divmod(number, value)
            text += numeral * count
    return text.upper() if style.startswith("upper") else text
