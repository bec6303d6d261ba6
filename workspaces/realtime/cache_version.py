"""A cache version per workspace, which every shared write changes. Cache keys include it."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID, uuid4

from redis import RedisError

from workspaces.realtime.event_loop import valkey

# Limits staleness if a process dies between a commit and `invalidate_cache_version`.
TTL_SECONDS = 300


def get_cache_version(workspace_id: UUID) -> str:
    return get_or_set_cached_value(_get_version_key(workspace_id), lambda: uuid4().hex)


def get_or_set_cached_value(cache_key: str, compute_value: Callable[[], str]) -> str:
    """Use the Valkey client directly: Django's cache opens one connection per worker thread."""
    if isinstance(cached_value := valkey.get(cache_key), bytes):
        return cached_value.decode()
    valkey.set(cache_key, value := compute_value(), ex=TTL_SECONDS)
    return value


def invalidate_cache_version(workspace_id: UUID) -> None:
    with suppress(RedisError):  # The cached values are then unreachable too.
        valkey.delete(_get_version_key(workspace_id))


def _get_version_key(workspace_id: UUID) -> str:
    return f"generation.{workspace_id}"
