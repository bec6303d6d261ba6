import time
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar
from uuid import UUID

from engine.worker.delta_publisher import DeltaPublisher
from workspaces.realtime.event_loop import submit_coroutine

T = TypeVar("T")


class Interruption(Exception):
    """Base class of the exceptions that abort a run."""


class StopRequested(Interruption):
    """The run's owner pressed Stop."""


class LeaseLost(Interruption):
    """This worker no longer holds the lease, and must not write to the execution."""


class WorkerShutdown(Interruption):
    """This worker is shutting down."""


class DeadlineExceeded(Interruption):
    """The lease's `deadline` has passed."""


class Lease:
    """A worker thread's claim on one execution, through which other threads interrupt it."""

    def __init__(self, execution_id: UUID, deadline: float | None = None) -> None:
        self.execution_id, self.deadline = execution_id, deadline
        self.fence: int | None = None  # Known once the claim has committed.
        self.publisher: DeltaPublisher | None = None
        self._interruption: type[Interruption] | None = None
        self._pending_future: Future[Any] | None = None
        self._children: list[Lease] = []

    def create_child_lease(self, timeout_seconds: float) -> Lease:
        """Return a lease for another thread of this execution. Interruptions propagate to it."""
        child = Lease(self.execution_id, time.monotonic() + timeout_seconds)
        child.fence = self.fence
        self._children.append(child)
        if self._interruption:
            child.interrupt_run(self._interruption)
        return child

    def interrupt_run(self, interruption: type[Interruption]) -> None:
        self._interruption = self._interruption or interruption
        if self._pending_future:
            self._pending_future.cancel()
        for child in self._children:
            child.interrupt_run(interruption)

    def raise_if_interrupted(self) -> None:
        if self._interruption:
            raise self._interruption
        if self.deadline and time.monotonic() >= self.deadline:
            raise DeadlineExceeded

    def run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on the background loop. An interruption or the deadline cancels it."""
        self._pending_future = future = submit_coroutine(coroutine)
        if self._interruption:
            future.cancel()
        try:
            return future.result(self.deadline and max(0, self.deadline - time.monotonic()))
        except CancelledError, TimeoutError:
            future.cancel()
            self.raise_if_interrupted()
            raise
