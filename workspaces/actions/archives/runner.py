"""Claims and runs imports and exports in a worker."""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import OperationalError

from workspaces.actions.archives.exporter import export_archive
from workspaces.actions.archives.importer import import_archive
from workspaces.actions.archives.job_lease import LEASE_DURATION, JobInterruptedError, JobLease
from workspaces.core.errors import format_error
from workspaces.db.transactions import CONNECTION_ERRORS, execute_query, open_user_transaction
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import ArchiveJobKind, ArchiveJobStatus

logger = logging.getLogger(__name__)

MAX_JOBS_PER_WORKER = 2
_job_slots = threading.Semaphore(MAX_JOBS_PER_WORKER)


def sweep_jobs() -> list[tuple[UUID, UUID]]:
    """Delete expired exports and fail jobs that keep losing their worker.

    Return the id and user id of each job that waits for a worker.
    """
    return execute_query("SELECT * FROM onnie.sweep_archive_jobs()")


def run_job(job_id: UUID, user_id: UUID, wait_for_priority_work: Callable[[], None]) -> bool:
    """Return whether the job was claimed. Otherwise it stays for `sweep_jobs`."""
    if not _job_slots.acquire(blocking=False):
        return False
    try:
        with open_user_transaction(user_id):
            claim_sql = "SELECT * FROM onnie.claim_archive_job(%s, %s)"
            claims = execute_query(claim_sql, job_id, LEASE_DURATION)
        for (attempt,) in claims:
            lease = JobLease(job_id, user_id, attempt, wait_for_priority_work)
            # After either exception the lease expires, and another attempt continues the job.
            with suppress(JobInterruptedError, OperationalError), lease.keep_alive():
                _execute_job(lease, directory_prefix=f"onnie-archive-{job_id}-")
        return bool(claims)
    finally:
        _job_slots.release()


def _execute_job(lease: JobLease, directory_prefix: str) -> None:
    for stale_directory in Path(gettempdir()).glob(f"{directory_prefix}*"):  # After a crash.
        shutil.rmtree(stale_directory, ignore_errors=True)
    with lease.open_transaction() as (job, _):
        execute = import_archive if job.kind == ArchiveJobKind.IMPORT else export_archive
    try:
        with TemporaryDirectory(prefix=directory_prefix, ignore_cleanup_errors=True) as directory:
            execute(lease, job, Path(directory))
            return
    except (JobInterruptedError, *CONNECTION_ERRORS):
        raise
    except ValidationError as error:
        cause = format_error(error)
    except (FileParseError, PermissionDenied) as error:
        cause = str(error)
    except Exception:
        logger.exception("Archive job %s failed.", job.id)
        cause = "An unexpected error occurred. The server's log has the details."
    with lease.open_transaction() as (job, _):
        notes = [cause, *job.notes]
        lease.update_job(status=ArchiveJobStatus.FAILED, error=cause, notes=notes, blob="")
