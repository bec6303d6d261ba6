"""Size and rate limits on a user's messages."""

from contextlib import suppress
from functools import cache
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from limits import RateLimitItemPerMinute
from limits.errors import StorageError
from limits.storage import RedisStorage
from limits.strategies import MovingWindowRateLimiter

from workspaces.core.errors import RateLimitError

MAX_MESSAGE_CHARACTERS = 200_000
TOO_LONG_MESSAGE = f"A message can have at most {MAX_MESSAGE_CHARACTERS:,} characters."
SEND_RATE_LIMIT = RateLimitItemPerMinute(1200)


@cache
def _get_rate_limiter() -> MovingWindowRateLimiter:
    # A short timeout, because the sender holds a connection and the lock of the chat.
    storage = RedisStorage(settings.REDIS_URL, wrap_exceptions=True, socket_timeout=0.25)
    return MovingWindowRateLimiter(storage)


def check_content(content: str) -> None:
    if not content.strip():
        raise ValidationError("The message is empty.")
    if len(content) > MAX_MESSAGE_CHARACTERS:
        raise ValidationError(f"{TOO_LONG_MESSAGE} This one has {len(content):,}.")


def enforce_send_rate_limit(user_id: UUID) -> None:
    # If Valkey is down, accept the message: Postgres stores it until a worker is available.
    with suppress(StorageError):
        if not _get_rate_limiter().hit(SEND_RATE_LIMIT, "sends", str(user_id)):
            raise RateLimitError(
                f"You can send at most {SEND_RATE_LIMIT.amount:,} messages a minute. Wait a moment."
            )
