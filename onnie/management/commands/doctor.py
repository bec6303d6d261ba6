from typing import Any

from django.core.management import CommandError

from engine.integrations.status import list_features
from onnie.diagnostics.doctor import CHECKS, CheckFailedError, FeatureDisabledError
from onnie.management.base import ServicesCommand


class Command(ServicesCommand):
    help = "Checks each component of the instance, and says how to fix or enable it."
    should_migrate = False

    def handle(self, *args: Any, **options: Any) -> None:
        failed_checks = []
        for name, check_function in CHECKS.items():
            try:
                self.write_result("ok", name, check_function())
            except FeatureDisabledError as error:
                self.write_result("off", name, error)
            except CheckFailedError as error:
                self.write_result("FIX", name, error)
                failed_checks.append(name)
        for feature in list_features():
            if feature.tool != "run_code":
                self.write_result(
                    "on" if feature.is_enabled else "off", feature.name, feature.detail
                )
        if failed_checks:
            raise CommandError(f"To be fixed: {', '.join(failed_checks)}.")

    def write_result(self, status: str, name: str, detail: object) -> None:
        self.stdout.write(f"{status:4}{name:19}{detail}")
