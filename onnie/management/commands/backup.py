from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.template.defaultfilters import filesizeformat

from onnie.backups.postgres import has_table
from onnie.backups.save import save_backup
from onnie.management.base import ServicesCommand


class Command(ServicesCommand):
    help = "Backs up the database, the files and the secret key. Onnie can keep running."
    should_migrate = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if not has_table("engine_chats"):
            raise CommandError("There is nothing to back up here. Check ONNIE_DATA_DIR.")
        save_backup(file)
        formatted_size = filesizeformat(file.stat().st_size)
        self.stdout.write(f"Saved {file} ({formatted_size}). Keep it private: it holds every chat.")
