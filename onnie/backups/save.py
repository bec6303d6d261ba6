import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connections, transaction
from django.utils import timezone

from onnie.backups import (
    DUMP_FILENAME,
    FILES_PREFIX,
    FORMAT_VERSION,
    GRANTS_FILENAME,
    KEY_FILENAME,
    LOCAL_MODEL_PREFIX,
    MANIFEST_FILENAME,
    postgres,
)
from onnie.backups.versions import get_applied_migrations
from onnie.supervisor.child import print_progress
from onnie.supervisor.errors import StackError
from workspaces.storage import BLOB_LOCK_KEY

# The dump names no role, so it loads on any server. Only the definer functions' role is fixed.
_GRANTS_SQL = """
    SELECT format('ALTER FUNCTION %s OWNER TO onnie_functions;', oid::regprocedure)
    FROM pg_proc WHERE proowner::regrole::text = 'onnie_functions'
    UNION ALL
    SELECT format('GRANT %s (%I) ON public.%I TO onnie_functions;',
        privilege_type, column_name, table_name)
    FROM information_schema.column_privileges WHERE grantee = 'onnie_functions'
    UNION ALL
    SELECT format('GRANT DELETE ON public.%I TO onnie_functions;', table_name)
    FROM information_schema.table_privileges
    WHERE grantee = 'onnie_functions' AND privilege_type = 'DELETE'
"""


def save_backup(path: Path) -> None:
    """Write a consistent snapshot while Onnie runs. `path` is created atomically."""
    postgres.require_rls_bypass()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as temp_directory:
            with (temp_path := Path(temp_directory) / "draft").open("wb") as file:
                temp_path.chmod(0o600)
                _write_archive(file, Path(temp_directory) / DUMP_FILENAME)
                file.flush()
                os.fsync(file.fileno())
            temp_path.replace(path)
    except OSError as error:
        raise StackError(f"Could not write {path}: {error.strerror or error}.") from error


def _write_archive(file: IO[bytes], dump: Path) -> None:
    postgres.query_as_owner(f"SELECT pg_advisory_lock_shared({BLOB_LOCK_KEY})")
    try:
        with zipfile.ZipFile(file, "w") as archive:
            blobs = _add_database(archive, dump)
            archive.writestr(KEY_FILENAME, settings.SECRET_KEY)
            for path in sorted((settings.DATA_DIRECTORY.path / LOCAL_MODEL_PREFIX).glob("*.json")):
                archive.writestr(LOCAL_MODEL_PREFIX + path.name, path.read_bytes())
            for name in blobs:
                _add_blob(archive, name)
            header = {"format": FORMAT_VERSION, "made_at": timezone.now().isoformat()}
            # A ZIP has no checksum of its central directory.
            migrations = get_applied_migrations(connections["owner"])
            contents = {"migrations": migrations, "members": archive.namelist()}
            archive.writestr(MANIFEST_FILENAME, json.dumps(header | contents))
    finally:
        postgres.query_as_owner(f"SELECT pg_advisory_unlock_shared({BLOB_LOCK_KEY})")


def _add_database(archive: zipfile.ZipFile, dump: Path) -> list[str]:
    with transaction.atomic(using="owner"):
        connections["owner"].cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        [snapshot] = postgres.query_as_owner("SELECT pg_export_snapshot()")
        options = ["--format=custom", "--compress=1", "--no-privileges", "--no-comments"]
        source = [postgres.get_dbname_option(), f"--snapshot={snapshot}"]
        postgres.run_client("pg_dump", *source, *options, "-f", dump)
        archive.writestr(GRANTS_FILENAME, "\n".join(postgres.query_as_owner(_GRANTS_SQL)))
        archive.write(dump, DUMP_FILENAME)
        return postgres.list_blob_names()


def _add_blob(archive: zipfile.ZipFile, name: str) -> None:
    try:
        source = default_storage.open(name)
    except FileNotFoundError:  # One missing file must not fail the whole backup.
        print_progress(f"The stored file {name} is missing and was not backed up.")
        return
    with source, archive.open(FILES_PREFIX + name, "w") as target:
        shutil.copyfileobj(source, target)
