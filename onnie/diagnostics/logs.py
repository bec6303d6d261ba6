import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import redis
from django.core.exceptions import DisallowedHost
from django.db import OperationalError

# Their messages describe a service. Any other may quote a row, an argument or a reply.
LOGGABLE_ERRORS = (OSError, OperationalError, redis.ConnectionError, ImportError, DisallowedHost)
PROJECT_LOGGERS = ("onnie.", "engine.", "memory.", "workspaces.")


class RedactingFormatter(logging.Formatter):
    """Logs an exception's type and traceback, but omits messages that may contain chat text."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        # Libraries repeat the exception in their message, or name a path with a one-time token.
        if record.exc_info and not record.name.startswith(PROJECT_LOGGERS):
            record.message = "Failed"
        return super().formatMessage(record)

    def formatException(self, ei: Any) -> str:
        error_type, error, error_traceback = ei
        detail = f": {error}" if isinstance(error, LOGGABLE_ERRORS) else ""
        return "".join(
            [*traceback.format_tb(error_traceback), getattr(error_type, "__name__", ""), detail]
        )


class JsonFormatter(RedactingFormatter):
    """Writes one JSON object per line, including the keys of the record's `facts`."""

    def format(self, record: logging.LogRecord) -> str:
        record.message, record.asctime = record.getMessage(), ""
        self.formatMessage(record)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.message,
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)
