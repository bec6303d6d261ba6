"""Counts a request's queries by serving it in this process, on the tests' database."""

from contextlib import contextmanager

from django.db import connection
from django.test import Client

from workspaces.db.transactions import open_user_transaction

TRANSACTION_STATEMENTS = ("SAVEPOINT", "RELEASE", "SET LOCAL")


@contextmanager
def capture_queries():
    statements = []

    def record_query(execute, sql, *args):
        if not sql.startswith("SELECT set_config"):  # Part of opening a transaction.
            statements.append(sql)
        return execute(sql, *args)

    with connection.execute_wrapper(record_query):
        yield statements


def list_queries(user_client, function):
    with open_user_transaction(user_client.user.id), capture_queries() as statements:
        function()
    return [sql for sql in statements if not sql.startswith(TRANSACTION_STATEMENTS)]


def count_queries(user_client, path):
    """Return the query count of GET `path`, including two for authentication."""
    client = Client(headers={"Host": "localhost", **user_client.cookie})
    client.cookies.load(user_client.cookie["Cookie"])

    def get_page():
        assert client.get(path).status_code == 200

    return len(list_queries(user_client, get_page))
