"""The steps that every format shares: read the entries, resolve links, nest pages, make a plan."""

import base64
import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import IO
from urllib.parse import unquote
from uuid import UUID, uuid5

import msgspec

from workspaces.core.text import decode_text, sanitize_text, truncate_text
from workspaces.formats.archives import markup
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.nodes import (
    Node,
    derive_source_id,
    get_natural_sort_key,
    join_path,
)
from workspaces.formats.archives.types import (
    ArchiveFormat,
    ArchiveItem,
    ImportPlan,
    ItemKind,
    PlannedItem,
    SpoolRange,
    TableData,
)
from workspaces.formats.subprocess_runner import FileParseError

MARKDOWN_SUFFIXES, HTML_SUFFIXES = (".md", ".markdown"), (".html", ".htm")
MAX_PAGE_BYTES = 2**20
MAX_TITLE_CHARACTERS = 200
MAX_LISTED_LINKS = 5
URL_PATTERN = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
# Not a formula such as `f[0](x)`, a fragment or a host name.
_PATH_PATTERN = re.compile(r"(?!www\.)[^\s#]*(/|\.[A-Za-z])\S*$")
_INLINE_IMAGE_PATTERN = re.compile(
    r"(?P<prefix>\]\(|\]: )<?data:image/(?P<type>png|jpeg|gif|webp);base64,(?P<data>[\w+/=]{8,})>?"
)


class ArchiveReader:
    """A subclass handles one format. Paths are relative to the directory `root_path`."""

    format: ArchiveFormat

    def __init__(self, archive: Archive, root_path: str) -> None:
        self.archive, self.root_path = archive, root_path
        self.entries = {
            path.removeprefix(f"{root_path}/"): entry for path, entry in archive.entries.items()
        }
        self.nodes: dict[UUID, Node] = {}
        self.nodes_by_path: dict[str, Node] = {}
        self._nodes_by_folded_path: dict[str, Node] = {}

    def read_entry(self, path: str) -> Node | None:
        """Return the item of the entry `path`. Raise FileParseError to import it as a file."""
        raise NotImplementedError

    def assign_parents(self) -> None:
        raise NotImplementedError

    def read_table(self, node: Node) -> tuple[TableData, list[str]]:
        raise NotImplementedError

    def build_plan(self, spool: IO[bytes]) -> ImportPlan:
        for path in sorted(self.entries, key=get_natural_sort_key):
            self._add_entry(path)
        for node in [node for node in self.nodes.values() if node.body]:
            try:
                node.body = self.convert_body(node)
            except Exception:  # Its text is still worth importing.
                self.archive.add_note(node.path, "Its links could not be converted.")
        for node in self.list_nodes(ItemKind.TABLE):
            self._load_table(node)
        self.assign_parents()
        items = [item for node in self._sort_nodes() if (item := self._spool_node(node, spool))]
        items.sort(key=lambda planned_item: list(ItemKind).index(planned_item.item.kind))
        root_name, archive = posixpath.basename(self.root_path), self.archive
        return ImportPlan(self.format, root_name, items, archive.notes, archive.skipped_count)

    def add_node(self, node: Node) -> Node:
        return self.nodes.setdefault(node.source_id, node)

    def list_nodes(self, kind: ItemKind) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind == kind]

    def build_file_node(self, path: str) -> Node:
        return Node(ItemKind.FILE, derive_source_id(path), posixpath.basename(path), path)

    def read_text(self, path: str) -> str:
        data = self.entries[path].read_bytes()
        with suppress(UnicodeDecodeError):  # Detection would take milliseconds for each entry.
            if data.count(0) <= 1 + len(data) // 1000:  # With more NULs it may be UTF-16.
                return _normalize_text(data.decode("utf-8-sig"))
        text, encoding = decode_text(data)
        if encoding is None:
            raise FileParseError("Its encoding is unknown.")
        return _normalize_text(text)

    def find_node(self, path: str) -> Node | None:
        return self.nodes_by_path.get(path) or self._nodes_by_folded_path.get(path.casefold())

    def resolve_link(self, node: Node, destination: str) -> Node | None:
        """Return the item that the link `destination` in `node` points to."""
        if URL_PATTERN.match(destination):
            return None
        path = re.split(r"[?#]", destination)[0]
        # Some tools do not encode `?`, `#` or `%` in a file's name.
        candidates = chain(map(unquote, dict.fromkeys([path, destination])), [destination])
        targets = (self.resolve_path(node, candidate) for candidate in candidates if candidate)
        return next(filter(None, targets), None)

    def resolve_path(self, node: Node, path: str) -> Node | None:
        return self.find_node(join_path(node.path, path))

    def convert_fragment(self, page: Node, fragment: str) -> str:
        """Return the text or anchor of the heading of `page` that a link's `fragment` names."""
        return fragment

    def convert_body(self, node: Node) -> str:
        body = self._extract_inline_images(node) if "data:image/" in node.body else node.body
        if len(body) > 2 * MAX_PAGE_BYTES:  # It will be imported as a file.
            return body
        masked_code = markup.MaskedCode(body)
        return masked_code.restore_code(self.convert_text(node, masked_code.text))

    def convert_text(self, node: Node, text: str) -> str:
        """Convert the Markdown of `node`, whose code is masked, and record its links."""
        resolve_link = cache(partial(self.resolve_link, node))

        def get_url(destination: str, label: str = "") -> str | None:
            if target := resolve_link(destination):
                node.linked_nodes[target] = None
                target.link_labels[label] = None
            fragment = unquote(destination.partition("#")[2])
            return target.get_url(self.convert_fragment(target, fragment)) if target else None

        def rewrite_link(label: str, destination: str, is_image: bool) -> str | None:
            if url := get_url(destination, label):
                if re.fullmatch(r"!\[.*\]\(ref:file:[^)]*\)", label):
                    # A reference's card would replace the image.
                    return label if url in label else f"{label} [link]({url})"
                return markup.format_link(
                    label, url, is_image=is_image and url.startswith("ref:file:")
                )
            if URL_PATTERN.match(destination) or not _PATH_PATTERN.match(destination):
                return None
            node.missing_links[unquote(destination)] = None
            return label or markup.escape_label(posixpath.basename(unquote(destination)))

        def is_resolvable(destination: str) -> bool:
            return resolve_link(destination) is not None

        text = markup.rewrite_links(markup.convert_extensions(text), is_resolvable, rewrite_link)
        return markup.rewrite_definitions(text, get_url)

    def _extract_inline_images(self, node: Node) -> str:
        """Return the body of `node`, with a reference to a file for each `data:` image."""

        def extract_image(match: re.Match[str]) -> str:
            try:
                data = base64.b64decode(match["data"])
            except ValueError:
                return match[0]
            source_id = uuid5(node.source_id, hashlib.sha256(data).hexdigest())
            name = f"{node.name[:100]} {source_id.hex[:6]}.{match['type']}"
            file = self.add_node(Node(ItemKind.FILE, source_id, name, node.path, data=data))
            return match["prefix"] + file.url

        return _INLINE_IMAGE_PATTERN.sub(extract_image, node.body)

    def _add_entry(self, path: str) -> None:
        try:
            node = self.read_entry(path)
        except Exception as error:  # One malformed entry must not fail the import.
            node = self._convert_to_file(self.build_file_node(path), error)
        if node is None:
            return
        if node.kind == ItemKind.FILE:
            try:  # Verify it now, so that a link to it is reported as missing.
                self.entries[path].read_bytes()
            except FileParseError as error:
                self.archive.skip_entry(path, str(error))
                return
        if (stored_node := self.add_node(node)) is not node and stored_node.path != node.path:
            self.archive.skip_entry(path, f"It is a copy of {stored_node.path}.")
        self.nodes_by_path[path] = stored_node
        self._nodes_by_folded_path.setdefault(path.casefold(), stored_node)

    def _convert_to_file(self, node: Node, error: Exception) -> Node:
        node.kind, node.name = ItemKind.FILE, posixpath.basename(node.path)
        node.file_cause = str(error) if isinstance(error, FileParseError) else "It is malformed."
        return node

    def _load_table(self, node: Node) -> None:
        try:
            node.table, notes = self.read_table(node)
        except Exception as error:
            self._convert_to_file(node, error)
            return
        for note in notes:
            self.archive.add_note(node.path, note)

    def _sort_nodes(self) -> Iterator[Node]:
        """Yield the nodes depth first. Siblings are in the order of their parent's links."""
        children: defaultdict[Node | None, list[Node]] = defaultdict(list)
        for node in self.nodes.values():
            children[node.parent].append(node)
        stack = children[None][::-1]
        while stack:
            yield (node := stack.pop())
            linked_children = [child for child in node.linked_nodes if child.parent is node]
            stack += reversed(dict.fromkeys([*linked_children, *children[node]]))

    def _spool_node(self, node: Node, spool: IO[bytes]) -> PlannedItem | None:
        content = msgspec.json.encode(node.table) if node.table else node.body.encode()
        if node.kind == ItemKind.PAGE and len(content) > MAX_PAGE_BYTES:
            if node.path in self.entries:
                self._convert_to_file(node, FileParseError("A page can be at most 1 MB."))
            else:  # A generated list of files.
                content = content[: content.rfind(b"\n", 0, MAX_PAGE_BYTES)]
        if node.kind == ItemKind.FILE:
            try:
                content = node.data or self.entries[node.path].read_bytes()
            except FileParseError as error:
                self.archive.skip_entry(node.path, str(error))
                return None
            if node.file_cause:
                self.archive.add_note(node.path, f"Imported as a file. {node.file_cause}")
        else:
            self._report_losses(node)
        parent_id = node.parent.source_id if node.parent else None
        item = ArchiveItem(
            node.kind, node.source_id, node.name, node.path, node.project_id, parent_id, node.fields
        )
        # Without the path, which changes when an ancestor is renamed.
        metadata = msgspec.json.encode(msgspec.structs.replace(item, path=""))
        digest = hashlib.sha256(metadata + content).hexdigest()
        content_range = SpoolRange(spool.tell(), spool.write(content))
        return PlannedItem(item, content_range, digest, len(node.table.rows) if node.table else 0)

    def _report_losses(self, node: Node) -> None:
        node.name = sanitize_text(node.name).strip() or "Untitled"
        if len(node.name) > MAX_TITLE_CHARACTERS:
            self.archive.add_note(node.path, f"Its title is shortened from “{node.name[:2000]}”.")
            node.name = truncate_text(node.name, MAX_TITLE_CHARACTERS)
        if links := [truncate_text(link, 200) for link in node.missing_links]:
            remainder = len(links) - MAX_LISTED_LINKS
            text = ", ".join(links[:MAX_LISTED_LINKS]) + f" and {remainder} more" * (remainder > 0)
            self.archive.add_note(node.path, f"Links to what is not in the archive: {text}")


def _normalize_text(text: str) -> str:
    return sanitize_text(text.replace("\r\n", "\n").replace("\r", "\n"))
