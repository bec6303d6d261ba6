"""One long-lived owner connection, since each new Postgres backend starts with cold caches."""

from functools import cache

import psycopg
from django.db import connections


@cache
def get_owner_connection():
    """Return an autocommit connection to the shared instance. It is thread-safe."""
    return psycopg.connect(**connections["owner"].get_connection_params(), autocommit=True)


def is_execution_running(execution_id):
    running_sql = "SELECT FROM engine_executions WHERE id = %s AND status = 'running'"
    return get_owner_connection().execute(running_sql, [execution_id]).rowcount > 0
