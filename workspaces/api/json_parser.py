"""JSON from a request's body or a socket's frame."""

import json
from typing import Any

from django.core.exceptions import ValidationError

from workspaces.core.text import parse_json_float, sanitize_json


def read_json(data: str | bytes) -> Any:
    """Parse `data` and sanitise all strings, so that fields and error messages need not."""
    try:
        return sanitize_json(json.loads(data, parse_float=parse_json_float))
    except RecursionError as error:
        raise ValidationError("This is not valid JSON: nested too deeply.") from error
    except ValueError as error:
        raise ValidationError(f"This is not valid JSON: {error}.") from error
