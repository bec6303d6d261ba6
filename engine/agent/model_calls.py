"""Requests a model reply, within the budget and the context window, and stores it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from django.db import transaction
from msgspec.structs import replace

from engine import metrics
from engine.agent.admission import admit_call, build_model_call
from engine.agent.retries import narrate_retry, wait_to_retry
from engine.agent.run import ExecutionError, Outcome, Run
from engine.agent.window import compact_history, fit_context_window
from engine.billing.ledger import ModelCall
from engine.executions import events
from engine.executions.audience import build_memory_sources, build_project_sources
from engine.executions.chat_writer import ChatWriter
from engine.executions.untrusted import unescape_json
from engine.models import LedgerEntry, MessageRole, Reason, Status
from engine.providers.client import stream_reply
from engine.providers.types import ProviderError, Reply, Request, ToolsUnsupportedError
from engine.toolkit.wrapped_calls import unwrap_call
from engine.worker.delta_publisher import DeltaPublisher
from workspaces.db.transactions import open_user_transaction

# After an overflow the assumed context window is known to be wrong, so little history is kept.
MAX_HISTORY_TOKENS_AFTER_OVERFLOW = 4000

type ReplyStore = Callable[[Run, Reply], Outcome]


def request_reply(run: Run) -> Reply:
    """The reply is `run.unstored_reply` until a checkpoint records it."""
    fit_context_window(run)
    attempt_counter, is_compacted = count(1), False
    while True:
        try:
            run.unstored_reply = _stream_reply(run)
        except ProviderError as error:
            run.lease.publisher = run.model_call = None
            metrics.increment_counter("model_failures")
            if isinstance(error, ToolsUnsupportedError) and run.tools:
                run.disable_tools()
                narrate_retry(run, "This model cannot call tools, so it answers without them.")
            elif not error.is_overflow:
                wait_to_retry(run, error, next(attempt_counter))
            elif not is_compacted and _compact_history(run):
                is_compacted = True
                narrate_retry(run, "Trying again with a shorter history.")
            else:
                raise ExecutionError(Reason.TOO_LONG, str(error)) from error
        else:
            return run.unstored_reply


def _compact_history(run: Run) -> bool:
    has_earlier_turns = len(run.history.split_turns()) > 1
    return (
        compact_history(run, min(run.history.tokens // 2, MAX_HISTORY_TOKENS_AFTER_OVERFLOW))
        or has_earlier_turns
    )


def _stream_reply(run: Run) -> Reply:
    run.lease.raise_if_interrupted()
    if (call := run.model_call) is None:
        admit_call(run, call := build_model_call(run))
        run.model_call = call
    call.blocks = run.get_prompt_blocks()  # The history may have been compacted since.
    request = Request(
        run.prompt.text, run.history.build_messages(), run.tools, call.max_output_tokens
    )
    is_visible = run.execution is run.root
    run.lease.publisher = publisher = DeltaPublisher(
        run.chat.id, run.execution.id, run.last_seq, is_visible=is_visible
    )
    try:
        with call.track_request(lambda: publisher.text):
            stream = stream_reply(run.slot.model, request, publisher.add_delta)
            reply = run.lease.run_coroutine(stream)
    finally:
        started_at, first_delta_at = run.execution.started_at, publisher.first_delta_at
        if is_visible and started_at and first_delta_at and not run.iteration_count:
            metrics.observe_duration("first_token", started_at, first_delta_at)
    unwrapped_calls = (unwrap_call(tool_call, run.tool_set) for tool_call in reply.tool_calls)
    calls = [
        replace(tool_call, arguments=unescape_json(tool_call.arguments))
        for tool_call in unwrapped_calls
    ]
    return replace(reply, tool_calls=calls)


def store_reply(run: Run, reply: Reply) -> Outcome:
    """Store `reply`. Without tool calls it also ends `run`, or a resumed run would repeat it."""
    with run.open_checkpoint() as writer:
        record_reply(run, writer, reply)
        if reply.tool_calls:
            return Outcome.CONTINUE
        _report_empty_reply(run, writer, reply)
        run.write_execution_end(writer, Status.COMPLETED)
        return Outcome.ANSWERED


def settle_reply(run: Run, writer: ChatWriter, reply: Reply) -> LedgerEntry:
    """Bill `reply`, and record the sources that its prompt had."""
    run.lease.publisher = None
    assert run.model_call
    writer.extra_writes += run.model_call.build_settlement(reply)
    transaction.on_commit(run.clear_model_call)
    writer.add_sources(build_memory_sources(run.prompt.memories, is_recalled=False))
    writer.add_sources(build_project_sources([run.chat.project_id]))
    return run.model_call.entry


def record_reply(run: Run, writer: ChatWriter, reply: Reply) -> None:
    execution, entry = run.execution, settle_reply(run, writer, reply)
    if reply.text or reply.tool_calls:
        narration = (
            "The reply was cut off" if reply.cut_off else "Replied" if reply.text else "Chose tools"
        )
        payload_class = events.Replied if execution is run.root else events.ConsultationReplied
        token_count = entry.input_tokens + entry.output_tokens
        payload = payload_class(reply.cut_off, token_count, float(entry.credits))
        seq = writer.emit_event(execution, payload, narration)
        writer.add_message(
            execution,
            MessageRole.ASSISTANT,
            reply.text,
            position=seq,
            calls=reply.tool_calls,
            provider_state=reply.provider_state,
        )
    for call in reply.tool_calls:
        narration = run.tool_set.narrate_call(call, run.chat.workspace_id)
        writer.emit_event(execution, events.ToolCalled(call.id, call.name), narration)


@contextmanager
def preserve_reply_on_error(run: Run, store: ReplyStore) -> Iterator[None]:
    """If the block raises, store a reply that was already received, or at least bill it."""
    try:
        yield
    except Exception:
        if run.model_call and run.unstored_reply:
            _store_or_bill_reply(run, run.model_call, run.unstored_reply, store)
        elif run.model_call and not run.model_call.is_sent:
            run.model_call.cancel_charge()
        raise


def _store_or_bill_reply(run: Run, call: ModelCall, reply: Reply, store: ReplyStore) -> None:
    with open_user_transaction(run.chat.user_id):
        if LedgerEntry.objects.filter(pk=call.entry.id, reserved_until=None).exists():
            run.unstored_reply = None  # The commit succeeded; only its acknowledgement was lost.
            return
    try:
        store(run, reply)
    except Exception:
        call.settle_charge(reply)
        raise


def _report_empty_reply(run: Run, writer: ChatWriter, reply: Reply) -> None:
    """Emit `empty_reply` if `reply` has no text, or the turn would seem to end for no reason."""
    if not reply.text.strip():
        cause_text = (
            "ran out of room before it wrote a reply" if reply.cut_off else "sent an empty reply"
        )
        writer.emit_event(
            run.execution, events.ReplyEmpty(reply.cut_off), f"The model {cause_text}."
        )
