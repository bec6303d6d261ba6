"""Notifications to the workers. Delivery is not guaranteed."""

import logging
import time
from concurrent.futures import wait
from typing import Any
from uuid import UUID

from celery import current_app

from workspaces.realtime.event_loop import broadcast_message, broadcast_on_commit, task_sender

logger = logging.getLogger(__name__)

WORKERS_GROUP = "workers"
WAIT_SECONDS = 0.02  # Without a wait, the sending thread would compete with the caller for the GIL.
SEND_DEADLINE_SECONDS = 10
# Valkey needs no queue declaration, and no log shows the arguments. Both would delay each turn.
_SEND_OPTIONS: dict[str, Any] = {
    "ignore_result": True,
    "declare": [],
    "argsrepr": "()",
    "kwargsrepr": "{}",
}


def signal_stop(execution_id: UUID) -> None:
    broadcast_on_commit(WORKERS_GROUP, {"type": "stop", "execution_id": str(execution_id)})


def request_text_resend(execution_id: str) -> None:
    """Request the current reply text again, for a socket that joined late or missed a delta."""
    broadcast_message(WORKERS_GROUP, {"type": "resend", "execution_id": execution_id})


def send_task(name: str, *ids: UUID) -> None:
    """Enqueue the Celery task `name` of `engine.tasks`, with `ids` as its arguments.

    The caller may hold a pooled connection, so it does not wait for a broker that hangs.
    """
    deadline = time.monotonic() + SEND_DEADLINE_SECONDS
    wait([task_sender.submit(_publish_task, name, tuple(map(str, ids)), deadline)], WAIT_SECONDS)


def _publish_task(name: str, arguments: tuple[str, ...], deadline: float) -> None:
    try:
        if time.monotonic() > deadline:  # Otherwise a backlog would delay later tasks and the exit.
            raise TimeoutError
        current_app.send_task(f"engine.tasks.{name}", arguments, **_SEND_OPTIONS)
    except Exception as error:
        logger.warning("Cannot enqueue Celery task %s: %s.", name, type(error).__name__)
