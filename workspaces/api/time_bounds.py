"""The `since` and `until` filters of a log."""

from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from rest_framework import serializers

from workspaces.time_zones import parse_time_bound


class TimeBoundField(serializers.CharField):
    """An ISO timestamp, or a date, which stands for `time_of_day` on it."""

    def __init__(self, time_of_day: time) -> None:
        help_text = "Inclusive. An ISO timestamp, or a date in the caller's time zone."
        super().__init__(required=False, help_text=help_text)
        self.time_of_day = time_of_day

    def parse_timestamp(self, text: str, time_zone: ZoneInfo) -> datetime:
        try:
            return parse_time_bound(text, self.time_of_day, time_zone)
        except ValueError as error:
            raise serializers.ValidationError({str(self.field_name): str(error)}) from None


class TimeRangeFilter(serializers.Serializer[Any]):
    """Needs `member` in its context."""

    since = TimeBoundField(time.min)
    until = TimeBoundField(time.max)

    def validate(self, filters: dict[str, Any]) -> dict[str, Any]:
        time_zone = ZoneInfo(self.context["member"].user.time_zone)
        return filters | {
            name: field.parse_timestamp(filters[name], time_zone)
            for name, field in self.fields.items()
            if name in filters and isinstance(field, TimeBoundField)
        }
