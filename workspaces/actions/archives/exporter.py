"""Writes a project, or all that a member can read, as the archive that `OnnieReader` reads."""

import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
from django.core.exceptions import ValidationError
from django.core.files import File as DjangoFile
from django.core.files.storage import default_storage
from django.db.models import QuerySet

from workspaces.access import filter_untrashed
from workspaces.actions.archives.job_lease import JobLease
from workspaces.actions.archives.matching import ITEM_MODELS
from workspaces.formats.archives.export_layout import (
    PathAllocator,
    format_markdown,
    split_file_name,
)
from workspaces.formats.archives.types import (
    LIMITS_MESSAGE,
    MANIFEST_NAME,
    MANIFEST_VERSION,
    MAX_ARCHIVE_BYTES,
    MAX_ENTRY_COUNT,
    MAX_UNPACKED_BYTES,
    ArchiveItem,
    ItemKind,
    Manifest,
    TableColumn,
    format_note,
)
from workspaces.formats.documents import MAX_BYTES
from workspaces.models import ArchiveJob, ArchiveJobStatus, Comment, Member, Record
from workspaces.models.archives import ITEM_COUNT_NAMES
from workspaces.models.files import generate_blob_name
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.rendering.references import ENTITY_KINDS
from workspaces.storage import open_blob

ITEM_BATCH_SIZE, RECORD_BATCH_SIZE = 100, 2000
PARENT_FIELDS = {ItemKind.PAGE: "parent_id", ItemKind.FILE: "task_id"}
TEXT_FIELDS = {ItemKind.PROJECT: "onnie_md", ItemKind.PAGE: "body", ItemKind.TASK: "description"}


def export_archive(lease: JobLease, job: ArchiveJob, directory: Path) -> None:
    with lease.open_transaction() as (job, actor):
        items = [item for kind in ItemKind for item in _list_items(actor, job.project_id, kind)]
        lease.update_job(total_count=len(items), done_count=0)
    _assign_paths(items)
    with ZipFile(path := directory / "export", "w", ZIP_DEFLATED, compresslevel=3) as zip_file:
        writer = _EntryWriter(lease, zip_file, items)
        for kind in ItemKind:
            kind_items = [item for item in items if item.kind == kind]
            for batch in batched(kind_items, ITEM_BATCH_SIZE, strict=False):
                writer.write_batch(batch)
        manifest = msgspec.json.encode(Manifest(MANIFEST_VERSION, writer.written_items))
        zip_file.writestr(MANIFEST_NAME, msgspec.json.format(manifest, indent=1))
    size = path.stat().st_size
    if size > MAX_ARCHIVE_BYTES or len(items) >= MAX_ENTRY_COUNT:
        writer.notes.append(f"This export is too large to import at once. {LIMITS_MESSAGE}")
    with path.open("rb") as file:
        blob = default_storage.save(generate_blob_name(None, ""), DjangoFile(file))
    try:
        with lease.open_transaction():
            lease.update_job(
                status=ArchiveJobStatus.COMPLETED,
                done_count=len(items),
                blob=blob,
                size=size,
                counts=writer.counts,
                notes=writer.notes,
                item_ids=[item.source_id for item in items],
            )
    except Exception:
        default_storage.delete(blob)
        raise


def _list_items(actor: Member, project_id: UUID | None, kind: ItemKind) -> list[ArchiveItem]:
    rows = filter_untrashed(ITEM_MODELS[kind], actor).order_by("created_at", "id")
    project_field = "id" if kind == ItemKind.PROJECT else "project_id"
    if project_id:
        rows = rows.filter(**{project_field: project_id})
    name_field, parent_field = ENTITY_KINDS[kind].name_field, PARENT_FIELDS.get(kind, "id")
    return [
        ArchiveItem(
            kind,
            row["id"],
            row[name_field],
            path="",
            project_id=row.get("project_id"),
            parent_id=row[parent_field] if kind in PARENT_FIELDS else None,
        )
        for row in rows.values(*{"id", name_field, project_field, parent_field})
    ]


def _assign_paths(items: list[ArchiveItem]) -> None:
    """A subpage is in the directory that has its parent's name."""
    allocator, items_by_id = PathAllocator(), {item.source_id: item for item in items}

    def get_directory(owner_id: UUID | None) -> str:
        owner = items_by_id.get(owner_id) if owner_id else None
        return assign_path(owner).removesuffix(".md") if owner else ""

    def assign_path(item: ArchiveItem) -> str:
        if not item.path:
            directory = get_directory(item.parent_id) if item.kind == ItemKind.PAGE else ""
            directory = directory or posixpath.join(
                get_directory(item.project_id), f"{item.kind.capitalize()}s"
            )
            stem, suffix = item.name, ".csv" if item.kind == ItemKind.TABLE else ".md"
            if item.kind == ItemKind.FILE:
                stem, suffix = split_file_name(item.name)
            item.path = allocator.allocate_path(directory, stem, suffix)
        return item.path

    for item in items:
        assign_path(item)


class _EntryWriter:
    def __init__(self, lease: JobLease, zip_file: ZipFile, items: list[ArchiveItem]) -> None:
        self._lease, self._zip_file = lease, zip_file
        self._paths_by_id = {item.source_id: item.path for item in items}
        self._unpacked_bytes = 0
        self.written_items: list[ArchiveItem] = []
        self.notes: list[str] = []
        self.counts = dict.fromkeys(ITEM_COUNT_NAMES, 0)

    def write_batch(self, items: tuple[ArchiveItem, ...]) -> None:
        """Omits an item that was trashed or hidden since it was listed."""
        kind, item_ids = items[0].kind, [item.source_id for item in items]
        with self._lease.open_transaction() as (_, actor):
            rows = filter_untrashed(ITEM_MODELS[kind], actor).in_bulk(item_ids)
            comments = _load_comments(actor, item_ids) if kind == ItemKind.TASK else {}
            self._lease.update_job(done_count=len(self.written_items))
        for item in items:
            if row := rows.get(item.source_id):
                item.fields = _get_fields(kind, row, comments.get(row.id, []))
                self._write_item(item, row)

    def _write_item(self, item: ArchiveItem, row: Any) -> None:
        if item.kind == ItemKind.TABLE:
            from workspaces.formats.sheets.writers import write_csv

            with self._zip_file.open(item.path, "w", force_zip64=True) as entry:
                write_csv(entry, row.columns, self._iterate_cells(row.records))
        elif item.kind == ItemKind.FILE:
            try:
                blob = open_blob(row)
            except FileNotFoundError:
                self.notes.append(format_note(item.path, "Left out. Its bytes are missing."))
                return
            with blob, self._zip_file.open(item.path, "w") as entry:
                shutil.copyfileobj(blob, entry)
        else:
            text = getattr(row, TEXT_FIELDS[item.kind])
            markdown = format_markdown(item.name, text, item.path, self._paths_by_id)
            self._zip_file.writestr(item.path, markdown)
        self.written_items.append(item)
        self.counts[f"{item.kind}s"] += 1
        self._check_size(item.path)

    def _check_size(self, path: str) -> None:
        self._unpacked_bytes += (size := self._zip_file.getinfo(path).file_size)
        if size > MAX_BYTES:
            limit = f"{MAX_BYTES // 2**20} MB"
            self.notes.append(
                format_note(path, f"It has over {limit}, so an import would skip it.")
            )
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise ValidationError(
                f"An export can have at most {MAX_UNPACKED_BYTES // 2**30} GB before compression. "
                "Export one project at a time."
            )

    def _iterate_cells(self, records: QuerySet[Record]) -> Iterator[dict[str, Any]]:
        last_number = 0
        while True:
            with self._lease.open_transaction():
                batch = records.filter(trashed_at=None, number__gt=last_number).order_by("number")
                rows = list(batch.values_list("number", "cells")[:RECORD_BATCH_SIZE])
            self.counts["records"] += len(rows)
            yield from (cells for _, cells in rows)
            if len(rows) < RECORD_BATCH_SIZE:
                return
            last_number = rows[-1][0]


def _get_fields(kind: ItemKind, row: Any, comments: list[str]) -> dict[str, Any]:
    match kind:
        case ItemKind.PROJECT:
            return {"visibility": row.visibility}
        case ItemKind.TABLE:
            columns = [TableColumn(c.name, c.type, c.options) for c in row.columns]
            return {"columns": columns}
        case ItemKind.TASK:
            names = ("status", "priority", "tier", "due_date")
            return {name: getattr(row, name) for name in names} | {"comments": comments}
    return {}


def _load_comments(actor: Member, task_ids: list[UUID]) -> dict[UUID, list[str]]:
    """Each text starts with its author and date, since an import cannot write as someone else."""
    display_names, texts = DisplayNameLookup(actor), defaultdict(list)
    for comment in (
        filter_untrashed(Comment, actor).filter(task__in=task_ids).order_by("created_at")
    ):
        author = display_names.get_author_name(comment.author_id, comment.via_bot_id)
        texts[comment.task_id].append(f"{author}, {comment.created_at:%Y-%m-%d}:\n\n{comment.body}")
    return texts
