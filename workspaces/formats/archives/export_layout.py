"""The layout of Onnie's own export.

The manifest lists every item with its exact name and relations. A page, Task or project is a
Markdown file: its name as a heading, then its text, with relative links in place of references.
"""

import posixpath
import re
import unicodedata
from collections.abc import Mapping
from itertools import count
from urllib.parse import quote
from uuid import UUID

from workspaces.formats.archives.types import MANIFEST_NAME

MAX_STEM_BYTES = 100
_UNSAFE_CHARACTER_PATTERN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
# Reserved by Windows, or removed by `Archive`.
_RESERVED_NAME_PATTERN = re.compile(
    r"(con|prn|aux|nul|com\d|lpt\d|thumbs|desktop|__macosx)(\..*)?", re.IGNORECASE
)
_REFERENCE_PATTERN = re.compile(
    r"\]\(ref:\w+:([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})"
)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((\.\.?/[\w.~%/-]+)")


class PathAllocator:
    """Gives out paths that are valid, and distinct, on every common file system."""

    def __init__(self) -> None:
        self._folded_paths = {MANIFEST_NAME}
        self._counters: dict[str, count[int]] = {}

    def allocate_path(self, directory: str, name: str, suffix: str) -> str:
        """A Markdown file also reserves its path without `suffix`, as a directory."""
        stem = " ".join(_UNSAFE_CHARACTER_PATTERN.sub(" ", name).split())
        stem = unicodedata.normalize("NFC", stem).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        stem = re.sub(r"(Export|ExportBlock)-|-(?=Part-\d)", r"\1 ", stem, flags=re.IGNORECASE)
        stem = stem.strip(". ") or "Untitled"
        if _RESERVED_NAME_PATTERN.fullmatch(stem):
            stem = f"_{stem}"
        path = base_path = posixpath.join(directory, stem)
        reserved_suffixes = {suffix, suffix.removesuffix(".md")}
        while True:
            folded_paths = {(path + ending).casefold() for ending in reserved_suffixes}
            if self._folded_paths.isdisjoint(folded_paths):
                self._folded_paths |= folded_paths
                return path + suffix
            path = f"{base_path} ({next(self._counters.setdefault(base_path, count(2)))})"


def split_file_name(name: str) -> tuple[str, str]:
    """Return the stem, and the suffix if it is safe in a path."""
    stem, suffix = posixpath.splitext(name)
    is_safe = re.fullmatch(r"\.[A-Za-z0-9]{1,20}", suffix)
    return (stem, suffix) if is_safe else (name, "")


def format_markdown(name: str, text: str, path: str, paths_by_id: Mapping[UUID, str]) -> str:
    """Return the contents of the entry `path`. A reference to an unexported item stays."""

    def format_relative_link(reference: re.Match[str]) -> str:
        if not (target_path := paths_by_id.get(UUID(reference[1]))):
            return reference[0]
        relative_path = posixpath.relpath(f"/{target_path}", posixpath.dirname(f"/{path}"))
        return f"]({'./' * (not relative_path.startswith('../'))}{quote(relative_path)}"

    return f"# {' '.join(name.split())}\n\n{_REFERENCE_PATTERN.sub(format_relative_link, text)}"
