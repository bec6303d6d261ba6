"""Renews a worker's leases, forwards signals to its runs, and sweeps for abandoned executions."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

import psycopg
from django.conf import settings
from django.db import connection

from engine import metrics
from engine.executions.signals import WORKERS_GROUP
from engine.worker.lease import Lease, LeaseLost, StopRequested, WorkerShutdown
from workspaces.realtime.event_loop import run_in_thread, submit_coroutine, subscribe_to_group

logger = logging.getLogger(__name__)

# Long, so that a busy worker keeps its runs. A dead one is detected at once by its advisory lock.
LEASE_DURATION = timedelta(seconds=settings.ONNIE_LEASE_SECONDS)
POLL_INTERVAL_SECONDS = 2


class LeaseManager:
    def __init__(self) -> None:
        self.worker_id = secrets.randbits(31)
        self.is_shutting_down = False
        self.reservation_ids: set[UUID] = set()  # Ledger rows whose call is in flight.
        self._leases: set[Lease] = set()
        self._lost_leases: list[Lease] = []
        self._ready_event = threading.Event()

    def start(self, submit_execution: Callable[[UUID, UUID], None]) -> None:
        """`submit_execution` receives the execution id and user id of each swept execution."""
        self.worker_id = secrets.randbits(31)  # A forked process would inherit its parent's id.
        self._submit_execution = submit_execution
        self._listener = submit_coroutine(self._listen_for_signals())
        threading.Thread(target=self._poll_forever, name="leases", daemon=True).start()
        self._ready_event.wait()

    @contextmanager
    def track_lease(self, execution_id: UUID) -> Iterator[Lease]:
        """Enter before the claim, so that no signal is missed between the two."""
        self._leases.add(lease := Lease(execution_id))
        try:
            yield lease
        finally:
            self._leases.discard(lease)

    def interrupt_executions(self) -> None:
        self.is_shutting_down = True
        for lease in self._leases.copy():
            lease.interrupt_run(WorkerShutdown)

    def _poll_forever(self) -> None:
        while True:
            try:
                # Not from the pool: the lock lasts exactly as long as this connection.
                parameters = connection.get_connection_params()
                with psycopg.connect(**parameters, autocommit=True) as session:
                    session.execute(
                        "SELECT pg_advisory_lock_shared(onnie.worker_lock_class(), %s)",
                        [self.worker_id],
                    )
                    self._renew_leases(session)
                    # After an outage, other workers get one poll interval to reconnect.
                    if not self._ready_event.is_set():
                        self._ready_event.set()
                        self._sweep_executions(session)
                    while True:
                        self._poll_once(session)
            except psycopg.OperationalError:
                logger.warning("Cannot renew leases: the database does not respond.")
            except Exception:
                logger.exception("Cannot renew leases or sweep executions")
            time.sleep(1)

    def _poll_once(self, session: psycopg.Connection[Any]) -> None:
        # Unlike a sleep, this raises at once if the connection, and with it the lock, is lost.
        next(session.notifies(timeout=POLL_INTERVAL_SECONDS), None)
        # Before the sweep, or a worker that was frozen would restart the runs that it still holds.
        self._renew_leases(session)
        self._sweep_executions(session)
        # In another thread, because Valkey may hang.
        submit_coroutine(run_in_thread(metrics.flush_increments))

    def _sweep_executions(self, session: psycopg.Connection[Any]) -> None:
        """Submit executions whose worker died, whose lease expired, or whose task was lost."""
        leases = self._leases.copy()
        claiming_ids = {lease.execution_id for lease in leases if lease.fence is None}
        rows = session.execute("SELECT * FROM onnie.sweep()").fetchall()
        free_thread_count = max(0, settings.ONNIE_WORKER_THREADS - len(leases))
        for execution_id, user_id in rows[:free_thread_count]:
            if execution_id not in claiming_ids and not self.is_shutting_down:
                self._submit_execution(execution_id, user_id)

    def _renew_leases(self, session: psycopg.Connection[Any]) -> None:
        # One poll later, so that a worker that was frozen still bills replies received meanwhile.
        while self._lost_leases:
            self._lost_leases.pop().interrupt_run(LeaseLost)
        if reservation_ids := list(self.reservation_ids):
            session.execute(
                "SELECT onnie.renew_reservations(%s, %s)", [reservation_ids, LEASE_DURATION]
            )
        held_leases = [lease for lease in self._leases.copy() if lease.fence is not None]
        ids, fences = (
            [lease.execution_id for lease in held_leases],
            [lease.fence for lease in held_leases],
        )
        rows = session.execute(
            "SELECT * FROM onnie.renew_leases(%s, %s, %s)", [ids, fences, LEASE_DURATION]
        )
        stop_requested = {
            (execution_id, fence): is_stop_requested
            for execution_id, fence, is_stop_requested in rows
        }
        for lease in held_leases:
            match stop_requested.get((lease.execution_id, lease.fence)):
                case None:
                    self._lost_leases.append(lease)
                case True:
                    lease.interrupt_run(StopRequested)

    async def _listen_for_signals(self) -> None:
        async with subscribe_to_group(WORKERS_GROUP) as receive_signal:
            while signal := await receive_signal():
                execution_id = UUID(signal["execution_id"])
                for lease in self._leases.copy():
                    if lease.execution_id != execution_id:
                        continue
                    if signal["type"] == "stop":
                        lease.interrupt_run(StopRequested)
                    elif lease.publisher:
                        lease.publisher.resend_text()


lease_manager = LeaseManager()
