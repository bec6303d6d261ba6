"""Restores a backup. The archive is verified first, and the dump loads in one transaction."""

import json
import os
import re
import tempfile
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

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
from onnie.backups.versions import find_unapplied_migrations
from onnie.supervisor import files
from onnie.supervisor.errors import StackError
from onnie.supervisor.services import close_connections, run_migrations

_READ_ERRORS = (BadZipFile, zlib.error, OSError, EOFError, LookupError, ValueError, RuntimeError)
_MEMBER_PATH_PATTERN = re.compile(rf"{FILES_PREFIX}\w\w/\w+|{LOCAL_MODEL_PREFIX}\w+\.json")
_PRE_RESTORE_SQL = """
    DO $$ BEGIN CREATE ROLE onnie_functions NOLOGIN;
    EXCEPTION WHEN duplicate_object THEN NULL; END $$;
    GRANT onnie_functions TO CURRENT_USER;
    DROP SCHEMA IF EXISTS onnie CASCADE;
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
            EXECUTE format('DROP TABLE IF EXISTS public.%I CASCADE', name);
        END LOOP;
    END $$;
"""
_POST_RESTORE_SQL = """
    SET search_path = public;
    GRANT USAGE, CREATE ON SCHEMA onnie TO onnie_functions;
    GRANT USAGE ON SCHEMA public TO onnie_functions;
"""


def restore_backup(path: Path, *, overwrite: bool) -> None:
    postgres.require_rls_bypass()
    with (
        _open_verified_archive(path) as archive,
        tempfile.TemporaryDirectory(dir=settings.DATA_DIRECTORY.path) as temp_directory,
    ):
        secret_key = archive.read(KEY_FILENAME).decode()
        if os.environ.get("ONNIE_SECRET_KEY", "") not in ("", secret_key):
            raise StackError(
                f"ONNIE_SECRET_KEY is not the key of this backup. Unset it, or set it to the file "
                f"{KEY_FILENAME} in the archive."
            )
        if not overwrite and _has_accounts():
            raise StackError(
                "This instance has data that would be lost. Add --overwrite to replace it."
            )
        script = Path(temp_directory) / "database.sql"
        dump = archive.extract(DUMP_FILENAME, temp_directory)
        postgres.run_client("pg_restore", "--no-owner", "-f", script, dump)
        names = [name for name in archive.namelist() if _MEMBER_PATH_PATTERN.fullmatch(name)]
        old_blobs = postgres.list_blob_names()
        for name in (name for name in names if name.startswith(FILES_PREFIX)):
            _restore_blob(archive, name)
        _load_dump(script, Path(archive.extract(GRANTS_FILENAME, temp_directory)))
        files.write_atomically(settings.DATA_DIRECTORY.path / KEY_FILENAME, secret_key)
        for name in (name for name in names if name.startswith(LOCAL_MODEL_PREFIX)):
            directory = settings.DATA_DIRECTORY.ensure_subdirectory(LOCAL_MODEL_PREFIX)
            files.write_atomically(directory / Path(name).name, archive.read(name).decode())
    settings.SECRET_KEY = secret_key  # Data migrations read values that this key signed.
    run_migrations()
    for name in set(old_blobs) - set(postgres.list_blob_names()):
        default_storage.delete(name)


def _open_verified_archive(path: Path) -> ZipFile:
    try:
        archive = ZipFile(path)
        manifest = json.loads(archive.read(MANIFEST_FILENAME))
        if archive.testzip() or {
            DUMP_FILENAME,
            GRANTS_FILENAME,
            KEY_FILENAME,
            *manifest["members"],
        } - set(archive.namelist()):
            raise ValueError
        if manifest["format"] > FORMAT_VERSION:
            raise StackError(f"{path} is from a newer Onnie. Upgrade this one.")
        find_unapplied_migrations(map(tuple, manifest["migrations"]), str(path))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise StackError(f"Cannot read {path}: {error.strerror}.") from error
    except _READ_ERRORS as error:
        message = f"{path} is damaged, or is not an Onnie backup. Nothing was changed."
        raise StackError(message) from error
    return archive


def _has_accounts() -> bool:
    sql = "SELECT 1 FROM workspaces_users LIMIT 1"
    return postgres.has_table("workspaces_users") and bool(postgres.query_as_owner(sql))


def _restore_blob(archive: ZipFile, member: str) -> None:
    """Blob names are never reused, so an existing blob of the same size is identical."""
    name = member.removeprefix(FILES_PREFIX)
    if default_storage.exists(name):
        if default_storage.size(name) == archive.getinfo(member).file_size:
            return
        default_storage.delete(name)
    with archive.open(member) as source:
        default_storage.save(name, File(source))


def _load_dump(script: Path, grants: Path) -> None:
    close_connections()
    options = ["--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1"]
    steps = ("-c", _PRE_RESTORE_SQL, "-f", script, "-c", _POST_RESTORE_SQL, "-f", grants)
    postgres.run_client("psql", postgres.get_dbname_option(), *options, *steps, "-c", "ANALYZE")
