"""Keeps a slow request from holding its thread and its pooled connection.

- A long computation or query: the request is rolled back and rerun in a subprocess.
- A locked row: the request is rolled back and rerun after a delay.
- A wait for the network: `release_connection` moves it outside the request's transaction.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from django.db import connection
from psycopg.errors import QueryCanceled

from workspaces.db.transactions import (
    LOCK_TIMEOUT_MS,
    execute_query,
    is_lock_timeout,
    open_user_transaction,
)

STATEMENT_TIMEOUT_MS = 500
TRANSACTION_BUDGET_SECONDS = 1
CPU_BUDGET_SECONDS = 0.2
MAX_WAITING_THREADS = 96
# Each queue has its own processes, so that a large page does not wait behind imports.
Queue = Literal["files", "default"]


# Not `Exception`s, so that no handler in Django or DRF turns them into a response.
class RetryRequestError(BaseException):
    pass


class OffloadRequestError(BaseException):
    def __init__(self, queue: Queue, user_id: UUID) -> None:
        self.queue, self.user_id = queue, user_id


@dataclass
class _RequestState:
    can_rerun: bool
    user_id: UUID | None = None
    transaction: ExitStack = field(default_factory=ExitStack)
    has_budget: bool = True
    start_time: float = 0
    start_cpu_time: float = 0


_state: ContextVar[_RequestState | None] = ContextVar("request_state", default=None)
_waiting_threads = threading.Semaphore(MAX_WAITING_THREADS)


@contextmanager
def allow_rerun(can_rerun: bool) -> Iterator[None]:
    """Django's handler may then raise `RetryRequestError` or `OffloadRequestError`."""
    token = _state.set(_RequestState(can_rerun))
    try:
        yield
    finally:
        _state.reset(token)


@contextmanager
def open_request_transaction(user_id: UUID) -> Iterator[None]:
    state = _state.get() or _RequestState(can_rerun=False)
    state.user_id = user_id
    state.start_time, state.start_cpu_time = time.monotonic(), time.thread_time()
    timeout_settings_ms = {
        "lock_timeout": LOCK_TIMEOUT_MS,
        "statement_timeout": STATEMENT_TIMEOUT_MS,
    }
    try:
        with state.transaction, connection.execute_wrapper(_check_budget):
            state.transaction.enter_context(
                open_user_transaction(user_id, **timeout_settings_ms if state.can_rerun else {})
            )
            yield
            state.user_id = None  # An `on_commit` callback must not rerun the request.
    except Exception as error:  # A deferred constraint can time out at the commit.
        state.user_id = user_id
        rerun_on_timeout(error)
        raise
    finally:
        state.user_id = None


def rerun_on_timeout(error: Exception) -> None:
    """Rerun the request if `error` is a timeout that `open_request_transaction` has set."""
    if (state := _state.get()) and state.can_rerun and state.user_id:
        if is_lock_timeout(error):
            raise RetryRequestError
        if isinstance(error.__cause__, QueryCanceled):
            offload_request()


def offload_request(queue: Queue = "default") -> None:
    """Rerun the request in a subprocess. A no-op in that subprocess, and outside a request."""
    if (state := _state.get()) and state.can_rerun and state.user_id:
        state.has_budget = False  # The rollback runs statements too.
        raise OffloadRequestError(queue, state.user_id)


def offload_if_over_budget(estimated_seconds: float) -> None:
    """Offload the request if it is past a budget, or would be after `estimated_seconds` of CPU."""
    if (state := _state.get()) and state.has_budget:
        cpu_seconds = time.thread_time() - state.start_cpu_time + estimated_seconds
        elapsed_seconds = time.monotonic() - state.start_time
        if cpu_seconds > CPU_BUDGET_SECONDS or elapsed_seconds > TRANSACTION_BUDGET_SECONDS:
            offload_request()


def _check_budget(execute: Callable[..., Any], *arguments: Any) -> Any:
    offload_if_over_budget(0)
    return execute(*arguments)


@contextmanager
def release_connection() -> Iterator[None]:
    """Run the block with the request's connection back in the pool.

    Does nothing inside an action's `atomic` block or after a write, which must stay uncommitted.
    """
    if state := _state.get():
        # A subprocess would repeat the wait, and have to load the embedder.
        state.has_budget = False
    if state is None or (connection.in_atomic_block and not _is_transaction_unused(state)):
        yield
        return
    if not _waiting_threads.acquire(blocking=not state.can_rerun):
        raise RetryRequestError
    user_id = state.user_id if connection.in_atomic_block else None
    try:
        state.transaction.close()
        connection.close()
        yield
    finally:
        _waiting_threads.release()
        if user_id:
            timeout_settings_ms = {"lock_timeout": LOCK_TIMEOUT_MS} if state.can_rerun else {}
            state.transaction.enter_context(open_user_transaction(user_id, **timeout_settings_ms))


def _is_transaction_unused(state: _RequestState) -> bool:
    """Whether only the request's own transaction is open, with no write and no row lock."""
    if state.user_id is None or connection.savepoint_ids:
        return False
    return execute_query("SELECT pg_current_xact_id_if_assigned() IS NULL") == [(True,)]
