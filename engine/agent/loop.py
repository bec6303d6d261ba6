"""The agent loop. Stored messages are its checkpoint, so a resumed run simply re-enters it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import UUID

from engine.agent.call_repair import store_or_repair_reply
from engine.agent.consultation import MAX_CONCURRENT_CONSULTATIONS, start_consultations
from engine.agent.model_calls import (
    preserve_reply_on_error,
    record_reply,
    request_reply,
)
from engine.agent.preparation import RootRun
from engine.agent.run import ExecutionError, Outcome, Run
from engine.agent.tool_calls import execute_tool_calls
from engine.models import Message, Reason, Status
from engine.providers.types import Reply
from engine.worker.lease import DeadlineExceeded, Lease, LeaseLost, StopRequested, WorkerShutdown
from workspaces.db.transactions import CONNECTION_ERRORS

logger = logging.getLogger(__name__)


def run_turn(run: Run) -> Outcome:
    while (outcome := _run_step(run)) is Outcome.CONTINUE:
        pass
    return outcome


def _run_step(run: Run) -> Outcome:
    if calls := run.history.get_pending_calls():  # Includes calls left by a pause or a crash.
        _run_concurrently(start_consultations(run, calls))
        return execute_tool_calls(run, calls)
    if run.iteration_count >= run.max_iterations:
        run.end_execution(Status.INTERRUPTED, Reason.ITERATION_CAP)
        return Outcome.CAPPED
    if run.is_prompt_outdated:
        run.rebuild_prompt()
    reply = request_reply(run)
    if reply.tool_calls and run.tool_set.is_read_only(reply.tool_calls[0].name):
        return execute_tool_calls(run, reply.tool_calls)  # One commit for the reply and results.
    return store_or_repair_reply(run, reply)


def claim_and_execute(lease: Lease, user_id: UUID, *, is_swept: bool = False) -> None:
    """Claim the execution of `lease`, and run it until it ends, pauses or is released."""
    with suppress(LeaseLost):
        if (run := RootRun.claim(lease, user_id, is_swept=is_swept)) is None:
            return
        try:
            _execute_run(run)
        except WorkerShutdown:
            run.release_lease(has_crashed=False)
        except CONNECTION_ERRORS:
            logger.warning("Execution %s lost its connection to the database", lease.execution_id)
            run.release_lease(has_crashed=True)


def _run_concurrently(runs: list[Run]) -> None:
    if runs:
        with ThreadPoolExecutor(MAX_CONCURRENT_CONSULTATIONS) as executor:
            results = executor.map(_execute_run, runs[1:])
            _execute_run(runs[0])
            list(results)


def _execute_run(run: Run) -> None:
    try:
        with preserve_reply_on_error(run, store_or_repair_reply):
            run.prepare_prompt()
            run_turn(run)
    except StopRequested:
        _end_interrupted_run(run, Reason.STOPPED)
    except DeadlineExceeded:
        _end_interrupted_run(run, Reason.DEADLINE)
    except ExecutionError as error:
        _end_failed_run(run, error)
    except (WorkerShutdown, LeaseLost, *CONNECTION_ERRORS):
        raise  # Another claim resumes the execution, unless it has ended.
    except Exception:
        logger.exception("Execution %s failed", run.execution.id)
        run.end_execution(Status.FAILED, Reason.CRASHED, "Something went wrong inside Onnie.")


def _end_interrupted_run(run: Run, reason: Reason) -> None:
    with run.open_checkpoint() as writer:
        if publisher := run.lease.publisher:  # Providers also bill interrupted calls.
            record_reply(run, writer, Reply(publisher.text))
        run.write_execution_end(writer, Status.INTERRUPTED, reason)


def _end_failed_run(run: Run, error: ExecutionError) -> None:
    with run.open_checkpoint() as writer:
        if error.reason == Reason.TOO_LONG:  # Otherwise every later turn would fail too.
            Message.objects.filter(execution=run.execution).update(is_omitted=True)
        status = Status.INTERRUPTED if error.reason == Reason.BUDGET else Status.FAILED
        run.write_execution_end(writer, status, error.reason, str(error))
