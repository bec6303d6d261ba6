"""The limits of an archive, the plan that its reader returns, and the manifest of an export."""

from enum import StrEnum
from typing import IO, Any
from uuid import UUID

from msgspec import Struct

from workspaces.core.text import sanitize_text, truncate_text

MAX_ARCHIVE_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_ENTRY_COUNT = 50_000
MAX_DIRECTORY_DEPTH = 64
MAX_COMPRESSION_RATIO = 100
# Repetitive text exceeds the ratio, so an archive that unpacks to less than this is exempt.
RATIO_EXEMPT_BYTES = 100 * 2**20
LIMITS_MESSAGE = (
    f"A ZIP archive can have at most {MAX_ARCHIVE_BYTES // 2**30} GB, "
    f"{MAX_UNPACKED_BYTES // 2**30} GB once unpacked, and {MAX_ENTRY_COUNT:,} files."
)
MANIFEST_NAME = "onnie-export.json"
MANIFEST_VERSION = 1
MAX_NOTE_PATH_CHARACTERS = 300


class ItemKind(StrEnum):
    """The types of `ref:TYPE:UUID`, in the order in which an import writes them."""

    PROJECT = "project"
    TASK = "task"
    PAGE = "page"
    TABLE = "table"
    FILE = "file"


class ArchiveFormat(StrEnum):
    ONNIE = "onnie"
    NOTION = "notion"
    CONFLUENCE = "confluence"
    OBSIDIAN = "obsidian"
    DIRECTORY = "directory"


class ArchiveItem(Struct, omit_defaults=True):
    """`source_id` identifies an item within its wiki. In an Onnie export it is the item's id."""

    kind: ItemKind
    source_id: UUID
    name: str
    path: str
    project_id: UUID | None = None  # The `source_id` of its project.
    parent_id: UUID | None = None  # The `source_id` of a page's parent, or of a file's Task.
    fields: dict[str, Any] = {}


class Manifest(Struct):
    version: int
    items: list[ArchiveItem]


class SpoolRange(Struct):
    """A byte range of the spool file, through which contents leave the reader's process."""

    offset: int
    size: int

    def read_bytes(self, spool: IO[bytes]) -> bytes:
        spool.seek(self.offset)
        return spool.read(self.size)


class PlannedItem(Struct):
    """The content is Markdown that refers to items by `source_id`, a `TableData`, or a file."""

    item: ArchiveItem
    content: SpoolRange
    digest: str
    record_count: int


class TableColumn(Struct):
    name: str
    type: str
    options: list[str] = []


class TableData(Struct):
    columns: list[TableColumn]
    rows: list[list[Any]]


class ImportPlan(Struct):
    format: ArchiveFormat
    root_name: str  # The directory that enclosed all entries, if any.
    items: list[PlannedItem]  # An item precedes those that it contains.
    notes: list[str]
    skipped_count: int


def format_note(path: str, text: str) -> str:
    return sanitize_text(f"{truncate_text(path, MAX_NOTE_PATH_CHARACTERS)}: {text}")
