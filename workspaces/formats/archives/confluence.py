"""Reads a Confluence HTML export: `index.html`, `TITLE_ID.html` and `attachments/ID/ID.ext`."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.html_pages import read_confluence_page, read_confluence_tree
from workspaces.formats.archives.nodes import Node, derive_source_id
from workspaces.formats.archives.reader import ArchiveReader
from workspaces.formats.archives.types import ArchiveFormat, ItemKind
from workspaces.formats.subprocess_runner import FileParseError

INDEX_PATH = "index.html"
_FILE_ID_PATTERN = re.compile(r"(?:^|_)(\d+)\.html$")
# A page's URL on the Confluence site, which links that were pasted as text still have.
_SITE_URL_PATTERN = re.compile(
    r"(?:/spaces/[^/]+/pages/|viewpage\.action\?pageId=)(?P<id>\d+)|/display/[^/]+/(?P<title>[^?#]+)"
)


class ConfluenceReader(ArchiveReader):
    format = ArchiveFormat.CONFLUENCE

    def __init__(self, archive: Archive, root_path: str) -> None:
        super().__init__(archive, root_path)
        self._pages_by_id: dict[str, Node] = {}
        self._pages_by_title: dict[str, Node] = {}
        self._parent_urls: dict[Node, list[str]] = {}
        self._headings: dict[Node, dict[str, str]] = {}
        self._attachment_names: dict[str, str] = {}

    def read_entry(self, path: str) -> Node | None:
        if path == INDEX_PATH or path.startswith(("styles/", "images/icons/")):
            return None
        if "/" in path or not path.endswith(".html"):
            file = self.build_file_node(path)
            # Pages come first, because their paths are shorter.
            file.name = self._attachment_names.get(path) or file.name
            return file
        page = read_confluence_page(self.read_text(path))
        id_match = _FILE_ID_PATTERN.search(path)
        source_id = derive_source_id(f"confluence:{id_match[1] if id_match else path}")
        node = Node(ItemKind.PAGE, source_id, page.title or posixpath.splitext(path)[0], path)
        node.body, self._parent_urls[node] = page.body, page.ancestor_urls[::-1]
        self._pages_by_title[node.name], self._headings[node] = node, page.headings
        if id_match:
            self._pages_by_id[id_match[1]] = node
        for url, name in page.attachment_names.items():
            self._attachment_names[unquote(url.partition("?")[0])] = name
        return node

    def resolve_link(self, node: Node, destination: str) -> Node | None:
        if destination.startswith("#") and self.convert_fragment(node, unquote(destination[1:])):
            return node
        if " " not in destination and (match := _SITE_URL_PATTERN.search(destination)):
            if match["id"]:
                return self._pages_by_id.get(match["id"])
            return self._pages_by_title.get(unquote_plus(match["title"]))
        return super().resolve_link(node, destination)

    def convert_fragment(self, page: Node, fragment: str) -> str:
        return self._headings.get(page, {}).get(fragment, "")

    def assign_parents(self) -> None:
        """Use the breadcrumbs, and otherwise the index, which also has the order of siblings."""
        index_html = ""
        with suppress(KeyError, FileParseError):
            index_html = self.read_text(INDEX_PATH)
        for url, parent_url in read_confluence_tree(index_html):
            if (node := self.find_node(unquote(url))) and node in self._parent_urls:
                self.nodes[node.source_id] = self.nodes.pop(node.source_id)
                self._parent_urls[node] += filter(None, [parent_url])
        for node, urls in self._parent_urls.items():
            node.linked_nodes.clear()  # Otherwise these would order the subpages.
            ancestors = (self.find_node(unquote(url)) for url in urls)
            node.set_parent(next((page for page in ancestors if page in self._parent_urls), None))
