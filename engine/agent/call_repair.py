"""Asks a model once to make a tool call that it wrote as text. That text is never executed."""

from engine.agent.model_calls import record_reply, settle_reply, store_reply
from engine.agent.run import Outcome, Run
from engine.agent.textual_calls import find_textual_call
from engine.executions import events
from engine.executions.chat_writer import ChatWriter
from engine.executions.untrusted import escape_tags, unescape_tags
from engine.models import Kind, MessageRole, Reason, Status
from engine.models.chats import decode_calls
from engine.providers.types import Reply
from workspaces.core.text import sanitize_text


def store_or_repair_reply(run: Run, reply: Reply) -> Outcome:
    if tool_name := _find_unexecuted_call(run, reply):
        return _repair_call(run, reply, tool_name)
    return store_reply(run, reply)


def _find_unexecuted_call(run: Run, reply: Reply) -> str | None:
    """Return the name of the tool that the final `reply` calls in its text."""
    if reply.tool_calls or not run.tools:
        return None
    rows = run.history.get_current_turn()
    made_calls = [call for row in rows for call in decode_calls(row.encoded_calls)]
    return find_textual_call(reply.text, run.tool_set, rows[0].content, made_calls)


def _repair_call(run: Run, reply: Reply, tool_name: str) -> Outcome:
    """Store `reply`, whose text calls `tool_name`. End `run` if it was asked to repair it."""
    is_first_attempt = not run.history.rows[-1].is_rejected
    cause_text = f"The model wrote a call to {tool_name} as text, so it did not run."
    with run.open_checkpoint() as writer:
        if is_first_attempt:
            _reject_reply(run, writer, reply, tool_name, f"{cause_text} Asking again.")
            return Outcome.CONTINUE
        if run.execution.kind in (Kind.TASK_RUN, Kind.CONSULTATION):
            # A Task or another bot would take the text for a result.
            _reject_reply(run, writer, reply, tool_name, cause_text)
            run.write_execution_end(writer, Status.FAILED, Reason.MODEL_ERROR, cause_text)
            return Outcome.FAILED
        record_reply(run, writer, reply)  # It stays visible, because it may be an example.
        narration = f"{cause_text} Retry, or choose a stronger model."
        writer.emit_event(run.execution, events.CallUnexecuted(tool_name), narration)
        run.write_execution_end(writer, Status.COMPLETED)
        return Outcome.ANSWERED


def _reject_reply(
    run: Run, writer: ChatWriter, reply: Reply, tool_name: str, narration: str
) -> None:
    """Store the text as the note of an empty message, where only the model's history reads it."""
    settle_reply(run, writer, reply)
    writer.add_message(
        run.execution,
        MessageRole.ASSISTANT,
        "",
        position=writer.emit_event(run.execution, events.ModelCallRetried(tool_name), narration),
        note=escape_tags(unescape_tags(sanitize_text(reply.text))),
        provider_state=reply.provider_state,
    )
