"""An archive's items while they are being read, and operations on their paths."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from uuid import NAMESPACE_URL, UUID, uuid5

from workspaces.formats.archives import markup
from workspaces.formats.archives.types import ItemKind, TableData


@dataclass(eq=False)
class Node:
    kind: ItemKind
    source_id: UUID
    name: str
    path: str
    body: str = ""
    table: TableData | None = None
    data: bytes = b""  # For a file that is not an entry.
    file_cause: str = ""  # Why a page or table is imported as a file.
    parent: Node | None = None
    project_id: UUID | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    linked_nodes: dict[Node, None] = field(default_factory=dict)  # An ordered set.
    link_labels: dict[str, None] = field(default_factory=dict)  # Of the links to this item.
    missing_links: dict[str, None] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"ref:{self.kind}:{self.source_id}"

    def get_url(self, heading: str) -> str:
        """Return `url`, pointing to `heading` if this is a page."""
        return (
            f"{self.url}#{quote(heading, safe='')}"
            if heading and self.kind == ItemKind.PAGE
            else self.url
        )

    def format_reference(self) -> str:
        return markup.format_link(markup.escape_label(self.name), self.url)

    def iterate_ancestors(self) -> Iterator[Node]:
        ancestor = self.parent
        while ancestor:
            yield ancestor
            ancestor = ancestor.parent

    def set_parent(self, parent: Node | None) -> None:
        """Ignores a `parent` that would form a cycle."""
        if parent and parent is not self and self not in parent.iterate_ancestors():
            self.parent = parent


def derive_source_id(identity: str) -> UUID:
    return uuid5(NAMESPACE_URL, identity)


def get_stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def list_directories(paths: Iterable[str]) -> set[str]:
    return {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}


def join_path(base_path: str, relative_path: str) -> str:
    """Resolve `relative_path` against the entry `base_path`. It is only ever a lookup key."""
    joined_path = posixpath.join(posixpath.dirname(base_path), relative_path)
    return unicodedata.normalize("NFC", posixpath.normpath(joined_path).lstrip("/"))


def get_natural_sort_key(path: str) -> list[str]:
    """Order "2 Setup" before "10 Usage", and an entry before those of deeper directories."""
    padded_path = re.sub(r"[0-9]+", lambda match: match[0].zfill(10), path.casefold())
    return [f"{path.count('/'):03}", *padded_path.split("/"), path]
