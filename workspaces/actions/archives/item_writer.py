"""Creates or updates the items of an import plan, through the write path."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any
from uuid import UUID, uuid5

import msgspec
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from workspaces.access import filter_untrashed
from workspaces.actions.archives.file_sync import create_imported_file, update_imported_file
from workspaces.actions.archives.matching import ITEM_MODELS, ItemMatcher, Match
from workspaces.actions.archives.table_sync import create_imported_table, update_imported_table
from workspaces.actions.archives.text_sync import (
    PageLocator,
    build_text_fields,
    create_imported_project,
    create_imported_task,
    update_text_item,
)
from workspaces.actions.writes import Write, create_pages, encode_writes, record_writes
from workspaces.core.errors import format_error
from workspaces.formats.archives.isolated import DocumentResult
from workspaces.formats.archives.types import (
    ImportPlan,
    ItemKind,
    PlannedItem,
    TableData,
    format_note,
)
from workspaces.models import ArchiveJob, ImportedItem, Member, Page, Task

_REFERENCE_PATTERN = re.compile(r"ref:\w+:([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


@dataclass
class BatchResult:
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    written_ids: list[UUID] = field(default_factory=list)
    imported_items: list[ImportedItem] = field(default_factory=list)


class ItemWriter:
    def __init__(
        self, job: ArchiveJob, plan: ImportPlan, matcher: ItemMatcher, spool: IO[bytes]
    ) -> None:
        self._job, self._matcher, self._spool = job, matcher, spool
        # Every id is known in advance, because a page can refer to an item of a later batch.
        self._targets: dict[UUID, tuple[ItemKind, UUID]] = {}
        for item in (planned_item.item for planned_item in plan.items):
            match = matcher.matches.get(item.source_id)
            item_id = match.item_id if match else uuid5(job.id, item.source_id.bytes)
            if item.kind == ItemKind.PROJECT:
                item_id = job.project_id or item_id
            self._targets[item.source_id] = item.kind, item_id

    def has_source_changed(self, planned_item: PlannedItem) -> bool:
        match = self._matcher.matches.get(planned_item.item.source_id)
        return match is None or match.digest != planned_item.digest

    def write_batch(
        self, actor: Member, batch: list[PlannedItem], documents: Mapping[UUID, DocumentResult]
    ) -> BatchResult:
        """`batch` has items of one kind. `documents` has a result for each changed file."""
        self._actor, self._documents, self._result = actor, documents, BatchResult()
        self._locator = PageLocator(actor)
        item_ids = [self._get_id(planned_item.item.source_id) for planned_item in batch]
        items = filter_untrashed(ITEM_MODELS[batch[0].item.kind], actor).filter(pk__in=item_ids)
        stored_items = {
            item.id: item for item in items.order_by("pk").select_for_update(no_key=True)
        }
        new_pages: list[tuple[PlannedItem, Page]] = []
        for planned_item, item_id in zip(batch, item_ids, strict=True):
            match = self._matcher.matches.get(planned_item.item.source_id)
            if planned_item.item.kind == ItemKind.PROJECT and self._job.project_id:
                if planned_item.content.size and not match:
                    self._add_note(planned_item, "The project's context is not imported.")
            elif match and item_id not in stored_items:
                self._skip_item(planned_item, "It was deleted in Onnie during the import.")
            elif match:
                self._insert_pages(new_pages)  # One of them may be its new parent.
                self._run_write(
                    planned_item, partial(self._update_item, stored_items[item_id], match)
                )
            elif planned_item.item.kind == ItemKind.PAGE:
                self._append_page(planned_item, new_pages)
            else:
                self._run_write(planned_item, self._create_item)
        self._insert_pages(new_pages)
        ImportedItem.objects.bulk_create(self._result.imported_items)
        return self._result

    def _append_page(
        self, planned_item: PlannedItem, new_pages: list[tuple[PlannedItem, Page]]
    ) -> None:
        item = planned_item.item
        page = Page(**self._get_identity(planned_item), title=item.name)
        page.body = self._read_text(planned_item)
        try:
            page.validate()
            self._locator.place_page(
                page, self._get_id(item.parent_id), self._bind_notes(planned_item)
            )
        except ValidationError as error:
            self._skip_item(planned_item, format_error(error))
            return
        new_pages.append((planned_item, page))

    def _insert_pages(self, new_pages: list[tuple[PlannedItem, Page]]) -> None:
        if new_pages:
            with record_writes() as writes:
                create_pages(self._actor, [page for _, page in new_pages])
            for (planned_item, page), write in zip(new_pages, writes, strict=True):
                self._record_item(planned_item, page, [write], b"")
            new_pages.clear()

    def _run_write(
        self, planned_item: PlannedItem, write_item: Callable[[PlannedItem], tuple[Any, bytes]]
    ) -> None:
        """`write_item` returns the stored item and, for a table, its baseline."""
        try:
            with record_writes() as writes, transaction.atomic():
                item, baseline = write_item(planned_item)
        except ValidationError as error:
            self._skip_item(planned_item, format_error(error))
            return
        except PermissionDenied as error:
            self._skip_item(planned_item, str(error))
            return
        self._record_item(planned_item, item, writes, baseline)

    def _create_item(self, planned_item: PlannedItem) -> tuple[Any, bytes]:
        actor, item, add_note = self._actor, planned_item.item, self._bind_notes(planned_item)
        fields = self._get_identity(planned_item)
        if item.kind == ItemKind.TABLE:
            return create_imported_table(actor, fields, item.name, self._read_table(planned_item))
        if item.kind == ItemKind.FILE:
            tasks = filter_untrashed(Task, actor).filter(project=fields["project_id"])
            if (task_id := self._get_id(item.parent_id)) and tasks.filter(pk=task_id).exists():
                fields["task_id"] = task_id
            data, document = self._read_bytes(planned_item), self._documents[item.source_id]
            return create_imported_file(actor, fields, item.name, data, document, add_note), b""
        fields |= build_text_fields(actor, item, self._read_text(planned_item), add_note)
        if item.kind == ItemKind.PROJECT:
            return create_imported_project(actor, fields, item), b""
        return create_imported_task(actor, fields, item, self._resolve_references), b""

    def _update_item(self, item: Any, match: Match, planned_item: PlannedItem) -> tuple[Any, bytes]:
        """The archive wins only where it has changed since the last import."""
        actor, source, add_note = self._actor, planned_item.item, self._bind_notes(planned_item)
        has_changed, is_edited = (
            self.has_source_changed(planned_item),
            item.version != match.item_version,
        )
        if source.kind == ItemKind.TABLE:
            baselines = ImportedItem.objects.filter(pk=match.imported_item_id or 0)
            baseline = bytes(baselines.values_list("baseline", flat=True).first() or b"")
            name = source.name if has_changed and not is_edited else item.name
            data = self._read_table(planned_item)
            return item, update_imported_table(actor, item, name, data, baseline, add_note)
        if source.kind == ItemKind.FILE:
            if has_changed:
                content, document = (
                    self._read_bytes(planned_item),
                    self._documents[source.source_id],
                )
                update_imported_file(actor, item, content, document, add_note)
        elif has_changed or not is_edited:  # The latter repairs references to recreated items.
            fields = build_text_fields(actor, source, self._read_text(planned_item), add_note)
            if source.kind == ItemKind.PAGE and has_changed and not is_edited:
                fields |= self._locator.get_move_fields(item, self._get_id(source.parent_id))
            old_version, item = item.version, update_text_item(actor, item, fields)
            if is_edited and item.version != old_version:
                add_note("It was changed in Onnie too. Its history has the version it replaced.")
        return item, b""

    def _record_item(
        self, planned_item: PlannedItem, item: Any, writes: list[Write], baseline: bytes
    ) -> None:
        kind, source_id = planned_item.item.kind, planned_item.item.source_id
        is_new = source_id not in self._matcher.matches
        outcome = "created" if is_new else "updated" if writes else "unchanged"
        self._result.counts.update([f"{kind}s", outcome])
        self._result.counts["records"] += planned_item.record_count
        if writes:
            self._result.written_ids.append(item.id)
        if writes or self.has_source_changed(planned_item):
            imported_item = ImportedItem(
                workspace_id=item.workspace_id,
                job_id=self._job.id,
                source_key=self._matcher.get_source_key(source_id),
                wiki_id=self._matcher.wiki_id,
                wiki_name_hash=self._matcher.wiki_name_hash,
                digest=planned_item.digest,
                item_version=item.version,
                baseline=baseline,
                writes=encode_writes(writes),
                **{f"{kind}_id": item.id},
            )
            self._result.imported_items.append(imported_item)

    def _get_identity(self, planned_item: PlannedItem) -> dict[str, Any]:
        """If its project was left out, the item is rejected, since that may have been private."""
        item = planned_item.item
        project_id = self._job.project_id or self._get_id(item.project_id) or item.project_id
        return {
            "id": self._get_id(item.source_id),
            "workspace_id": self._job.workspace_id,
            "project_id": project_id,
        }

    def _get_id(self, source_id: UUID | None) -> UUID | None:
        return self._targets[source_id][1] if source_id in self._targets else None

    def _resolve_references(self, text: str) -> str:
        def resolve_reference(reference: re.Match[str]) -> str:
            target = self._targets.get(UUID(reference[1]))
            return f"ref:{target[0]}:{target[1]}" if target else reference[0]

        return _REFERENCE_PATTERN.sub(resolve_reference, text)

    def _read_bytes(self, planned_item: PlannedItem) -> bytes:
        return planned_item.content.read_bytes(self._spool)

    def _read_text(self, planned_item: PlannedItem) -> str:
        return self._resolve_references(self._read_bytes(planned_item).decode())

    def _read_table(self, planned_item: PlannedItem) -> TableData:
        return msgspec.json.decode(self._read_bytes(planned_item), type=TableData)

    def _bind_notes(self, planned_item: PlannedItem) -> Callable[[str], None]:
        return partial(self._add_note, planned_item)

    def _add_note(self, planned_item: PlannedItem, text: str) -> None:
        self._result.notes.append(format_note(planned_item.item.path, text))

    def _skip_item(self, planned_item: PlannedItem, cause: str) -> None:
        self._result.counts["skipped"] += 1
        self._add_note(planned_item, f"Left out. {cause}")
