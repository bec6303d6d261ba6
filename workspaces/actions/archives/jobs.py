"""Starting, undoing and deleting imports and exports."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from tempfile import NamedTemporaryFile
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from workspaces import signals
from workspaces.access import filter_archive_jobs, filter_untrashed, get_for_update
from workspaces.actions.archives.matching import ITEM_MODELS
from workspaces.actions.undo import filter_by_ids, has_hidden_item, revert_writes
from workspaces.actions.writes import Write, check_project, decode_writes
from workspaces.core.errors import (
    ConflictError,
    RateLimitError,
    RedactableConflictError,
    SizeLimitError,
)
from workspaces.db.slow_requests import release_connection
from workspaces.formats.archives.isolated import check_archive
from workspaces.formats.archives.types import LIMITS_MESSAGE, MAX_ARCHIVE_BYTES
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import (
    ArchiveJob,
    ArchiveJobKind,
    ArchiveJobStatus,
    File,
    ImportedItem,
    Member,
    Project,
    Table,
)
from workspaces.models.files import generate_blob_name
from workspaces.storage import sanitize_file_name

MAX_RUNNING_JOBS = 5  # For each user and workspace, of each kind.
MAX_STORED_EXPORTS = 5
EXPORT_LIFETIME = timedelta(hours=24)


def start_import(
    *, actor: Member, file: UploadedFile[bytes], project_id: UUID | None = None
) -> ArchiveJob:
    """Store the ZIP archive `file` for a worker to import."""
    actor.require_writer()
    _check_new_job(actor, ArchiveJobKind.IMPORT, project_id)
    if (size := file.size or 0) > MAX_ARCHIVE_BYTES:
        raise SizeLimitError(LIMITS_MESSAGE)
    with release_connection():
        try:
            with _get_local_path(file) as path:
                check_archive(path)
        except FileParseError as error:
            raise ValidationError(str(error)) from error
        blob = default_storage.save(generate_blob_name(None, ""), file)
    try:
        file_name = sanitize_file_name(file.name or "")
        fields = {"file_name": file_name, "blob": blob, "size": size}
        return _create_job(actor, ArchiveJobKind.IMPORT, project_id, fields)
    except BaseException:  # Also before the request is run again.
        default_storage.delete(blob)
        raise


@transaction.atomic
def start_export(*, actor: Member, project_id: UUID | None = None) -> ArchiveJob:
    """Export `project_id`, or all that `actor` can read. Every role may."""
    _check_new_job(actor, ArchiveJobKind.EXPORT, project_id)
    exports = filter_archive_jobs(actor, ArchiveJobKind.EXPORT)
    old_exports = exports.exclude(status=ArchiveJobStatus.RUNNING)[MAX_STORED_EXPORTS - 1 :]
    ArchiveJob.objects.filter(pk__in=old_exports.values("pk")).delete()
    scope = filter_untrashed(Project, actor).get(pk=project_id) if project_id else actor.workspace
    fields = {
        "file_name": sanitize_file_name(f"{scope.name} {timezone.localdate()}.zip"),
        "expires_at": timezone.now() + EXPORT_LIFETIME,
    }
    return _create_job(actor, ArchiveJobKind.EXPORT, project_id, fields)


@transaction.atomic
def delete_export(*, actor: Member, job_id: UUID) -> None:
    get_object_or_404(filter_archive_jobs(actor, ArchiveJobKind.EXPORT), pk=job_id).delete()


@transaction.atomic
def undo_archive_import(*, actor: Member, job_id: UUID) -> None:
    """Revert all that the import wrote, or nothing if that would lose a later change.

    A running import stops, because its row is gone.
    """
    actor.require_writer()
    job = get_for_update(filter_archive_jobs(actor, ArchiveJobKind.IMPORT), job_id)
    if has_lost_access(job):
        raise ConflictError("You no longer have access to some of what this import changed.")
    imported_items = ImportedItem.objects.filter(job=job).order_by("id")
    stored_writes = imported_items.values_list("writes", flat=True)
    writes = [write for data in stored_writes for write in decode_writes(bytes(data))]
    _require_replaced_files(writes)
    tables = Table.objects.filter(pk__in=imported_items.values("table")).order_by("pk")
    list(tables.select_for_update(no_key=True).values_list("pk"))  # Excludes writes to records.
    imported_items.delete()
    job.delete()
    try:
        revert_writes(actor=actor, writes=writes)
    except RedactableConflictError as error:  # This Undo has no `remove_text`.
        raise ConflictError(error.message) from error


def has_lost_access(job: ArchiveJob) -> bool:
    """Return whether one of the job's items still exists, but is hidden from the caller."""
    item_ids = set(job.item_ids)
    for model in ITEM_MODELS.values():
        item_ids -= set(filter_by_ids(model, item_ids).values_list("pk", flat=True))
    return has_hidden_item(item_ids)


def _require_replaced_files(writes: list[Write]) -> None:
    """A replaced file's blob belongs to its copy in the trash, and is deleted with that."""
    file_ids = {
        write["id"]
        for write in writes
        if write["model"] == File._meta.label and "blob" in (write["before"] or {})
    }
    if filter_by_ids(File, file_ids).count() < len(file_ids):
        raise ConflictError("A file that this import replaced has been deleted for good since.")


def _check_new_job(actor: Member, kind: ArchiveJobKind, project_id: UUID | None) -> None:
    check_project(actor.workspace_id, project_id, lock=False)
    running_jobs = filter_archive_jobs(actor, kind).filter(status=ArchiveJobStatus.RUNNING)
    if running_jobs.count() >= MAX_RUNNING_JOBS:
        raise RateLimitError(f"You have {MAX_RUNNING_JOBS} running {kind}s. Wait for one to end.")


@transaction.atomic
def _create_job(
    actor: Member, kind: ArchiveJobKind, project_id: UUID | None, fields: dict[str, Any]
) -> ArchiveJob:
    job = ArchiveJob.objects.create(
        workspace_id=actor.workspace_id,
        user_id=actor.user_id,
        project_id=project_id,
        kind=kind,
        **fields,
    )
    transaction.on_commit(lambda: signals.archive_job_created.send(ArchiveJob, job=job))
    return job


@contextmanager
def _get_local_path(file: UploadedFile[bytes]) -> Iterator[str]:
    if isinstance(file, TemporaryUploadedFile):
        yield file.temporary_file_path()
        return
    with NamedTemporaryFile() as local_file:
        shutil.copyfileobj(file, local_file)
        local_file.flush()
        yield local_file.name
