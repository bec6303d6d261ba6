"""Lets a caller learn which items a block of code has loaded through the ORM."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_loaded_items: ContextVar[list[Any] | None] = ContextVar("loaded_items", default=None)


@contextmanager
def collect_loaded_items() -> Iterator[list[Any]]:
    """Collect each `Versioned` that the block loads. An enclosing block does not get them."""
    items: list[Any] = []
    token = _loaded_items.set(items)
    try:
        yield items
    finally:
        _loaded_items.reset(token)


def record_loaded_item(item: Any) -> None:
    if (items := _loaded_items.get()) is not None:
        items.append(item)
