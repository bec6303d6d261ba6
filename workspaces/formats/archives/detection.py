"""Selects the reader for an archive."""

import posixpath
from contextlib import suppress

from workspaces.formats.archives.confluence import ConfluenceReader
from workspaces.formats.archives.directory import WIKILINK_PATTERN, DirectoryReader, VaultReader
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.nodes import get_stem
from workspaces.formats.archives.notion import NotionReader, is_notion_export
from workspaces.formats.archives.onnie_export import OnnieReader
from workspaces.formats.archives.reader import ArchiveReader
from workspaces.formats.archives.types import MANIFEST_NAME
from workspaces.formats.subprocess_runner import FileParseError

SAMPLED_PAGE_COUNT = 5


def select_reader(archive: Archive) -> ArchiveReader:
    paths = list(archive.entries)
    common_path = posixpath.commonpath([posixpath.dirname(path) for path in paths] or [""])
    if posixpath.join(common_path, MANIFEST_NAME) in paths:
        return OnnieReader(archive, common_path)
    if is_notion_export(paths):
        return NotionReader(archive, common_path)
    if _is_confluence_export(archive, common_path):
        return ConfluenceReader(archive, common_path)
    if any(path.startswith(posixpath.join(common_path, ".obsidian/")) for path in paths):
        return VaultReader(archive, common_path)
    reader_class = VaultReader if _has_wikilinks(archive) else DirectoryReader
    return reader_class(archive, common_path.partition("/")[0])


def _is_confluence_export(archive: Archive, root_path: str) -> bool:
    paths = [
        path
        for path in archive.entries
        if posixpath.dirname(path) == root_path and path.endswith(".html")
    ]
    return any(
        b'id="main-content"' in data
        and (b'id="title-text"' in data or b"wiki-content" in data or b"Confluence" in data)
        for data in (_read_entry(archive, path) for path in paths[:SAMPLED_PAGE_COUNT])
    )


def _has_wikilinks(archive: Archive) -> bool:
    """Only a wikilink to an entry counts, since shell scripts use the same brackets."""
    stems = {get_stem(path).casefold() for path in archive.entries}
    for path in archive.entries:
        text = _read_entry(archive, path).decode(errors="ignore") if path.endswith(".md") else ""
        for _, link in WIKILINK_PATTERN.findall(text):
            name = posixpath.basename(link.partition("|")[0].partition("#")[0]).casefold()
            if name in stems or get_stem(name) in stems:
                return True
    return False


def _read_entry(archive: Archive, path: str) -> bytes:
    with suppress(FileParseError):  # The reader reports it.
        return archive.entries[path].read_bytes()
    return b""
