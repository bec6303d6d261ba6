"""Reads Notion's "Markdown & CSV" and HTML exports.

A page is `TITLE ID.md`, where TITLE is truncated and has lost its punctuation. Its subpages and
attachments are in the directory `TITLE ID`. Newer exports name that `TITLE`, or `TITLE abcd-wxyz`
with the ends of ID if a sibling has the same title. A database is `TITLE ID.csv`, which has one
view's rows, `TITLE ID_all.csv`, and a directory with a page for each row.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from workspaces.formats.archives import markup
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.html_pages import read_notion_page
from workspaces.formats.archives.nodes import Node, derive_source_id, get_stem, list_directories
from workspaces.formats.archives.reader import URL_PATTERN, ArchiveReader
from workspaces.formats.archives.tables import read_database
from workspaces.formats.archives.types import ArchiveFormat, ItemKind, TableData
from workspaces.formats.cells import MAX_NAME_CHARACTERS, normalize_name

# For some time in 2022, names had only the first 5 digits of the id.
_NAME_PATTERN = re.compile(r"(?P<title>.*?) ?(?P<id>[0-9a-f]{32}|(?<= )[0-9a-f]{5})(_all)?", re.S)
_NOTION_URL_PATTERN = re.compile(r"https?://([\w-]+\.)*notion\.(so|site|com)/")
_ID_PATTERN = re.compile(r"[0-9a-f]{32}(?![0-9a-f])")
_DOCUMENT_SUFFIXES = (".md", ".html", ".csv")
MIN_TRUNCATED_LENGTH = 30
# The sidebar section that holds the pages of no teamspace.
PRIVATE_SECTION = "Private & Shared"


def is_notion_export(paths: Iterable[str]) -> bool:
    stems = [get_stem(path) for path in paths if path.lower().endswith(_DOCUMENT_SUFFIXES)]
    ids = [match["id"] for stem in stems if (match := _NAME_PATTERN.fullmatch(stem))]
    if any(len(notion_id) == 32 for notion_id in ids):
        return 4 * len(ids) >= len(stems)
    return 2 * sum(not notion_id.isdigit() for notion_id in ids) > len(stems)


def split_name(name: str) -> tuple[str, str]:
    """Return the title and the id, which is empty if `name` has none."""
    match = _NAME_PATTERN.fullmatch(name)
    return (match["title"], match["id"]) if match else (name, "")


def _normalize_title(title: str) -> str:
    return normalize_name(title).rstrip(". ")


class NotionReader(ArchiveReader):
    format = ArchiveFormat.NOTION

    def __init__(self, archive: Archive, root_path: str) -> None:
        super().__init__(archive, root_path)
        self._nodes_by_notion_id: dict[str, Node] = {}
        self._owners_by_directory: dict[str, list[Node]] = {}
        # For each item, the pages that link to it on a line of its own, as a parent does.
        self._linking_nodes: dict[Node, list[Node]] = {}

    def read_entry(self, path: str) -> Node | None:
        (title, notion_id), suffix = split_name(get_stem(path)), posixpath.splitext(path.lower())[1]
        if path == "index.html":
            self.archive.skip_entry(path, "It is the export's table of contents.")
            return None
        if not (notion_id and suffix in _DOCUMENT_SUFFIXES) and suffix != ".md":
            return self.build_file_node(path)
        kind = ItemKind.TABLE if suffix == ".csv" else ItemKind.PAGE
        if suffix == ".csv" and (complete_path := f"{path[:-4]}_all.csv") in self.entries:
            path = complete_path
        identity = notion_id if len(notion_id) == 32 else path
        node = Node(kind, derive_source_id(f"notion:{kind}:{identity}"), title, path)
        if suffix == ".md":
            heading, node.body = markup.split_title(self.read_text(path))
            node.name = heading or title
        elif suffix == ".html":
            heading, node.body = read_notion_page(self.read_text(path))
            node.name = heading or title
        if len(notion_id) == 32 and (
            kind == ItemKind.TABLE or identity not in self._nodes_by_notion_id
        ):
            self._nodes_by_notion_id[notion_id] = self.nodes.get(node.source_id, node)
        return node

    def resolve_link(self, node: Node, destination: str) -> Node | None:
        if _NOTION_URL_PATTERN.match(destination):
            if re.search(r"[\s)]", destination):
                return None
            path, _, query = destination.partition("#")[0].partition("?")
            # `p` is a row that is open in front of its database.
            ids = re.findall(r"\bp=([0-9a-f]{32})", query) or _ID_PATTERN.findall(path)
            return self._nodes_by_notion_id.get(ids[-1]) if ids else None
        return super().resolve_link(node, destination)

    def resolve_path(self, node: Node, path: str) -> Node | None:
        """A path may be stale, or relative to the export's root, and still have the right id."""
        if target := super().resolve_path(node, path) or self.find_node(path):
            return target
        if path.lower().endswith(_DOCUMENT_SUFFIXES):
            return self._nodes_by_notion_id.get(split_name(get_stem(path))[1])
        return None

    def convert_fragment(self, page: Node, fragment: str) -> str:
        return ""  # A block's id, which the export does not contain.

    def convert_text(self, node: Node, text: str) -> str:
        if node.path.lower().endswith(".md"):
            text = "\n".join(
                self._convert_property(node, line, as_text=False)
                if ": " in line[:MAX_NAME_CHARACTERS] and "](" not in line
                else line
                for line in markup.dedent_blocks(markup.join_image_labels(text)).split("\n")
            )
        text = super().convert_text(node, text)
        lone_ids = set(re.findall(r"^ *\[.*\]\(ref:\w+:([\w-]+)\) *$", text, re.MULTILINE))
        for target in node.linked_nodes:
            if str(target.source_id) in lone_ids:
                self._linking_nodes.setdefault(target, []).append(node)
        return text

    def read_table(self, node: Node) -> tuple[TableData, list[str]]:
        node.name = _find_full_name(node)
        return read_database(
            self.read_text(node.path),
            lambda cell: self._convert_property(node, cell, as_text=True),
            lambda cell: _normalize_title(cell) in self._page_titles,
        )

    def build_file_node(self, path: str) -> Node:
        """Identify an attachment by its page's id, since its path changes with any title."""
        node, directory = super().build_file_node(path), posixpath.dirname(path)
        notion_ids = self._match_directory_ids(directory)
        owner_id = notion_ids[0] if len(notion_ids) == 1 else ""
        scope = owner_id if len(owner_id) == 32 else f"{directory}:{self.entries[path].info.CRC}"
        node.source_id = derive_source_id(f"notion:{ItemKind.FILE}:{scope}:{node.name}")
        return node

    def _convert_property(self, node: Node, value: str, *, as_text: bool) -> str:
        """Replace the paths and URLs of exported items by references or, `as_text`, by names.

        A relation is `Title (PATH)` or `Title (URL)`. A file or a mention is a bare path.
        """
        converted_text, position = "", 0
        for token in re.finditer(r"\S+", value) if re.search("/|%20", value) else ():
            if not re.search("/|%20", destination := token[0].removesuffix(",")):
                continue
            end = token.start() + len(destination)
            is_relation = destination.startswith("(") and destination.endswith(")")
            destination = destination[1:-1] if is_relation else destination
            title, notion_id = split_name(get_stem(unquote(destination)))
            is_page_path = destination.endswith(".md") and not URL_PATTERN.match(destination)
            target = self.resolve_link(node, destination)
            if not (target or (is_page_path and notion_id)):
                continue
            preceding_text, name = value[position : token.start()], target.name if target else title
            if is_relation:
                preceding_text, name = preceding_text.removesuffix(" "), ""
            if target and not as_text:
                node.linked_nodes[target] = None
                preceding_text = preceding_text.removesuffix(target.name * is_relation)
                name = target.format_reference()
            converted_text, position = converted_text + preceding_text + name, end
        return converted_text + value[position:]

    def assign_parents(self) -> None:
        nodes = [node for node in self.nodes.values() if node.kind != ItemKind.FILE]
        owners = {node: self._find_owner(posixpath.dirname(node.path), node) for node in nodes}
        if not any("/" in path for path in self.entries):
            owners = self._infer_owners_from_links(nodes)
        for node in nodes:
            if node.kind == ItemKind.PAGE:
                node.set_parent(self._get_owner_page(node, owners))

    def _get_owner_page(self, node: Node, owners: dict[Node, Node | None]) -> Node | None:
        """Return the page that contains `node`. A database with row pages gets one."""
        owner = owners.get(node)
        if owner is None or owner.kind == ItemKind.PAGE:
            return owner
        notion_id = split_name(get_stem(owner.path))[1]
        identity = notion_id if len(notion_id) == 32 else owner.path
        source_id = derive_source_id(f"notion:{ItemKind.PAGE}:{identity}")
        if not (page := self.nodes.get(source_id)):
            page = self.add_node(Node(ItemKind.PAGE, source_id, owner.name, owner.path[:-4]))
            page.set_parent(self._get_owner_page(owner, owners))
        if owner.url not in page.body:
            page.body = f"{owner.format_reference()}\n\n{page.body}".rstrip()
        return page

    def _find_owner(self, directory: str, child: Node) -> Node | None:
        """Return the page or database whose `directory` contains `child`."""
        if not directory:
            return None
        if directory not in self._owners_by_directory:
            self._owners_by_directory[directory] = self._list_owners(directory, child)
        owners = self._owners_by_directory[directory]
        if len(owners) < 2:
            return next(iter(owners), None)
        return max(owners, key=lambda owner: self._rate_owner(owner, child, directory))

    def _list_owners(self, directory: str, child: Node) -> list[Node]:
        """Return the candidates that the name of `directory` allows, or a page made for it."""
        parent_directory, name = posixpath.split(directory)
        title, notion_id = split_name(name)
        if notion_id in self._nodes_by_notion_id:
            return [self._nodes_by_notion_id[notion_id]]
        siblings = self._nodes_by_directory[parent_directory]
        owners = [
            node
            for owner_id in self._match_directory_ids(directory)
            for node in siblings.get(owner_id, [])
        ]
        if not owners and not notion_id and name != PRIVATE_SECTION:
            owners = self._list_inexact_owners(directory, child)
        if owners:
            return owners
        container = self._find_owner(parent_directory, child)
        if name == PRIVATE_SECTION or (container and container.kind == ItemKind.TABLE):
            return [container] if container else []
        source_id = derive_source_id(f"notion:{ItemKind.PAGE}:{notion_id or directory}")
        page = self.add_node(Node(ItemKind.PAGE, source_id, title, directory))
        page.set_parent(container)
        return [page]

    def _list_inexact_owners(self, directory: str, child: Node) -> list[Node]:
        """Return the siblings of `directory` that have a similar name, or link to `child`."""
        parent_directory, name = posixpath.split(directory)
        candidates = self._titles_by_prefix.get((parent_directory, name[:MIN_TRUNCATED_LENGTH]), [])
        owners = [node for title, node in candidates if _is_truncation(title, name)]
        if (page := self.nodes_by_path.get(f"{directory}.md")) and page.kind == ItemKind.PAGE:
            owners.append(page)
        linking_nodes = self._linking_nodes.get(child, [])
        return owners + [
            node for node in linking_nodes if posixpath.dirname(node.path) == parent_directory
        ]

    def _rate_owner(self, owner: Node, child: Node, directory: str) -> tuple[bool, ...]:
        return (
            child in owner.linked_nodes or _normalize_title(child.name) in self._row_titles[owner],
            any(target.path.startswith(f"{directory}/") for target in owner.linked_nodes),
            owner.kind == ItemKind.TABLE,
        )

    def _infer_owners_from_links(self, nodes: list[Node]) -> dict[Node, Node | None]:
        """For an export made without "Create folders for subpages"."""
        owners: dict[Node, Node | None] = {
            target: pages[0] for target, pages in self._linking_nodes.items()
        }
        tables_by_row_title = {title: node for node in nodes for title in self._row_titles[node]}
        for node in nodes:
            if node.kind == ItemKind.PAGE and node not in owners:
                owners[node] = tables_by_row_title.get(_normalize_title(node.name))
        # Several top-level pages may as well be a workspace whose pages link to each other.
        return owners if sum(not owners.get(node) for node in nodes) == 1 else {}

    @cached_property
    def _page_titles(self) -> set[str]:
        return {_normalize_title(page.name) for page in self.list_nodes(ItemKind.PAGE)}

    @cached_property
    def _row_titles(self) -> defaultdict[Node, set[str]]:
        titles = defaultdict(set)
        for node in self.nodes.values():
            if node.table:
                titles[node] = {_normalize_title(row[0] or "Untitled") for row in node.table.rows}
        return titles

    def _match_directory_ids(self, directory: str) -> list[str]:
        """Return the ids of the pages and databases that the name of `directory` can stand for."""
        parent_directory, name = posixpath.split(directory)
        if sibling_ids := self._ids_by_title.get((parent_directory, _normalize_title(name))):
            return [
                notion_id
                for notion_id in sibling_ids
                if f"{directory} {_shorten_id(notion_id)}" not in self._directory_paths
            ]
        title, _, suffix = name.rpartition(" ")
        matching_ids = self._ids_by_suffix.get((parent_directory, _normalize_title(title), suffix))
        return matching_ids or list(filter(None, [split_name(name)[1]]))

    @cached_property
    def _directory_paths(self) -> set[str]:
        return list_directories(self.entries)

    @cached_property
    def _ids_by_title(self) -> dict[tuple[str, str], dict[str, None]]:
        """Map a directory, and the title in a file's name, to an ordered set of ids."""
        notion_ids: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for path in self.entries:
            title, notion_id = split_name(get_stem(path))
            if notion_id and path.lower().endswith(_DOCUMENT_SUFFIXES):
                notion_ids[posixpath.dirname(path), _normalize_title(title)][notion_id] = None
        return notion_ids

    @cached_property
    def _ids_by_suffix(self) -> dict[tuple[str, str, str], list[str]]:
        """Map a directory, a title and a shortened id to the full ids."""
        notion_ids: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for (directory, title), sibling_ids in self._ids_by_title.items():
            for notion_id in sibling_ids:
                notion_ids[directory, title, _shorten_id(notion_id)].append(notion_id)
        return notion_ids

    @cached_property
    def _titles_by_prefix(self) -> dict[tuple[str, str], list[tuple[str, Node]]]:
        """Map a directory, and a prefix of the title in a file's name, to titles and items."""
        titles: dict[tuple[str, str], list[tuple[str, Node]]] = defaultdict(list)
        for path, node in self.nodes_by_path.items():
            if node.kind != ItemKind.FILE:
                title = split_name(get_stem(node.path))[0]
                titles[posixpath.dirname(path), title[:MIN_TRUNCATED_LENGTH]].append((title, node))
        return titles

    @cached_property
    def _nodes_by_directory(self) -> dict[str, dict[str, list[Node]]]:
        """Map a directory, and then an id, to pages and databases."""
        nodes: dict[str, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for path, node in self.nodes_by_path.items():
            if node.kind != ItemKind.FILE:
                nodes[posixpath.dirname(path)][split_name(get_stem(path))[1]].append(node)
        return nodes


def _shorten_id(notion_id: str) -> str:
    return f"{notion_id[:4]}-{notion_id[-4:]}"


def _find_full_name(table: Node) -> str:
    """A file name has lost punctuation and its end. A link to the database has the whole title."""
    letters = re.sub(r"[\W_]", "", table.name)
    for label in table.link_labels:
        # A linked view's file is "Untitled". A NUL in `label` is a placeholder for code.
        if table.name == "Untitled" and label not in ("", "Untitled") and "\x00" not in label:
            return label
        label_letters = re.sub(r"[\W_]", "", label)
        if letters and (label_letters == letters or _is_truncation(label_letters, letters)):
            return max(label, table.name, key=len)
    return table.name


def _is_truncation(first_title: str, second_title: str) -> bool:
    shorter_title, longer_title = sorted([first_title, second_title], key=len)
    return len(shorter_title) >= MIN_TRUNCATED_LENGTH and longer_title.startswith(shorter_title)
