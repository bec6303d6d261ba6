import os
from typing import Any

from django.conf import settings
from django.core.management.commands import dbshell

from onnie.management.base import ServicesCommand


class Command(ServicesCommand, dbshell.Command):
    help = "Runs psql as the application's own role, under row-level security."

    def handle(self, *args: Any, **options: Any) -> None:
        os.environ["PATH"] = (
            f"{settings.DATA_DIRECTORY.psql.parent}{os.pathsep}{os.environ['PATH']}"
        )
        super().handle(**options)
