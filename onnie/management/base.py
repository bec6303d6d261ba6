from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.db import OperationalError

from onnie.supervisor.errors import collapse_whitespace
from onnie.supervisor.services import ensure_services
from workspaces.core.errors import format_error


class ServicesCommand(BaseCommand):
    """A command that needs the database, whether or not `onnie up` is running."""

    requires_system_checks: list[str] = []
    should_migrate = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with ensure_services(
                settings.DATA_DIRECTORY, should_apply_migrations=self.should_migrate
            ):
                return super().execute(*args, **options)
        except OperationalError as error:
            raise CommandError(f"Cannot use the database: {collapse_whitespace(error)}") from error
        except ValidationError as error:
            raise CommandError(format_error(error)) from error
