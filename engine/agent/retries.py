"""Retries with backoff after transient provider errors."""

import asyncio
import random

from engine.agent.run import ExecutionError, Run
from engine.executions import events
from engine.models import Reason
from engine.providers.types import ProviderError

MAX_ATTEMPTS = 5
MAX_RATE_LIMITED_ATTEMPTS = 120  # About two hours, for a Task run that is rate limited.
MAX_DELAY_SECONDS = 60


def wait_to_retry(run: Run, error: ProviderError, attempt: int) -> None:
    delay_seconds = error.retry_after or 2 ** (attempt - 2) * random.uniform(1, 1.25)
    if error.is_rate_limited and run.is_unattended and attempt < MAX_RATE_LIMITED_ATTEMPTS:
        delay_seconds = error.retry_after or min(delay_seconds, MAX_DELAY_SECONDS)
    elif not error.is_transient or attempt >= MAX_ATTEMPTS or delay_seconds > MAX_DELAY_SECONDS:
        raise ExecutionError(Reason.MODEL_ERROR, str(error)) from error
    narrate_retry(run, f"{error} Trying again in {max(1, round(delay_seconds))} s.")
    run.lease.run_coroutine(asyncio.sleep(delay_seconds))


def narrate_retry(run: Run, narration: str) -> None:
    with run.open_checkpoint() as writer:
        writer.emit_event(run.execution, events.ModelCallRetried(), narration)
