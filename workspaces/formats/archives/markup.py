"""Text-level edits of Markdown. Whatever they do not match keeps its bytes."""

import re
from collections.abc import Callable, Iterator
from html import unescape
from itertools import islice

import yaml

from workspaces.core.text import truncate_text

MAX_LABEL_CHARACTERS = 200
MAX_DESTINATION_CHARACTERS = 8000
MAX_DESTINATION_CANDIDATES = 40
MAX_FRONT_MATTER_CHARACTERS = 50_000
_FENCE_PATTERN = re.compile(r"([ \t>]*(?:(?:[-*+]|\d+[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,})")
_CODE_SPAN_PATTERN = re.compile(r"(?<![`\\])(`{1,20})(?!`).{1,2000}?(?<!`)\1(?!`)")
# A text has no NUL of its own, because `sanitize_text` has replaced it.
_SPAN_MASK_PATTERN = re.compile(r"\x00s(\d+)\x00")
_BLOCK_MASK_PATTERN = re.compile(r"^(.*)\x00b(\d+)\x00", re.MULTILINE)
_DESTINATION_PATTERN = re.compile(r"""\s*(?:<(.*)>|(.*?))(?:\s"[^"]*"|\s'[^']*')?\s*""")
_DEFINITION_PATTERN = re.compile(r"^( {0,3}\[[^\]^\n][^\]\n]*\]: *)<?([^\s<>]+)>?", re.MULTILINE)
_FRONT_MATTER_PATTERN = re.compile(r"---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n+|\Z)")
# YAML parses the value of `tags: #draft` as a comment.
_COMMENT_VALUE_PATTERN = re.compile(r"^ *(?:[\w-]+:|-) +#", re.MULTILINE)
_TITLE_PATTERN = re.compile(r"\s*#(?:[ \t]+(.*))?(?:\n+|\Z)")
_IMAGE_TAG_PATTERN = re.compile(r"""<img\s[^<>]*?\bsrc=["']([^"'<>]+)["'][^<>]*>""", re.IGNORECASE)
_IMAGE_LABEL_PATTERN = re.compile(r"!\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\]\(")
_CALLOUT_PATTERN = re.compile(r"^([ \t>]*> ?)\[!([\w-]+)\][-+]?", re.MULTILINE)
_SUMMARY_PATTERN = re.compile(r"<summary>(.*?)</summary>")
_LIST_ITEM_PATTERN = re.compile(r"([-*+]|\d+[.)])( |$)")

# Takes a link's label, its destination and whether it is an image. None keeps the link.
LinkRewriter = Callable[[str, str, bool], str | None]


class MaskedCode:
    """`text` has placeholders for code blocks and spans, which edits must not change."""

    def __init__(self, markdown: str) -> None:
        self._spans: list[str] = []
        self._blocks: list[tuple[str, list[str]]] = []
        self.text = "\n".join(
            _CODE_SPAN_PATTERN.sub(self._mask_span, line) if "`" in line else line
            for line in self._mask_blocks(markdown)
        )

    def restore_code(self, text: str) -> str:
        text = _SPAN_MASK_PATTERN.sub(lambda match: self._spans[int(match[1])], text)
        return _BLOCK_MASK_PATTERN.sub(self._restore_block, text) if self._blocks else text

    def _mask_span(self, match: re.Match[str]) -> str:
        self._spans.append(match[0])
        return f"\x00s{len(self._spans) - 1}\x00"

    def _mask_blocks(self, markdown: str) -> Iterator[str]:
        lines = iter(markdown.split("\n"))
        for line in lines:
            if not (fence := _FENCE_PATTERN.match(line)):
                yield line
                continue
            prefix, marker = fence.groups()
            block_lines = [line.removeprefix(prefix)]
            for code_line in lines:
                block_lines.append(code_line)
                content = code_line.lstrip(" \t>").rstrip()
                if content.startswith(marker) and not content.strip(marker[0]):
                    break
            self._blocks.append((prefix, block_lines))
            yield f"{prefix}\x00b{len(self._blocks) - 1}\x00"

    def _restore_block(self, match: re.Match[str]) -> str:
        """If an edit has indented or quoted the placeholder, apply that to each line."""
        old_prefix, (first_line, *lines) = self._blocks[int(match[2])]
        if match[1] != old_prefix:
            old_indent, new_indent = (re.sub(r"[^>\t]", " ", p) for p in (old_prefix, match[1]))
            lines = [new_indent + line.removeprefix(old_indent) for line in lines]
        return "\n".join([match[1] + first_line, *lines])


def escape_label(text: str) -> str:
    return re.sub(r"([\\\[\]`<|])", r"\\\1", " ".join(text.split()))


def format_link(label: str, url: str, *, is_image: bool = False) -> str:
    """Escape brackets in the Markdown `label`, so that `REFERENCE_LINK_PATTERN` matches it."""
    label = truncate_text(" ".join(label.split()), MAX_LABEL_CHARACTERS)
    if label.count("\x00") % 2:  # The truncation has split a placeholder for code.
        label = label[: label.rfind("\x00")]
    label = re.sub(r"(\\.)|[\\\[\]]", lambda match: match[1] or f"\\{match[0]}", label)
    return f"{'!' * is_image}[{label}]({url})"


def join_image_labels(text: str) -> str:
    """Put each image on one line. Notion writes a caption, with its line breaks, as the label."""

    def join_lines(label: re.Match[str]) -> str:
        has_code_block = "\x00b" in label[0]
        return label[0] if has_code_block or "\n" not in label[0] else " ".join(label[0].split())

    return _IMAGE_LABEL_PATTERN.sub(join_lines, text)


def rewrite_links(text: str, is_resolvable: Callable[[str], bool], rewrite: LinkRewriter) -> str:
    """Replace each inline link and image of `text`, innermost first."""
    return "\n".join(
        _rewrite_line(line, is_resolvable, rewrite) if "](" in line else line
        for line in text.split("\n")
    )


def _rewrite_line(line: str, is_resolvable: Callable[[str], bool], rewrite: LinkRewriter) -> str:
    parts: list[str] = []
    label_starts: list[int] = []  # Indexes into `parts`.
    position = 0
    for token in re.finditer(r"\\.|!?\[|\]", line):
        if token.start() < position:
            continue
        parts += (line[position : token.start()], token[0])
        position = token.end()
        if token[0] in ("[", "!["):
            label_starts.append(len(parts) - 1)
        elif token[0] == "]" and label_starts:
            start = label_starts.pop()
            if line.startswith("(", position) and (
                link := _find_destination(line, position + 1, is_resolvable)
            ):
                destination, end = link
                label, is_image = "".join(parts[start + 1 : -1]), parts[start] == "!["
                replacement = rewrite(label, destination, is_image)
                if replacement is None:
                    parts.append(line[position:end])
                else:
                    parts[start:] = [replacement]
                position = end
    return "".join(parts) + line[position:]


def _find_destination(
    line: str, start: int, is_resolvable: Callable[[str], bool]
) -> tuple[str, int] | None:
    """Return the destination and the link's end. Notion leaves unbalanced parentheses in paths."""
    window = line[start : start + MAX_DESTINATION_CHARACTERS]
    balanced_link = None
    for parenthesis in islice(re.finditer(r"\)", window), MAX_DESTINATION_CANDIDATES):
        text = window[: parenthesis.start()]
        if balanced_link and (" " in text or "](" in text):
            break
        destination = text
        if re.search(r"[\s<\\]", text) and (match := _DESTINATION_PATTERN.fullmatch(text)):
            destination = re.sub(r"\\([()_])", r"\1", match[1] or match[2] or "")
        if is_resolvable(destination):
            return destination, start + parenthesis.end()
        if not balanced_link and text.count("(") == text.count(")"):
            balanced_link = destination, start + parenthesis.end()
    return balanced_link


def rewrite_definitions(text: str, get_url: Callable[[str], str | None]) -> str:
    """Replace the destination of each `[label]: destination` for which `get_url` has a URL."""
    if "]:" not in text:
        return text
    return _DEFINITION_PATTERN.sub(
        lambda match: match[1] + url if (url := get_url(match[2])) else match[0], text
    )


def split_title(markdown: str) -> tuple[str | None, str]:
    """Return the text of a leading level-1 heading, and the Markdown after it."""
    if match := _TITLE_PATTERN.match(markdown):
        return (match[1] or "").strip(), markdown[match.end() :]
    return None, markdown


def split_front_matter(markdown: str) -> tuple[dict[str, list[str]], str, str]:
    """Return the properties, their Markdown and the body. Nested YAML becomes a code block."""
    match = _FRONT_MATTER_PATTERN.match(markdown, 0, MAX_FRONT_MATTER_CHARACTERS)
    if not match:
        return {}, "", markdown
    body = markdown[match.end() :]
    code_block = f"````yaml\n{match[1]}````\n\n"
    try:
        mapping = yaml.load(match[1], yaml.BaseLoader) or {}
    except yaml.YAMLError, RecursionError:
        return ({}, code_block, body) if re.match(r"[\w-]+:", match[1]) else ({}, "", markdown)
    if not isinstance(mapping, dict):  # Two thematic breaks.
        return {}, "", markdown
    lists = {name: value if isinstance(value, list) else [value] for name, value in mapping.items()}
    properties = {
        name: values
        for name, values in lists.items()
        if all(isinstance(value, str) for value in values)
    }
    # YAML aliases can expand a short text without limit.
    length = sum(len(value) + 1 for values in properties.values() for value in values)
    if length > MAX_FRONT_MATTER_CHARACTERS:
        return {}, code_block, body
    if len(properties) < len(lists) or _COMMENT_VALUE_PATTERN.search(match[1]):
        return properties, code_block, body
    lines = [
        f"{name}: {text}\n"
        for name, values in properties.items()
        if name != "title" and (text := ", ".join(filter(None, values)))
    ]
    return properties, "".join(lines) + "\n" * bool(lines), body


def convert_extensions(text: str) -> str:
    """Convert callouts and common HTML tags, which the renderer would show as text."""
    if "[!" in text:
        text = _CALLOUT_PATTERN.sub(lambda match: f"{match[1]}**{match[2].capitalize()}:**", text)
    if "<" not in text:
        return text
    text = _IMAGE_TAG_PATTERN.sub(_convert_image_tag, text)
    text = _SUMMARY_PATTERN.sub(lambda match: f"**{match[1].strip()}**", text)
    text = re.sub(r"</?details( open)?>", "", text)
    text = re.sub(r"^[ \t]*\|.*", _remove_line_breaks, text, flags=re.MULTILINE)
    return "\n".join(_quote_asides(text)) if "<aside>" in text else text


def _convert_image_tag(match: re.Match[str]) -> str:
    is_notion_icon = re.search(r"(^|notion\.(so|com))/icons/|^notion:", match[1])
    return "" if is_notion_icon else f"![](<{unescape(match[1])}>)"


def _remove_line_breaks(table_row: re.Match[str]) -> str:
    return re.sub(r"<br ?/?>", " ", table_row[0])


def _quote_asides(text: str) -> Iterator[str]:
    prefixes: list[str] = []  # For each open <aside>, the indentation or quote marks before it.
    for line in text.split("\n"):
        opening_tag = re.match(r"([ \t>]*)<aside>", line)
        if opening_tag and len(prefixes) < 8:
            prefixes.append(opening_tag[1])
            line = opening_tag[1] + line[opening_tag.end() :]
        is_last_line = bool(prefixes) and line.rstrip().endswith("</aside>")
        if is_last_line:
            line = line.rstrip().removesuffix("</aside>")
        if line.strip(" \t>") or not (opening_tag or is_last_line):
            for prefix in reversed(prefixes):
                line = f"{prefix}> {line.removeprefix(prefix)}"
            yield line.rstrip() if prefixes else line
        if is_last_line:
            yield prefixes.pop().rstrip()


def dedent_blocks(text: str) -> str:
    """Notion indents the children of a paragraph or heading, which Markdown reads as code."""
    lines: list[str] = []
    list_indent = None
    for line in text.split("\n"):
        content = line.lstrip(" ")
        indent = len(line) - len(content)
        if content and (list_indent is None or indent <= list_indent):
            if _LIST_ITEM_PATTERN.match(content):
                list_indent = indent
            elif indent or not lines or not lines[-1].strip():  # Not a list item's next line.
                list_indent = None
            lines.append(content)
        else:
            lines.append(line[list_indent or 0 :] if content else "")
    return "\n".join(lines)
