"""Executes the model's tool calls. A tool's writes commit together with its result."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from engine import metrics
from engine.agent.admission import plan_model_call
from engine.agent.model_calls import record_reply
from engine.agent.run import Outcome, Run
from engine.executions.chat_writer import ChatWriter
from engine.models import Status
from engine.providers.types import ToolCall
from engine.task_runs.permissions import apply_restriction
from engine.toolkit.context import ExecutionPaused, ToolContext
from engine.toolkit.execution import complete_tool_call, start_tool_call
from engine.toolkit.results import DeferredCall, Result
from workspaces.db.transactions import execute_prepared

MAX_CONCURRENT_TOOL_CALLS = 8


def execute_tool_calls(run: Run, calls: Sequence[ToolCall]) -> Outcome:
    """Execute the first of `calls`, or all leading read-only ones.

    `run.unstored_reply` commits together with the results, which saves one transaction.
    """
    read_only_calls = takewhile(
        lambda call: run.tool_set.is_read_only(call.name), calls[:MAX_CONCURRENT_TOOL_CALLS]
    )
    batch = list(read_only_calls) or calls[:1]
    results: dict[ToolCall, Result | DeferredCall[Any]] = {}
    deferred_calls: dict[ToolCall, DeferredCall[Any]] = {}

    def begin_calls(writer: ChatWriter) -> Outcome:
        results.clear()  # Discard the state of a failed attempt.
        deferred_calls.clear()
        run.lease.raise_if_interrupted()
        if run.unstored_reply:
            record_reply(run, writer, run.unstored_reply)
        build_context = _create_context_factory(run, writer)
        for call in batch:
            try:
                results[call] = start_tool_call(build_context(call))
            except ExecutionPaused as pause_signal:
                if not results:
                    return _pause_run(run, writer, pause_signal)
                break  # It pauses after the preceding calls have their results.
        deferred_calls.update(
            {call: step for call, step in results.items() if isinstance(step, DeferredCall)}
        )
        return Outcome.CONTINUE if deferred_calls else _record_results(run, writer, results)

    def complete_calls(writer: ChatWriter) -> Outcome:
        build_context = _create_context_factory(run, writer)
        for (call, step), value in zip(deferred_calls.items(), values, strict=True):
            try:
                results[call] = complete_tool_call(build_context(call), step, value)
            except ExecutionPaused as pause_signal:
                return _pause_run(run, writer, pause_signal)
        return _record_results(run, writer, results)

    step_outcome = run.retry_checkpoint(begin_calls)
    if not deferred_calls:
        return step_outcome
    values = run.lease.run_coroutine(_run_deferred_calls(list(deferred_calls.values())))
    return run.retry_checkpoint(complete_calls)


def _create_context_factory(run: Run, writer: ChatWriter) -> Callable[[ToolCall], ToolContext]:
    member = run.load_member()
    if run.is_unattended:
        apply_restriction(member, writer.chat.task_id)
    shared_arguments = (member, run.bot, run.execution, run.root, run.slot, run.tool_set, writer)
    return lambda call: ToolContext(*shared_arguments, call)


async def _run_deferred_calls(steps: list[DeferredCall[Any]]) -> list[Any]:
    return await asyncio.gather(*(step.run() for step in steps), return_exceptions=True)


def _record_results(run: Run, writer: ChatWriter, results: dict[ToolCall, Any]) -> Outcome:
    for call, result in results.items():
        metrics.increment_counter("tool_calls", outcome="ok" if result.ok else "error")
        writer.add_result(
            run.execution,
            call,
            result.text,
            result.narration,
            ok=result.ok,
            is_untrusted=result.is_untrusted,
            seen=result.seen,
            sources=result.sources,
            passages=result.passages,
        )
    writer.extra_rows += plan_model_call(run, writer.messages)
    return Outcome.CONTINUE


def _pause_run(run: Run, writer: ChatWriter, pause_signal: ExecutionPaused) -> Outcome:
    execute_prepared("SET LOCAL lock_timeout TO DEFAULT")  # Ending a run cannot be retried.
    writer.emit_event(run.execution, pause_signal.payload, pause_signal.narration)
    run.write_execution_end(writer, Status.INTERRUPTED, pause_signal.reason)
    return Outcome.PAUSED
