"""Django's PostgreSQL backend, with a health check that replaces `CONN_HEALTH_CHECKS`.

That check backs off after each dead connection, for up to 30 s after Postgres has restarted.
"""

import select
import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base

HEALTH_CHECK_INTERVAL_SECONDS = 1


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while not _is_alive(connection := super().get_new_connection(conn_params)):
            self.pool.putconn(connection)  # The pool replaces a closed connection.
        return connection


def _is_alive(connection: Any) -> bool:
    last_checkout, connection.checked_out_at = (
        vars(connection).get("checked_out_at", 0),
        time.monotonic(),
    )
    poller = select.poll()
    poller.register(connection, select.POLLIN)  # Readable while idle only after a disconnect.
    if connection.checked_out_at - last_checkout > HEALTH_CHECK_INTERVAL_SECONDS or poller.poll(0):
        try:
            connection.execute("", prepare=False)
        except psycopg.OperationalError:
            connection.close()
    return not connection.closed
