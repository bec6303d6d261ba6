"""Maps validation and permission errors to 4xx responses that state the cause."""

from typing import IO, Any

from django.core.exceptions import RequestDataTooBig, ValidationError
from django.db import ProgrammingError
from django.http import Http404
from psycopg.errors import InsufficientPrivilege
from rest_framework import exceptions, parsers, views
from rest_framework.response import Response

from workspaces.api.json_parser import read_json
from workspaces.core.errors import (
    ConflictError,
    RateLimitError,
    RedactableConflictError,
    SizeLimitError,
    StaleVersionError,
    format_error,
)


class JsonParser(parsers.JSONParser):
    def parse(self, stream: IO[Any], *args: Any, **kwargs: Any) -> Any:
        return read_json(stream.read())


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case Http404():
            error = exceptions.NotFound()
        case ProgrammingError(__cause__=InsufficientPrivilege()):
            # A policy rejected a write: the caller's role changed after the action checked it.
            error = exceptions.PermissionDenied("Your role no longer allows this.")
        case RequestDataTooBig():
            _, message = context["view"].get_body_limit(JsonParser.media_type)
            return Response({"detail": message}, 413)
        case SizeLimitError():
            return Response({"detail": format_error(error)}, 413)
        case StaleVersionError():
            current_data = context["view"].get_serializer(error.current_item).data
            versions = {"current": current_data, "yours": context["request"].data}
            return Response({"detail": format_error(error), **versions}, 409)
        case RedactableConflictError():
            return Response({"detail": format_error(error), "can_remove_text": True}, 409)
        case RateLimitError():
            return Response({"detail": format_error(error)}, 429, headers={"Retry-After": "60"})
        case ValidationError():
            return Response(
                {"detail": format_error(error)}, 409 if isinstance(error, ConflictError) else 400
            )
    return views.exception_handler(error, context)
