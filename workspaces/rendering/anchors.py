"""Anchors of a page's headings. Slugs follow GitHub's rules, so imported links keep working."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote

from markdown_it.token import Token

# No id of the app has this prefix, so a heading cannot clobber one. anchors.js has it too.
ANCHOR_PREFIX = "h-"
MAX_HEADING_CHARACTERS = 200
TEXT_TOKEN_TYPES = ("text", "code_inline")


def slugify_heading(text: str) -> str:
    """Lower-case `text`, keep its letters, marks and digits, and replace spaces with hyphens."""
    normalized_text = unicodedata.normalize("NFC", text.strip()[:MAX_HEADING_CHARACTERS].lower())
    slug = "".join(
        "-" if character.isspace() else character
        for character in normalized_text
        if character.isspace() or character in "-_" or unicodedata.category(character)[0] in "LMN"
    )
    return slug or "section"


def resolve_fragment(fragment: str) -> str:
    """Return the anchor for a URL `fragment`: an anchor, a slug or a heading's encoded text."""
    return ANCHOR_PREFIX + slugify_heading(unquote(fragment)).removeprefix(ANCHOR_PREFIX)


def add_anchors(tokens: Sequence[Token]) -> None:
    """Give each heading a unique id, and point each `#fragment` link at one."""
    anchors: set[str] = set()
    duplicate_counts: Counter[str] = Counter()
    for token, inline_token in pairwise(tokens):
        children = inline_token.children or []
        if token.type == "heading_open":
            text = "".join(child.content for child in children if child.type in TEXT_TOKEN_TYPES)
            anchor = base_anchor = ANCHOR_PREFIX + slugify_heading(text)
            while anchor in anchors:
                duplicate_counts[base_anchor] += 1
                anchor = f"{base_anchor}-{duplicate_counts[base_anchor]}"
            anchors.add(anchor)
            token.attrs["id"] = anchor
        for link in (child for child in children if child.type == "link_open"):
            if (url := str(link.attrs["href"])).startswith("#"):
                link.attrs["href"] = f"#{resolve_fragment(url[1:])}"
