"""A worker's claim on an import or export, through which the job commits its progress."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError
from django.db.models import QuerySet
from django.db.models.functions import Now

from workspaces.access import filter_membership
from workspaces.db.transactions import open_user_transaction
from workspaces.models import ArchiveJob, ArchiveJobStatus, Member
from workspaces.realtime.event_loop import broadcast_on_commit, get_user_group

LEASE_DURATION = timedelta(seconds=settings.ONNIE_LEASE_SECONDS)


class JobInterruptedError(Exception):
    """The worker is shutting down, or the job was deleted, hidden or claimed by another worker."""


class JobLease:
    def __init__(
        self, job_id: UUID, user_id: UUID, attempt: int, wait_for_priority_work: Callable[[], None]
    ) -> None:
        self.user_id, self._wait_for_priority_work = user_id, wait_for_priority_work
        self._job_id, self._attempt = job_id, attempt

    @contextmanager
    def open_transaction(self) -> Iterator[tuple[ArchiveJob, Member]]:
        """Yield the locked job and its owner with their current role. Call once for each batch."""
        self._wait_for_priority_work()
        with open_user_transaction(self.user_id):
            job = self._filter_job().select_for_update(no_key=True).first()
            if job is None:
                raise JobInterruptedError
            [actor] = filter_membership(self.user_id, job.workspace_id)
            yield job, actor
            self._renew_lease()

    def update_job(self, **fields: Any) -> None:
        """Call in `open_transaction`. The owner's open page is notified."""
        self._filter_job().update(**fields)
        broadcast_on_commit(get_user_group(self.user_id), {"type": "changed", "kind": "archive"})

    @contextmanager
    def keep_alive(self) -> Iterator[None]:
        """Renew the lease from a thread, since the block waits for subprocesses and storage."""
        stop_event = threading.Event()

        def renew_until_stopped() -> None:
            while not stop_event.wait(LEASE_DURATION.total_seconds() / 4):
                with suppress(DatabaseError), open_user_transaction(self.user_id, lock_timeout=50):
                    self._renew_lease()

        threading.Thread(target=renew_until_stopped, name="archive lease", daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _renew_lease(self) -> None:
        self._filter_job().update(lease_expires_at=Now() + LEASE_DURATION)

    def _filter_job(self) -> QuerySet[ArchiveJob]:
        return ArchiveJob.objects.filter(
            pk=self._job_id, attempt=self._attempt, status=ArchiveJobStatus.RUNNING
        )
