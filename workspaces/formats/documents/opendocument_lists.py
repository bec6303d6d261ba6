"""Computes the numbers of OpenDocument lists, which anydoc miscounts where a list resumes."""

from workspaces.formats.documents.blocks import format_number
from workspaces.formats.documents.package import Element, get_attribute, get_local_name

TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_NUMBER_STYLES = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}

type Levels = dict[int, Element]  # A list style's definition of each level, from 1.
type Counters = dict[int, int]  # By level.


def insert_list_numbers(body: Element, style_roots: list[Element]) -> None:
    """Replace each numbered list in `body` by paragraphs that start with their numbers."""
    styles = {
        get_attribute(style, "name"): {
            int(get_attribute(item, "level", "1")): item for item in style
        }
        for root in style_roots
        for style in root.iter(f"{TEXT}list-style")
    }
    counters_by_id: dict[str, Counters] = {}
    counters_by_style: dict[str, Counters] = {}
    for text_list in body.findall(f".//{TEXT}list"):
        levels = styles.get(style_name := get_attribute(text_list, "style-name"), {})
        is_numbered = any(get_attribute(level, "num-format") for level in levels.values())
        if not is_numbered or body not in text_list.iterancestors():
            continue  # A nested list is detached together with its outer list.
        counters = counters_by_id.get(get_attribute(text_list, "continue-list"), {})
        if get_attribute(text_list, "continue-numbering") == "true":
            counters = counters or counters_by_style.get(style_name, {})
        counters_by_id[get_attribute(text_list, "id", style_name)] = counters
        counters_by_style[style_name] = counters
        for block in _flatten_list(text_list, levels, counters, 1):
            text_list.addprevious(block)
        text_list.getparent().remove(text_list)


def _flatten_list(
    text_list: Element, levels: Levels, counters: Counters, level: int
) -> list[Element]:
    blocks = []
    for item in text_list:
        children = [child for child in item if get_local_name(child) != "soft-page-break"]
        # An item that only wraps a nested list has no number.
        if item.tag == f"{TEXT}list-item" and children and children[0].tag != f"{TEXT}list":
            next_number = counters.get(level, _get_start_value(levels, level) - 1) + 1
            counters[level] = int(get_attribute(item, "start-value", str(next_number)))
            for deeper_level in [depth for depth in counters if depth > level]:
                del counters[deeper_level]
            children[0].text = f"{_format_label(levels, counters, level)} {children[0].text or ''}"
            children[0].set(f"{TEXT}is-list-header", "true")  # No outline number besides.
        for child in children:
            is_list = child.tag == f"{TEXT}list"
            blocks += _flatten_list(child, levels, counters, level + 1) if is_list else [child]
    return blocks


def _get_start_value(levels: Levels, level: int) -> int:
    return int(get_attribute(levels.get(level), "start-value", "1"))


def _format_label(levels: Levels, counters: Counters, level: int) -> str:
    if not get_attribute(definition := levels.get(level), "num-format"):
        return "-"
    first_level = max(1, level + 1 - int(get_attribute(definition, "display-levels", "1")))
    numbers = ".".join(
        format_number(
            counters.get(depth, _get_start_value(levels, depth)),
            _NUMBER_STYLES.get(get_attribute(levels.get(depth), "num-format"), "decimal"),
        )
        for depth in range(first_level, level + 1)
    )
    prefix, suffix = (get_attribute(definition, name) for name in ("num-prefix", "num-suffix"))
    return f"{prefix}{numbers}{suffix}"
