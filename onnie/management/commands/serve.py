from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import OperationalError, connection

from onnie.backups.versions import find_unapplied_migrations, get_applied_migrations
from onnie.setup.first_run.link import get_first_run_path
from onnie.supervisor.address import Address
from onnie.supervisor.application import PROCESS_TYPES, run_process
from onnie.supervisor.errors import collapse_whitespace
from onnie.supervisor.services import close_connections


class Command(BaseCommand):
    help = "Runs one Onnie process on external services. Run beat once, and the others as needed."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", choices=PROCESS_TYPES)
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s.")
        parser.add_argument("--port", default=8000, type=int, help="Default: %(default)s.")

    def handle(self, *args: Any, part: str, host: str, port: int, **options: Any) -> None:
        try:
            if find_unapplied_migrations(get_applied_migrations(connection), "This database"):
                raise CommandError("The database is not up to date. Run onnie migrate first.")
            if part == "web" and (path := get_first_run_path()):
                self.stdout.write(f"Set it up at {settings.ONNIE_URL}{path}")
                self.stdout.flush()
        except OperationalError as error:
            raise CommandError(f"Cannot use the database: {collapse_whitespace(error)}") from error
        close_connections()
        run_process(part, Address(host.strip("[]"), port))
