"""Reads Rich Text Format documents."""

import re
from collections.abc import Iterator

from workspaces.formats.documents import WORD_MEDIA_TYPE, Document, markup
from workspaces.formats.documents.blocks import BlockFormatter

type Group = list[bytes | Group]

_TOKEN_PATTERN = re.compile(rb"\\[a-zA-Z]+-?\d* ?|\\'\w\w|\\.|[{}]|[^\\{}]+", re.DOTALL)
_BINARY_PATTERN = re.compile(rb"\\bin(\d+) ?")
_MARGIN_PATTERN = re.compile(rb"(header|footer)[lrf]?")
_OMITTED_GROUPS = (b"pict", b"objdata", b"themedata", b"datastore")
_UNCHANGED_GROUPS = (b"fonttbl", b"colortbl", b"stylesheet", b"listtable", b"fldinst", b"info")
_HIDDEN = "hidden"
_TEXT_STATES = {
    **dict.fromkeys((b"deleted", b"v", b"mvfrom"), _HIDDEN),
    **dict.fromkeys((b"deleted0", b"v0", b"plain", b"nosupersub", b"super0", b"sub0"), ""),
    b"super": markup.SUPERSCRIPT_START,
    b"sub": markup.SUBSCRIPT_START,
}


def read_rtf(data: bytes) -> Document:
    rewritten_data = b"".join(_rewrite_group(_parse_groups(data), ""))[1:-1]
    return Document(WORD_MEDIA_TYPE, BlockFormatter(rewritten_data, "rtf").format_document())


def _parse_groups(data: bytes) -> Group:
    stack: list[Group] = [[]]
    position = data.find(b"{")
    while match := _TOKEN_PATTERN.match(data, position):
        token, position = match[0], match.end()
        if token == b"{":
            group: Group = []
            stack[-1].append(group)
            stack.append(group)
        elif token == b"}":
            stack = stack[:-1] or stack
        elif binary_match := _BINARY_PATTERN.fullmatch(token):
            position += int(binary_match[1])
        elif token := token if token.startswith(b"\\") else token.translate(None, b"\r\n"):
            stack[-1].append(token)
    return stack[0]


def _get_control_word(item: bytes | Group) -> bytes:
    """Return the name and parameter of a control word, or of the one that starts a group."""
    if isinstance(item, list):
        return next((_get_control_word(first) for first in item if first != b"\\*"), b"")
    return item[1:].rstrip() if item[:1] == b"\\" and item[1:2].isalpha() else b""


def _find_groups(group: Group, control_word: bytes) -> Iterator[Group]:
    for item in group:
        if isinstance(item, list):
            is_match = _get_control_word(item) == control_word
            yield from [item] if is_match else _find_groups(item, control_word)


def _encode_text(text: str) -> bytes:
    escapes = "".join(f"\\u{(ord(character) ^ 0x8000) - 0x8000} " for character in text)
    return f"{{\\uc0 {escapes}}}".encode() if text else b""


def _serialize_group(group: Group) -> bytes:
    items = (_serialize_group(item) if isinstance(item, list) else item + b"\n" for item in group)
    return b"{%s}" % b"".join(items)


def _rewrite_group(group: Group, text_state: str) -> Iterator[bytes]:
    """Serialize `group`, with what anydoc would discard or misread turned into plain text."""
    name = _get_control_word(group)
    content = group[2:] if group[:1] == [b"\\*"] else group[1:]
    if name in _OMITTED_GROUPS:
        return
    if name in _UNCHANGED_GROUPS:
        yield _serialize_group(group)
        return
    if _MARGIN_PATTERN.fullmatch(name) or name == b"shptxt":
        group = [*content, b"\\par "]
    elif name == b"annotation":
        paragraphs = [
            b" " if _get_control_word(item) in (b"par", b"pard") else item for item in content
        ]
        group, text_state = [b" [Comment: ", *paragraphs, b"] "], ""
    elif name == b"shp" and (text_boxes := list(_find_groups(group, b"shptxt"))):
        yield from (token for box in text_boxes for token in _rewrite_group(box, ""))
        return
    elif name == b"field":
        yield _encode_text(_get_checkbox_symbol(group))
    yield b"{"
    is_marked = False
    for item in group:
        word = b"" if isinstance(item, list) else _get_control_word(item)
        is_text = (
            isinstance(item, bytes)
            and (not word or re.fullmatch(rb"u-?\d+", word))
            and item != b"\\*"
        )
        if is_marked and not is_text:
            yield _encode_text(markup.SCRIPT_END)
        elif is_text and not is_marked and text_state not in ("", _HIDDEN):
            yield _encode_text(text_state)
        is_marked = bool(is_text) and text_state not in ("", _HIDDEN)
        if isinstance(item, list):
            yield from _rewrite_group(item, text_state)
        elif not (is_text and text_state == _HIDDEN):
            text_state = _TEXT_STATES.get(word, text_state)
            yield item.rstrip() + b" " if word else item
    yield _encode_text(markup.SCRIPT_END * is_marked) + b"}"


def _get_checkbox_symbol(field: Group) -> str:
    source = b"".join(map(_serialize_group, _find_groups(field, b"formfield")))
    if b"\\fftype1" not in source:
        return ""
    states = dict(re.findall(rb"\\(ffres|ffdefres)(\d+)", source))
    is_default = states.get(b"ffres", b"25") == b"25"
    return markup.format_checkbox(states.get(b"ffdefres" if is_default else b"ffres") == b"1")
