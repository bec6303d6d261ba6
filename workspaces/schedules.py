"""Evaluation of cron expressions in an IANA time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.utils import timezone

from workspaces.time_zones import get_all_names


def iterate_due_times(schedule: str, time_zone: str, after_time: datetime) -> Iterator[datetime]:
    """Yield UTC times. A time in a DST gap occurs right after the gap, and a repeated time once."""
    for local_time in CronSim(schedule, after_time.astimezone(ZoneInfo(time_zone))):
        # If `after_time` is in a repeated hour, CronSim yields times from its first occurrence.
        if (utc_time := local_time.astimezone(UTC)) > after_time:
            yield (after_time := utc_time)


def describe_schedule(schedule: str) -> str:
    return CronSim(schedule, timezone.now()).explain()


def validate_cron(schedule: str) -> None:
    try:
        if len(schedule.split()) != 5:
            raise CronSimError("Wrong number of fields")
        CronSim(schedule, timezone.now())
    except (CronSimError, ValueError) as error:
        raise ValidationError(f"{error}. Give five fields, such as 0 9 * * MON.") from error


def validate_time_zone(name: str) -> None:
    if name not in get_all_names():
        raise ValidationError("Enter a time zone name, such as Europe/Berlin.")
