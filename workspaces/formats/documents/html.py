"""Converts HTML to Markdown."""

import re
import warnings
from typing import Any

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from workspaces.formats.documents import markup

_OMITTED_TAGS = ["head", "script", "style", "template", "rp", "datalist"]
_BLOCK_TAGS = ["address", "aside", "center", "details", "fieldset", "figure", "footer", "form"]
_BLOCK_TAGS += ["header", "legend", "main", "nav", "summary"]
_PUNCTUATION_PATTERN = re.compile(r"[][\\`*_<]")
_SUPERSCRIPT_STYLE_PATTERN = re.compile(
    r"vertical-align:\s*super|(?<![-\w])top:\s*-", re.IGNORECASE
)
_CLASS_RULE_PATTERN = re.compile(r"\.([\w-]+)\s*\{([^{}]*)\}")


def convert_html_to_markdown(html: str) -> str:
    """Return Markdown that renders like `html`, with its links, images and emphasis."""
    converter = _Converter(escape_misc=True)
    return converter.convert_document(_parse_html(html))


def extract_html_text(html: str, *, css: str = "", should_include_title: bool = True) -> str:
    """Return Markdown for search and for models: no escapes, emphasis or image URLs."""
    converter = _TextConverter(
        escape_asterisks=False, escape_underscores=False, strip=["b", "strong", "i", "em"]
    )
    soup = _parse_html(html)
    title = " ".join(soup.title.get_text().split()) if soup.title and should_include_title else ""
    text = converter.convert_document(soup, css)
    return text if title in text else markup.join_blocks([title, text])


def _parse_html(html: str) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):  # For XHTML.
        return BeautifulSoup(html, "lxml")


class _Converter(MarkdownConverter):
    """markdownify calls `convert_TAG` with the element and the Markdown of its children."""

    def __init__(self, **options: Any) -> None:
        # Wrapping without a width turns each line break of the source into a space.
        super().__init__(heading_style="ATX", bullets="-", wrap=True, wrap_width=None, **options)
        self.cell_texts: dict[int, str] = {}

    def convert_document(self, soup: BeautifulSoup, external_css: str = "") -> str:
        css = external_css + "".join(style.get_text() for style in soup.find_all("style"))
        superscript_classes = {
            name
            for name, rule in _CLASS_RULE_PATTERN.findall(css)
            if _SUPERSCRIPT_STYLE_PATTERN.search(rule)
        }
        for element in soup.find_all(_OMITTED_TAGS):
            element.extract()
        for element in soup.find_all(_BLOCK_TAGS):
            element.name = "div"
        for element in soup.find_all(["span", "font"]):
            has_class = not superscript_classes.isdisjoint(element.get_attribute_list("class"))
            if has_class or _SUPERSCRIPT_STYLE_PATTERN.search(str(element.get("style", ""))):
                element.name = "sup"
        for element in soup.find_all(["a", "img"]):
            if url := element.get(attribute := "href" if element.name == "a" else "src"):
                element[attribute] = markup.escape_url(str(url))
        for table in soup.find_all("table"):
            if _is_layout_table(table):
                rows = _find_rows(table)
                for element in [table, *rows, *(cell for row in rows for cell in _find_cells(row))]:
                    element.name = "div"
        return str(self.convert_soup(soup)).strip()

    def get_attribute_text(self, element: Tag, name: str) -> str:
        return _PUNCTUATION_PATTERN.sub(r"\\\g<0>", " ".join(str(element.get(name, "")).split()))

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return markup.format_superscript(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return markup.format_subscript(
            text, el.previous_sibling.text if el.previous_sibling else ""
        )

    def convert_rt(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"({text})"

    def convert_input(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        input_type = str(el.get("type", "")).lower()
        if input_type in ("checkbox", "radio"):
            return f"{markup.format_checkbox(el.has_attr('checked'))} "
        is_visible = input_type not in ("hidden", "password")
        return f" {self.get_attribute_text(el, 'value')} " if is_visible else ""

    def convert_option(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {text} " if el.has_attr("selected") else ""

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # markdownify omits an image in a table cell or a heading.
        description = self.get_attribute_text(el, "alt")
        return f"![{description}]({el.get('src', '')})"

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self.cell_texts[id(el)] = text
        return ""

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """`text` is the caption, and any content outside the cells."""
        grid = markup.expand_spans(
            [
                (self.cell_texts[id(cell)], _get_span(cell, "colspan"), _get_span(cell, "rowspan"))
                for cell in _find_cells(row)
            ]
            for row in _find_rows(el)
        )
        if "_inline" in parent_tags:  # Markdown tables do not nest.
            return f" {text} {'; '.join(', '.join(filter(None, row)) for row in grid)} "
        return f"\n\n{markup.join_blocks([text.strip(), markup.format_table(grid)])}\n\n"


class _TextConverter(_Converter):
    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        url = str(el.get("href", ""))
        is_external = url.lower().startswith(("http:", "https:", "mailto:", "ftp:"))
        return markup.format_link(text, url) if is_external else text

    def convert_br(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return " " if "_inline" in parent_tags else "\n"

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return markup.format_image(str(el.get("alt", "")))


def _find_rows(table: Tag) -> list[Tag]:
    return [row for row in table.find_all("tr") if row.find_parent("table") is table]


def _find_cells(row: Tag) -> list[Tag]:
    return [
        child for child in row.children if isinstance(child, Tag) and child.name in ("td", "th")
    ]


def _get_span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, ""))[:5]
    return max(1, int(value)) if value.isdecimal() else 1


def _is_layout_table(table: Tag) -> bool:
    """Return whether `table` only positions its content, as in most HTML e-mail."""
    cell_rows = [_find_cells(row) for row in _find_rows(table)]
    if sum(map(len, cell_rows)) < len(table.find_all(["td", "th"])) and not table.find("table"):
        return True  # Malformed: some cells are outside a row.
    if any(cell.name == "th" for cells in cell_rows for cell in cells):
        return False
    has_one_column = all(len(cells) < 2 for cells in cell_rows)
    has_many_inner_tables = 6 * len(table.find_all("table")) > sum(map(len, cell_rows))
    return has_one_column or table.get("role") == "presentation" or has_many_inner_tables
