"""Raw queries, and transactions that set the identity which row-level security checks."""

import asyncio
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured
from django.db import (
    DEFAULT_DB_ALIAS,
    InterfaceError,
    InternalError,
    OperationalError,
    connection,
    connections,
    transaction,
)
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import Cursor
from psycopg.errors import LockNotAvailable
from psycopg.pq import Format

# A transaction that would wait longer for a lock is rolled back, and retried without a connection.
LOCK_TIMEOUT_MS = 25
MAX_RETRY_DELAY_SECONDS = 1.5
# Postgres ends the idle transaction of a frozen worker with an `InternalError`.
CONNECTION_ERRORS = (InterfaceError, InternalError, OperationalError)
_local_settings: ContextVar[dict[str, str]] = ContextVar("local_settings")


def execute_query(sql: str, /, *parameters: Any, **named_parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, named_parameters or parameters)
        return list(cursor.fetchall()) if cursor.description is not None else []


def execute_prepared(
    sql: str, /, *parameters: Any, result_format: Format = Format.TEXT, **named_parameters: Any
) -> list[tuple[Any, ...]]:
    """Execute a frequent statement. Each connection plans it, with its RLS policies, only once."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()
    # Django's own cursors bind parameters in the client, and so cannot prepare.
    cursor = Cursor(database.connection)
    cursor.format = result_format
    wrap_cursor = database.make_debug_cursor if database.queries_logged else database.make_cursor
    wrap_cursor(cursor).execute(sql, named_parameters or parameters)
    return cursor.fetchall() if cursor.rownumber is not None else []


def execute_scan(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """Execute a query over many rows that have no planner statistics yet, as after an import.

    The planner would underestimate the row count, and sort where an index or a hash is faster.
    """
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off; SET LOCAL work_mem = '32MB'")
        rows = execute_query(sql, *parameters)
        cursor.execute("SET LOCAL enable_sort TO DEFAULT")
    return rows


@contextmanager
def prefer_index_scans() -> Iterator[None]:
    """For prepared statements, whose plan must still be fast after a small table has grown."""
    execute_prepared("SET LOCAL enable_seqscan = off")
    yield
    execute_prepared("SET LOCAL enable_seqscan TO DEFAULT")


def open_user_transaction(user_id: UUID | str, **timeouts_ms: int) -> AbstractContextManager[None]:
    """Open a transaction with the row visibility of `user_id`. `timeouts_ms` are settings."""
    return _open_transaction("onnie.user_id", str(user_id), **timeouts_ms)


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error, OperationalError) and isinstance(error.__cause__, LockNotAvailable)


def generate_retry_delays() -> Iterator[float]:
    """Yield seconds of exponential backoff with jitter, without end."""
    delay_seconds = 0.1
    while True:
        yield delay_seconds * random.uniform(0.5, 1)
        delay_seconds = min(delay_seconds * 2, MAX_RETRY_DELAY_SECONDS)


async def run_in_thread_as_user[T](user_id: UUID, function: Callable[[], T]) -> T:
    """For consumers: Channels' `database_sync_to_async` would serialise them on one thread."""

    def run_transaction() -> T:
        with open_user_transaction(user_id, lock_timeout=LOCK_TIMEOUT_MS):
            return function()

    return await retry_in_thread(run_transaction)


async def retry_in_thread[T](run_transaction: Callable[[], T]) -> T:
    """Call `run_transaction` in a thread until it ends without a lock timeout."""
    retry_delays = generate_retry_delays()
    while True:
        try:
            return await asyncio.to_thread(run_transaction)
        except OperationalError as error:
            if not is_lock_timeout(error):
                raise
        await asyncio.sleep(next(retry_delays))


def open_operator_transaction() -> AbstractContextManager[None]:
    """Open a transaction that may change the instance's models, and sees no user's rows."""
    return _open_transaction("onnie.operator", "on")


@contextmanager
def _open_transaction(setting: str, value: str, **timeouts_ms: int) -> Iterator[None]:
    is_nested = connection.in_atomic_block
    # Otherwise each connection plans a prepared statement six times before it keeps a plan.
    extra_settings: dict[str, str | int] = {"plan_cache_mode": "force_generic_plan", **timeouts_ms}
    try:
        with (
            transaction.atomic(),
            apply_local_setting(setting, value, extra_settings, should_restore=is_nested),
        ):
            yield
    finally:
        if not is_nested:
            connection.close()  # Return it to the pool: the thread may block on a model call next.


@contextmanager
def apply_local_setting(
    setting: str,
    value: str,
    extra_settings: dict[str, str | int] | None = None,
    *,
    should_restore: bool = True,
) -> Iterator[None]:
    """Set `setting` for the block, and `extra_settings` until the transaction ends.

    If the block raises, the caller must roll back, which restores the outer value.
    """
    outer_settings = _local_settings.get({})
    token = _local_settings.set(outer_settings | {setting: value})
    try:
        _set_local({setting: value, **(extra_settings or {})})
        yield
        if should_restore:  # A local setting outlives the savepoint in which it was set.
            _set_local({setting: outer_settings.get(setting, "")})
    finally:
        _local_settings.reset(token)


def _set_local(values: dict[str, str | int]) -> None:
    calls = ", ".join(f"set_config('{name}', %s, true)" for name in values)
    execute_prepared(f"SELECT {calls}", *map(str, values.values()))


def grant_application_role(owner_connection: BaseDatabaseWrapper) -> None:
    [(role_name,)] = execute_query("SELECT quote_ident(current_user)")
    with owner_connection.cursor() as cursor:
        cursor.execute(f"""
            GRANT USAGE ON SCHEMA public, onnie TO {role_name};
            GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role_name};
            GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role_name};
        """)


def require_unprivileged_role() -> None:
    """Raise if the database role can bypass row-level security, or can assume a role that can."""
    privileged_roles = execute_query("""
        SELECT rolname FROM pg_roles AS role
        WHERE pg_has_role(current_user, role.oid, 'MEMBER') AND (
            rolsuper OR rolbypassrls OR rolname = 'onnie_functions' OR EXISTS (
                SELECT FROM pg_class
                WHERE relowner = role.oid AND relnamespace = 'public'::regnamespace
            )
        )
    """)
    connection.close()
    if privileged_roles:
        raise ImproperlyConfigured(
            "The role in DATABASE_URL can get past row-level security, so chats would not be "
            "private. Use a role that owns no table and is neither SUPERUSER nor BYPASSRLS."
        )


class OwnerMigrationRouter:
    """Migrate only on the `owner` alias, so that the application's role owns no table."""

    def allow_migrate(self, db: str, app_label: str, **hints: Any) -> bool:
        return db == "owner"
