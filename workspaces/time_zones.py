"""IANA time zone names, and rendering pages in the caller's zone."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

GetResponse = Callable[[HttpRequest], HttpResponse]


def _read_tzdata(path: str) -> list[list[str]]:
    """Return the fields of each line. The system's copy may lack legacy names."""
    lines = files("tzdata").joinpath(path).read_text("utf-8").splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


@cache
def get_all_names() -> frozenset[str]:
    # "Factory" is tzdata's placeholder for an unconfigured zone.
    return frozenset(name for [name] in _read_tzdata("zones")) - {"Factory"}


@cache
def get_current_names() -> frozenset[str]:
    """Return UTC and the zones of all countries, without legacy aliases."""
    return frozenset(fields[2] for fields in _read_tzdata("zoneinfo/zone.tab")) | {"UTC"}


@cache
def _get_link_targets() -> dict[str, str]:
    lines = _read_tzdata("zoneinfo/tzdata.zi")
    return {fields[2]: fields[1] for fields in lines if fields[0] == "L"}


def resolve_alias(name: str) -> str:
    """Return the current name of a zone: browsers report Asia/Kolkata as Asia/Calcutta."""
    return name if name in get_current_names() else _get_link_targets().get(name, name)


def parse_time_bound(text: str, time_of_day: time, time_zone: ZoneInfo) -> datetime:
    """Parse an ISO timestamp, or a date, which stands for `time_of_day` on it in `time_zone`."""
    try:
        if len(text) <= len("2027-01-31"):
            timestamp = datetime.combine(date.fromisoformat(text), time_of_day)
        else:
            timestamp = datetime.fromisoformat(text)
        return timestamp.replace(tzinfo=timestamp.tzinfo or time_zone).astimezone(UTC)
    except ValueError, OverflowError:
        raise ValueError("Give a date such as 2027-01-31, or an ISO timestamp.") from None


def activate_user_time_zone(get_response: GetResponse) -> GetResponse:
    """Middleware. It skips the REST API, whose timestamps are in UTC for every caller."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if not request.user.is_authenticated or request.path.startswith("/api/"):
            return get_response(request)
        with timezone.override(request.user.time_zone):
            return get_response(request)

    return handle_request
