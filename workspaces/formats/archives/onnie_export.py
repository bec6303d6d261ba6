"""Reads Onnie's own export, which `export_layout` describes."""

import re

import msgspec

from workspaces.core.text import sanitize_text
from workspaces.formats.archives.directory import DirectoryReader
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.export_layout import RELATIVE_LINK_PATTERN
from workspaces.formats.archives.nodes import Node
from workspaces.formats.archives.tables import read_exported_table
from workspaces.formats.archives.types import (
    MANIFEST_NAME,
    MANIFEST_VERSION,
    ArchiveFormat,
    ItemKind,
    Manifest,
    TableColumn,
    TableData,
)
from workspaces.formats.subprocess_runner import FileParseError


class OnnieReader(DirectoryReader):
    """An entry that the manifest does not list is read as in a directory of documents."""

    format = ArchiveFormat.ONNIE

    def __init__(self, archive: Archive, root_path: str) -> None:
        super().__init__(archive, root_path)
        try:
            manifest = msgspec.json.decode(self.read_text(MANIFEST_NAME), type=Manifest)
        except (msgspec.DecodeError, FileParseError) as error:
            raise FileParseError(f"{MANIFEST_NAME} is invalid: {error}") from error
        if manifest.version > MANIFEST_VERSION:
            raise FileParseError("This export is from a later version of Onnie.")
        self._items = {item.path: item for item in manifest.items}
        for path in self._items:
            if path not in self.entries:
                archive.skip_entry(path, "The manifest lists it, but it is not in the archive.")

    def read_entry(self, path: str) -> Node | None:
        if not (item := self._items.get(path)):
            return None if path == MANIFEST_NAME else super().read_entry(path)
        node = Node(item.kind, item.source_id, item.name, path, fields=dict(item.fields))
        node.project_id = item.project_id
        if item.kind not in (ItemKind.TABLE, ItemKind.FILE):
            node.body = self._read_exact_text(path)
            if heading := re.match(r"# (.*?)\r?\n(\r?\n)?", node.body):
                node.body = node.body[heading.end() :]
                if heading[1] != " ".join(item.name.split()):  # Edited in the file.
                    node.name = heading[1]
        return node

    def _read_exact_text(self, path: str) -> str:
        try:
            return sanitize_text(self.entries[path].read_bytes().decode("utf-8-sig"))
        except UnicodeDecodeError:
            return self.read_text(path)

    def convert_body(self, node: Node) -> str:
        if node.path not in self._items:
            return super().convert_body(node)

        def restore_reference(link: re.Match[str]) -> str:
            target = self.resolve_link(node, link[1])
            return f"]({target.url}" if target else link[0]

        return RELATIVE_LINK_PATTERN.sub(restore_reference, node.body)

    def read_table(self, node: Node) -> tuple[TableData, list[str]]:
        if node.path not in self._items:
            return super().read_table(node)
        columns = msgspec.convert(node.fields.pop("columns"), list[TableColumn])
        text = self._read_exact_text(node.path)
        if len(columns) < 2 or "," in text.partition("\n")[0]:
            return read_exported_table(text, columns)
        return super().read_table(node)  # A spreadsheet application has changed its separator.

    def list_nodes_without_parent(self) -> list[Node]:
        return [
            node for node in super().list_nodes_without_parent() if node.path not in self._items
        ]

    def assign_parents(self) -> None:
        # In the manifest's order, which is that of creation.
        for path, item in self._items.items():
            if node := self.nodes_by_path.get(path):
                self.nodes[node.source_id] = self.nodes.pop(node.source_id)
                node.set_parent(self.nodes.get(item.parent_id) if item.parent_id else None)
        super().assign_parents()
