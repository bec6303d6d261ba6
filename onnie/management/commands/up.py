from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError

from onnie.setup.first_run.link import get_first_run_path
from onnie.supervisor.address import Address
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.main import Supervisor


class Command(BaseCommand):
    help = "Run Onnie and everything it needs, in the foreground."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s.")
        parser.add_argument("--port", default=8000, type=int, help="Default: %(default)s.")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        if not 0 < port < 65536:
            raise CommandError("The port must be between 1 and 65535.")
        address = Address(host.strip("[]"), port)
        try:
            Supervisor(settings.DATA_DIRECTORY, address).run(lambda: self.print_urls(address))
        except StackError as error:
            raise CommandError(error) from error
        except OperationalError as error:
            raise CommandError(f"Cannot use the database: {collapse_whitespace(error)}") from error

    def print_urls(self, address: Address) -> None:
        url = settings.ONNIE_URL if settings.PUBLIC_URL.netloc else address.url
        lines = [f"Onnie is running at {url}"]
        if path := get_first_run_path():
            lines.append(f"Set it up at {url}{path}")
        self.stdout.write("\n".join(lines))  # One write, so a reader gets both lines together.
        self.stdout.flush()
