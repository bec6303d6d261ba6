"""Reads a directory of documents, and an Obsidian vault, which adds wikilinks."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from workspaces.formats.archives import markup
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.html_pages import read_html_page
from workspaces.formats.archives.nodes import (
    Node,
    derive_source_id,
    get_stem,
    join_path,
    list_directories,
)
from workspaces.formats.archives.reader import HTML_SUFFIXES, MARKDOWN_SUFFIXES, ArchiveReader
from workspaces.formats.archives.tables import read_spreadsheet
from workspaces.formats.archives.types import ArchiveFormat, ItemKind, TableData

WIKILINK_PATTERN = re.compile(r"(!?)\[\[([^\[\]\n]{1,500})\]\]")
_BLOCK_ID_PATTERN = re.compile(r"(^| )\^[\w-]+$", re.MULTILINE)
_HIDDEN_PATH_PATTERN = re.compile(r"(?:.*?/)??\.[^/]*")


class DirectoryReader(ArchiveReader):
    format = ArchiveFormat.DIRECTORY

    def __init__(self, archive: Archive, root_path: str) -> None:
        super().__init__(archive, root_path)
        self.aliases: dict[str, Node] = {}
        self._hidden_paths: set[str] = set()
        self._directory_pages: dict[str, Node] = {}

    def read_entry(self, path: str) -> Node | None:
        if hidden_path := _HIDDEN_PATH_PATTERN.match(path):
            if hidden_path[0] not in self._hidden_paths:
                self._hidden_paths.add(hidden_path[0])
                self.archive.skip_entry(hidden_path[0], "It is hidden.")
            return None
        node = Node(ItemKind.PAGE, derive_source_id(path), get_stem(path), path)
        if get_stem(path).lower() in ("index", "_index") and "/" in path:
            node.name = posixpath.basename(posixpath.dirname(path))
        if path.lower().endswith(MARKDOWN_SUFFIXES):
            self._read_markdown(node)
        elif path.lower().endswith(HTML_SUFFIXES):
            title, node.body = read_html_page(self.entries[path].read_bytes())
            node.name = title or node.name
        elif path.lower().endswith((".csv", ".tsv")):
            node.kind = ItemKind.TABLE
        else:
            return self.build_file_node(path)
        return node

    def select_title(self, file_stem: str, heading: str | None) -> str:
        return heading or file_stem

    def _read_markdown(self, node: Node) -> None:
        properties, property_lines, body = markup.split_front_matter(self.read_text(node.path))
        heading, remaining_text = markup.split_title(body)
        node.name = "".join(properties.get("title", [])) or self.select_title(node.name, heading)
        node.body = property_lines + (remaining_text if heading == node.name else body)
        for alias in properties.get("aliases", []) + properties.get("alias", []):
            self.aliases.setdefault(alias.casefold(), node)

    def read_table(self, node: Node) -> tuple[TableData, list[str]]:
        return read_spreadsheet(self.entries[node.path].read_bytes())

    def resolve_path(self, node: Node, path: str) -> Node | None:
        for base_path in (node.path, ""):
            full_path = join_path(base_path, path)
            if target := self.find_node(full_path) or self.find_node(f"{full_path}.md"):
                return target
            if full_path in self._directory_paths:
                return self._get_directory_page(full_path)
        return None

    def list_nodes_without_parent(self) -> list[Node]:
        return list(self.nodes_by_path.values())

    def assign_parents(self) -> None:
        nodes = self.list_nodes_without_parent()
        linked_nodes = {target for node in nodes for target in node.linked_nodes}
        for node in nodes:
            directory = posixpath.dirname(node.path)
            if node.kind == ItemKind.PAGE:
                if directory and self._find_index_page(directory) is node:
                    directory = posixpath.dirname(directory)
                node.set_parent(self._get_directory_page(directory))
            elif node not in linked_nodes and not node.parent and directory:
                # Files and tables have no parent, so their directory's page lists them.
                page = self._get_directory_page(directory)
                if page and page.path == directory:
                    page.body += f"- {node.format_reference()}\n"

    @cached_property
    def _directory_paths(self) -> set[str]:
        return list_directories(self.nodes_by_path)

    def _find_index_page(self, directory: str) -> Node | None:
        stems = (posixpath.basename(directory), "index", "_index")
        paths = [directory, *(f"{directory}/{stem}" for stem in stems)]
        nodes = (self.find_node(path + suffix) for path in paths for suffix in (".md", ".html"))
        return next((node for node in nodes if node and node.kind == ItemKind.PAGE), None)

    def _get_directory_page(self, directory: str) -> Node | None:
        """Return the page that stands for `directory`, generating it and its ancestors."""
        if directory and directory not in self._directory_pages:
            if not (page := self._find_index_page(directory)):
                name, source_id = posixpath.basename(directory), derive_source_id(f"{directory}/")
                page = self.add_node(Node(ItemKind.PAGE, source_id, name, directory))
                page.set_parent(self._get_directory_page(posixpath.dirname(directory)))
            self._directory_pages[directory] = page
        return self._directory_pages.get(directory)


class VaultReader(DirectoryReader):
    format = ArchiveFormat.OBSIDIAN

    def select_title(self, file_stem: str, heading: str | None) -> str:
        return file_stem  # As Obsidian shows it, and as wikilinks name it.

    def resolve_path(self, node: Node, path: str) -> Node | None:
        """A link may omit `.md` and any leading directories."""
        for base_path in (node.path, ""):
            full_path = join_path(base_path, path)
            if target := self.find_node(f"{full_path}.md") or self.find_node(full_path):
                return target
        suffix = f"/{join_path('', path).casefold().removesuffix('.md')}"
        for target in self._nodes_by_name.get(posixpath.basename(suffix), []):
            if f"/{target.path.casefold().removesuffix('.md')}".endswith(suffix):
                return target
        return self.aliases.get(path.casefold()) or super().resolve_path(node, path)

    def convert_text(self, node: Node, text: str) -> str:
        def convert_wikilink(match: re.Match[str]) -> str:
            destination, _, alias = match[2].replace("\\|", "|").partition("|")
            path, _, heading = (part.strip() for part in destination.partition("#"))
            heading = "" if heading.startswith("^") else heading.rpartition("#")[2]
            if match[1] and re.fullmatch(r"\d+(x\d+)?", alias):  # An image's size.
                alias = ""
            label = markup.escape_label(alias or " > ".join(filter(None, [path, heading])))
            if not (target := self.resolve_path(node, path) if path else node):
                node.missing_links[path] = None
                return label
            node.linked_nodes[target] = None
            is_image = bool(match[1]) and target.kind == ItemKind.FILE
            return markup.format_link(
                label or target.name, target.get_url(heading), is_image=is_image
            )

        text = WIKILINK_PATTERN.sub(convert_wikilink, _BLOCK_ID_PATTERN.sub("", text))
        return super().convert_text(node, text)

    @cached_property
    def _nodes_by_name(self) -> dict[str, list[Node]]:
        """Each list is ordered by depth, as `nodes_by_path` is."""
        nodes = defaultdict(list)
        for path, node in self.nodes_by_path.items():
            nodes[posixpath.basename(path).casefold().removesuffix(".md")].append(node)
        return nodes
