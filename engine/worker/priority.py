"""Background work waits while an interactive turn starts, because threads share the GIL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_WAIT_SECONDS = 0.25
_condition = threading.Condition()
_interactive_run_count = 0


@contextmanager
def mark_interactive_run() -> Iterator[None]:
    global _interactive_run_count
    with _condition:
        _interactive_run_count += 1
    try:
        yield
    finally:
        with _condition:
            _interactive_run_count -= 1
            _condition.notify_all()


def wait_for_interactive_runs() -> None:
    """Wait up to `MAX_WAIT_SECONDS` for starting turns. Call outside any transaction."""
    with _condition:
        _condition.wait_for(lambda: not _interactive_run_count, MAX_WAIT_SECONDS)
