"""Compares a database's applied migrations with those of this version."""

from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from onnie.supervisor.errors import StackError

PROJECT_APP_LABELS = ("workspaces", "memory", "engine")


def get_applied_migrations(database: BaseDatabaseWrapper) -> list[tuple[str, str]]:
    return sorted(MigrationRecorder(database).applied_migrations())


def find_unapplied_migrations(
    applied_migrations: Iterable[tuple[str, str]], subject: str
) -> set[tuple[str, str]]:
    """Raise StackError if one of `applied_migrations` is from a newer version of Onnie."""
    applied_keys, available_keys = set(applied_migrations), set(MigrationLoader(None).graph.nodes)
    if unknown_keys := sorted(
        migration_key
        for migration_key in applied_keys - available_keys
        if migration_key[0] in PROJECT_APP_LABELS
    ):
        raise StackError(
            f"{subject} is from a newer Onnie (it has the migration {'.'.join(unknown_keys[0])}). "
            "Upgrade this one, or restore an older backup."
        )
    return available_keys - applied_keys


def has_pending_migrations(database: BaseDatabaseWrapper) -> bool:
    """False on a first start, even an interrupted one, because there is no data to back up."""
    applied_migrations = get_applied_migrations(database)
    has_data = any(app == PROJECT_APP_LABELS[-1] for app, _ in applied_migrations)
    return bool(find_unapplied_migrations(applied_migrations, "This database")) and has_data
