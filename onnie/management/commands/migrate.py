from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, CommandParser
from django.core.management.commands import migrate
from django.db import connections
from django.utils import timezone

from onnie.backups.save import save_backup
from onnie.backups.versions import (
    find_unapplied_migrations,
    get_applied_migrations,
    has_pending_migrations,
)
from onnie.supervisor.child import print_progress
from workspaces.db.transactions import grant_application_role, require_unprivileged_role


class Command(migrate.Command):
    help = (
        "Backs up, updates the schema as its owner, and grants the application's role its rights."
    )
    stealth_options = ("should_skip_if_current",)

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.set_defaults(database="owner")

    def handle(self, *args: Any, **options: Any) -> None:
        owner = connections[options["database"]]
        try:
            with owner.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_lock(hashtext('onnie migrate'))")
            if has_pending_migrations(owner):
                directory = settings.DATA_DIRECTORY.ensure_subdirectory("backups")
                path = directory / f"before-upgrade-{timezone.now():%Y%m%d-%H%M%S}.zip"
                print_progress(f"Backing up to {path} before the upgrade …")
                save_backup(path)
            # Django renders every historical model even if it has no migration to apply.
            if not options.get("should_skip_if_current") or find_unapplied_migrations(
                get_applied_migrations(owner), "This database"
            ):
                super().handle(*args, **options)
            grant_application_role(owner)
            require_unprivileged_role()
        except ImproperlyConfigured as error:
            raise CommandError(error) from error
        finally:
            owner.close()  # Releases the lock.
