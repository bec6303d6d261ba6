"""Imports an archive in batches. Each batch commits with its undo data and the job's progress."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from uuid import UUID

from django.core.files.storage import default_storage
from django.db.models.expressions import RawSQL

from workspaces.actions.archives.item_writer import ItemWriter
from workspaces.actions.archives.job_lease import JobLease
from workspaces.actions.archives.matching import ItemMatcher
from workspaces.actions.writes import check_project
from workspaces.formats.archives.isolated import DocumentResult, read_archive, read_documents
from workspaces.formats.archives.types import ImportPlan, ItemKind, PlannedItem
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import ArchiveJob, ArchiveJobStatus
from workspaces.models.archives import ITEM_COUNT_NAMES, OUTCOME_COUNT_NAMES

MAX_NOTE_COUNT = 1000
MAX_BATCH_BYTES = 2 * 2**20
PAGE_BATCH_SIZE, ITEM_BATCH_SIZE = 200, 25


def import_archive(lease: JobLease, job: ArchiveJob, directory: Path) -> None:
    """The plan is deterministic, so a later attempt continues after `job.done_count` items."""
    archive_path, spool_path = directory / "archive", directory / "spool"
    with default_storage.open(str(job.blob.name)) as blob, archive_path.open("wb") as file:
        shutil.copyfileobj(blob, file)
    plan = read_archive(archive_path, spool_path)
    archive_path.unlink()
    with ExitStack() as exit_stack:
        with lease.open_transaction() as (job, actor):
            if not job.total_count:
                _store_plan_summary(lease, plan)
            matcher = ItemMatcher(actor, job, plan)
            writer = ItemWriter(job, plan, matcher, exit_stack.enter_context(spool_path.open("rb")))
        if not plan.items:
            raise FileParseError("The archive has nothing to import.")
        for kind, group in groupby(plan.items[job.done_count :], lambda item: item.item.kind):
            if kind == ItemKind.FILE:
                _import_files(lease, writer, list(group), spool_path)
            else:
                _import_items(lease, writer, list(group), {})
    with lease.open_transaction():
        lease.update_job(status=ArchiveJobStatus.COMPLETED, blob="")


def _store_plan_summary(lease: JobLease, plan: ImportPlan) -> None:
    counts = dict.fromkeys(ITEM_COUNT_NAMES + OUTCOME_COUNT_NAMES, 0)
    counts["skipped"] = plan.skipped_count
    # The entries that were left out matter most, so they are the last to be cut.
    notes = sorted(plan.notes, key=lambda note: ": Left out. " not in note)
    max_count = MAX_NOTE_COUNT // 2
    if len(notes) > max_count:
        notes[max_count:] = [f"Further notes on the archive: {len(notes) - max_count:,}."]
    lease.update_job(total_count=len(plan.items), counts=counts, notes=notes)


def _import_files(
    lease: JobLease, writer: ItemWriter, files: list[PlannedItem], spool_path: Path
) -> None:
    """Parse each new or changed file outside any transaction, and keep the plan's order."""
    indexes = [index for index, file in enumerate(files) if writer.has_source_changed(file)]
    requests = [(files[index].item.name, files[index].content) for index in indexes]
    start, remaining_indexes = 0, iter(indexes)
    for results in read_documents(spool_path, requests):
        results_by_index = {next(remaining_indexes): result for result in results}
        documents = {files[i].item.source_id: result for i, result in results_by_index.items()}
        end = max(results_by_index) + 1
        _import_items(lease, writer, files[start:end], documents)
        start = end
    _import_items(lease, writer, files[start:], {})


def _import_items(
    lease: JobLease,
    writer: ItemWriter,
    planned_items: list[PlannedItem],
    documents: dict[UUID, DocumentResult],
) -> None:
    for batch in _split_batches(planned_items):
        with lease.open_transaction() as (job, actor):
            actor.require_writer()
            check_project(job.workspace_id, job.project_id)
            result = writer.write_batch(actor, batch, documents)
            counts = Counter(job.counts)
            counts.update(result.counts)
            notes = job.notes + result.notes
            if len(notes) > MAX_NOTE_COUNT:
                notes[MAX_NOTE_COUNT:] = ["Further notes are not listed."]
            lease.update_job(
                done_count=job.done_count + len(batch),
                counts=dict(counts),
                notes=notes,
                item_ids=RawSQL("item_ids || %s::uuid[]", [result.written_ids]),
            )


def _split_batches(planned_items: list[PlannedItem]) -> Iterator[list[PlannedItem]]:
    batch: list[PlannedItem] = []
    batch_bytes = 0
    for planned_item in planned_items:
        batch.append(planned_item)
        batch_bytes += planned_item.content.size
        max_size = PAGE_BATCH_SIZE if planned_item.item.kind == ItemKind.PAGE else ITEM_BATCH_SIZE
        if len(batch) >= max_size or batch_bytes >= MAX_BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch
