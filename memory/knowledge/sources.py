"""The types of item that are indexed, and how each gives its text."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from workspaces.formats.cells import format_cell
from workspaces.models import Comment, File, Page, Project, Record, Table, Task
from workspaces.models.files import StoredFile


@dataclass(frozen=True)
class SourceType:
    queryset: QuerySet[Any]  # The items that can be found.
    text_field: str = ""
    format_text: Callable[[Any], str] | None = None  # For an item with no `text_field`.
    parent_field: str = ""  # The relation to the document, if the item is only a part of one.
    get_url: Callable[[Any], str] = lambda item: str(item.get_absolute_url())
    get_name: Callable[[Any], str] = str  # Of the document.
    get_chat_id: Callable[[Any], UUID | None] = lambda item: None
    is_embedded: bool = True

    def load_items(self, ids: Collection[UUID], *, has_text: bool) -> dict[UUID, Any]:
        items = self.queryset.filter(pk__in=ids)
        if self.parent_field:
            items = items.select_related(self.parent_field)
        if self.text_field:
            items = items.defer(None) if has_text else items.defer(self.text_field)
        return {item.id: item for item in items}

    def get_text(self, item: Any) -> str:
        return str((self.format_text or attrgetter(self.text_field))(item))

    def get_document(self, item: Any) -> Any:
        return getattr(item, self.parent_field) if self.parent_field else item

    def get_scope_id(self, item: Any) -> Any:
        """Return the id of a shared item's project, or else of its workspace."""
        if isinstance(document := self.get_document(item), Project):
            return document.id
        return document.project_id or document.workspace_id


def is_paged(item: Any) -> bool:
    """Whether the lines that start a page in the text of `item` were written by a reader."""
    return isinstance(item, StoredFile) and not item.media_type.startswith("text/")


def _format_record(record: Record) -> str:
    cells = record.get_values(record.table.columns).items()
    return "\n".join(f"{name}: {text}" for name, value in cells if (text := format_cell(value)))


# The engine adds chats, their messages and their files.
SOURCE_TYPES = {
    "project": SourceType(Project.objects.filter(trashed_at=None), "onnie_md"),
    "page": SourceType(Page.objects.filter(trashed_at=None), "body"),
    "file": SourceType(File.objects.filter(trashed_at=None), "text"),
    "task": SourceType(Task.objects.filter(trashed_at=None), "description"),
    "comment": SourceType(
        Comment.objects.filter(trashed_at=None, task__trashed_at=None), "body", parent_field="task"
    ),
    "table": SourceType(
        Table.objects.filter(trashed_at=None),
        format_text=lambda table: " · ".join(column.name for column in table.columns),
    ),
    "record": SourceType(
        Record.objects.filter(trashed_at=None, table__trashed_at=None),
        format_text=_format_record,
        parent_field="table",
    ),
}
SHARED_TYPES = tuple(SOURCE_TYPES)
CONTENT_TYPES = (*SHARED_TYPES, "chat_file")
