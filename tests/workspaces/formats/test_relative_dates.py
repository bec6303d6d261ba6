from datetime import date

import pytest

from workspaces.formats.relative_dates import parse_relative_date

WEDNESDAY = date(2027, 3, 31)


@pytest.mark.parametrize(
    ("texts", "expected_start", "expected_end"),
    [
        (["today", " Today ", "wednesday", "end of month"], "2027-03-31", None),
        (["yesterday", "-1d", "today - 1 day", "last tuesday"], "2027-03-30", None),
        (["3 weeks ago", "today-21d", "-3w"], "2027-03-10", None),
        (["in 2 days", "+2d", "2 days from now", "friday", "next friday"], "2027-04-02", None),
        (["1 month ago", "end of last month"], "2027-02-28", None),
        (["last wednesday"], "2027-03-24", None),
        (["next wednesday"], "2027-04-07", None),
        (["monday", "start_of_week"], "2027-03-29", None),
        (["this week"], "2027-03-29", "2027-04-04"),
        (["last quarter"], "2026-10-01", "2026-12-31"),
        (["next year"], "2028-01-01", "2028-12-31"),
        (["last 7 days", "past 1 week"], "2027-03-24", "2027-03-31"),
    ],
)
def test_a_relative_date_returns_its_days(texts, expected_start, expected_end):
    expected_range = tuple(
        map(date.fromisoformat, [expected_start, expected_end or expected_start])
    )

    assert {parse_relative_date(text, WEDNESDAY) for text in texts} == {expected_range}


@pytest.mark.parametrize("value", ["2027-03-31", "week", "3 weeks", "99999 years ago", "", 5, None])
def test_any_other_value_returns_none(value):
    assert parse_relative_date(value, WEDNESDAY) is None
