"""Parses dates that are relative to today, such as `3 weeks ago` or `last month`."""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

RELATIVE_DAY_EXAMPLES = "today, 3 weeks ago, in 2 days, last friday, end of this month"
RELATIVE_PERIOD_EXAMPLES = "this week, last month, next 7 days"
WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_OFFSETS = {"today": 0, "now": 0, "yesterday": -1, "tomorrow": 1}
PERIOD_OFFSETS = {"this": 0, "last": -1, "past": -1, "next": 1}
# Units are identified by their initials.
DAYS_PER_UNIT = {"d": 1, "w": 7}
MONTHS_PER_UNIT = {"m": 1, "q": 3, "y": 12}
_AMOUNT = r"(?P<count>[0-9]{1,5}) ?(?P<unit>[dwmy]|(?:day|week|month|quarter|year)s?)"
_PAST_DAY_PATTERNS = (re.compile(rf"(?:today|now)? ?- ?{_AMOUNT}"), re.compile(rf"{_AMOUNT} ago"))
_FUTURE_DAY_PATTERNS = (
    re.compile(rf"(?:(?:today|now)? ?\+ ?|in ){_AMOUNT}"),
    re.compile(rf"{_AMOUNT} from (?:today|now)"),
)
_ROLLING_PERIOD_PATTERN = re.compile(rf"(?P<direction>last|past|next) {_AMOUNT}")
_CALENDAR_PERIOD_PATTERN = re.compile(
    r"(?:(?P<boundary>start|end) of (?:the )?|(?=this|last|next))"
    r"(?:(?P<direction>this|last|next) )?(?P<unit>week|month|quarter|year)"
)
_WEEKDAY_PATTERN = re.compile(
    rf"(?:(?P<direction>this|last|next) )?(?P<weekday>{'|'.join(WEEKDAY_NAMES)})"
)


class DateRange(NamedTuple):
    """Both bounds are inclusive, and are equal for a single day."""

    start: date
    end: date


def parse_relative_date(value: object, today: date) -> DateRange | None:
    """Return the days that `value` denotes, or None if it is no relative date."""
    if isinstance(value, str):
        text = " ".join(value.lower().replace("_", " ").split())
        with suppress(OverflowError, ValueError):  # Outside the years 1 to 9999.
            day = _parse_day(text, today)
            return DateRange(day, day) if day else _parse_period(text, today)
    return None


def _parse_day(text: str, today: date) -> date | None:
    if text in DAY_OFFSETS:
        return today + timedelta(DAY_OFFSETS[text])
    for sign, patterns in ((-1, _PAST_DAY_PATTERNS), (1, _FUTURE_DAY_PATTERNS)):
        for pattern in patterns:
            if match := pattern.fullmatch(text):
                return _add_units(today, sign * int(match["count"]), match["unit"])
    if match := _WEEKDAY_PATTERN.fullmatch(text):
        day_offset = WEEKDAY_NAMES.index(match["weekday"]) - today.weekday()
        if match["direction"] == "last":
            day_offset = -(-day_offset % 7 or 7)
        elif match["direction"] == "next":
            day_offset = day_offset % 7 or 7
        return today + timedelta(day_offset)
    return None


def _parse_period(text: str, today: date) -> DateRange | None:
    if match := _ROLLING_PERIOD_PATTERN.fullmatch(text):
        unit_count = PERIOD_OFFSETS[match["direction"]] * int(match["count"])
        return DateRange(*sorted([today, _add_units(today, unit_count, match["unit"])]))
    if match := _CALENDAR_PERIOD_PATTERN.fullmatch(text):
        unit, period_offset = match["unit"], PERIOD_OFFSETS[match["direction"] or "this"]
        start = _add_units(_get_period_start(today, unit), period_offset, unit)
        end = _add_units(start, 1, unit) - timedelta(1)
        boundary = match["boundary"]
        return DateRange(end if boundary == "end" else start, start if boundary == "start" else end)
    return None


def _get_period_start(day: date, unit: str) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    return date(day.year, day.month - (day.month - 1) % MONTHS_PER_UNIT[unit[0]], 1)


def _add_units(day: date, unit_count: int, unit: str) -> date:
    """A day that the resulting month lacks becomes that month's last day."""
    if unit[0] in DAYS_PER_UNIT:
        return day + timedelta(unit_count * DAYS_PER_UNIT[unit[0]])
    month_count = day.year * 12 + day.month - 1 + unit_count * MONTHS_PER_UNIT[unit[0]]
    year, month_index = divmod(month_count, 12)
    return date(year, month_index + 1, min(day.day, monthrange(year, month_index + 1)[1]))
