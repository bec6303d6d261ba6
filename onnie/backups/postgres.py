"""Runs Postgres client programs and queries as the database owner."""

import os
import subprocess
from pathlib import Path
from typing import IO, Any

from django.db import connections
from psycopg.conninfo import make_conninfo

from onnie.supervisor.child import print_progress
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.programs import SERVICES_BUNDLE

BLOB_TABLES = ("workspaces_files", "engine_chat_files", "workspaces_archive_jobs")


def run_client(program: str, *arguments: str | Path, output: IO[bytes] | None = None) -> None:
    if not SERVICES_BUNDLE.is_installed:
        print_progress(f"Downloading {SERVICES_BUNDLE.title} for their client programs …")
        SERVICES_BUNDLE.install()
    result = subprocess.run(
        [SERVICES_BUNDLE.get_executable(program), *arguments],
        # Not an argument, because every local user can read the command line.
        env=os.environ | {"PGPASSWORD": connections["owner"].settings_dict["PASSWORD"] or ""},
        stdin=subprocess.DEVNULL,
        stdout=output or subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    if result.returncode:
        cause = collapse_whitespace(result.stderr.decode(errors="replace"))[:400]
        raise StackError(f"{program} failed: {cause}")


def get_dbname_option() -> str:
    parameters = connections["owner"].get_connection_params()
    conninfo = {
        name: str(value) for name, value in parameters.items() if isinstance(value, str | int)
    }
    conninfo.pop("password", None)
    return f"--dbname={make_conninfo(**conninfo)}"


def query_as_owner(sql: str) -> list[Any]:
    """Run `sql` as the database owner, and return the first column of each row."""
    with connections["owner"].cursor() as cursor:
        cursor.execute(sql)
        return [row[0] for row in cursor.fetchall()]


def has_table(name: str) -> bool:
    return bool(query_as_owner(f"SELECT to_regclass('public.{name}') IS NOT NULL")[0])


def list_blob_names() -> list[str]:
    tables = filter(has_table, BLOB_TABLES)
    queries = (f"SELECT blob FROM {table} WHERE blob <> ''" for table in tables)
    return [name for sql in queries for name in query_as_owner(sql)]


def require_rls_bypass() -> None:
    sql = "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user"
    if not query_as_owner(sql)[0]:
        raise StackError(
            "A backup must read all users' rows. Give DATABASE_OWNER_URL's role BYPASSRLS."
        )
