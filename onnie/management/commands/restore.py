from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from onnie.backups.postgres import query_as_owner
from onnie.backups.restore import restore_backup
from onnie.management.base import ServicesCommand
from onnie.supervisor import pids

OTHER_CLIENTS_SQL = """
    SELECT pid FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND usename <> current_user
"""


class Command(ServicesCommand):
    help = "Restores a backup. Onnie must be stopped."
    should_migrate = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--overwrite", action="store_true", help="replace the data that is here"
        )

    def handle(self, *args: Any, file: Path, overwrite: bool, **options: Any) -> None:
        is_supervised = pids.find_process(settings.DATA_DIRECTORY, pids.SUPERVISOR_NAME)
        if is_supervised or query_as_owner(OTHER_CLIENTS_SQL):
            raise CommandError("Onnie is running on this database. Stop it first.")
        restore_backup(file, overwrite=overwrite)
        self.stdout.write(f"Restored {file}.")
