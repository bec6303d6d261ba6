from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import HttpRequest


def get_int_parameter(request: HttpRequest, name: str) -> int | None:
    """Return the query parameter `name` as a non-negative int that fits any integer column."""
    if not (text := request.GET.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 10):
        raise BadRequest(f"{name} must be a whole number.")
    return int(text)


def get_uuid_parameter(request: HttpRequest, name: str) -> UUID | None:
    return parse_uuid(text, name) if (text := request.GET.get(name)) else None


def parse_uuid(text: str, name: str) -> UUID:
    try:
        return UUID(text)
    except ValueError as error:
        raise BadRequest(f"{name} must be a UUID.") from error
