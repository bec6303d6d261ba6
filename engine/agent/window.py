"""Keeps a request within the model's context window. No stored content is deleted."""

from engine.agent.run import ExecutionError, Run
from engine.agent.summaries import summarise_turns
from engine.executions import events
from engine.llm import catalog
from engine.llm.tokens import BYTES_PER_TOKEN
from engine.models import Message, MessageRole, Reason
from engine.providers import ollama

# The rest is for the reply, and for the error in estimating tokens.
PROMPT_CONTEXT_FRACTION = 0.75
REPLY_TOKENS = 500
TRUNCATED_RESULT_BYTES = 300
TRUNCATION_THRESHOLD_BYTES = 2 * TRUNCATED_RESULT_BYTES


def fit_context_window(run: Run) -> None:
    if not catalog.is_context_window_known(run.slot):
        run.lease.run_coroutine(catalog.fetch_context_window(run.slot.model))
    context_tokens, history = catalog.get_context_window(run.slot), run.history
    fixed_tokens = sum(run.get_prompt_blocks().values()) - history.tokens
    window_tokens = context_tokens or catalog.DEFAULT_CONTEXT_TOKENS
    max_tokens = max(
        int(window_tokens * PROMPT_CONTEXT_FRACTION) - fixed_tokens,
        (window_tokens - fixed_tokens) // 2,
    )
    if history.tokens <= min(max_tokens, window_tokens - fixed_tokens - REPLY_TOKENS):
        return
    # Fail before compacting, so that a message that can never fit leaves the history intact.
    _require_window_capacity(
        run, context_tokens, fixed_tokens + history.count_tokens([history.current_user_message])
    )
    compact_history(run, max_tokens)
    _require_window_capacity(run, context_tokens, sum(run.get_prompt_blocks().values()))


def compact_history(run: Run, max_tokens: int) -> bool:
    """Shrink the history well below `max_tokens`, so that later requests share a cached prefix."""
    history, initial_tokens = run.history, run.history.tokens
    _truncate_results(run, len(history.rows) - len(history.get_current_turn()), max_tokens // 2)
    if history.tokens > max_tokens * 3 // 4:
        *earlier_turns, current_turn = history.split_turns()
        retained_tokens = history.count_tokens(current_turn)
        while (
            earlier_turns
            and (retained_tokens := retained_tokens + history.count_tokens(earlier_turns[-1]))
            <= max_tokens // 4
        ):
            earlier_turns.pop()
        summarise_turns(run, earlier_turns, max_tokens // 4)
    _truncate_results(run, len(history.rows), max_tokens, is_minimal=True)
    run.refresh_tools()
    return history.tokens < initial_tokens


def _truncate_results(
    run: Run, end_index: int, target_tokens: int, *, is_minimal: bool = False
) -> None:
    """Truncate tool results and call arguments in the rows before `end_index`, oldest first."""
    history, byte_limits = run.history, {}
    for index, row in enumerate(history.rows[:end_index]):
        size_bytes = len(
            (row.prompt_content if row.role == MessageRole.TOOL else row.prompt_calls).encode()
        )
        if size_bytes > TRUNCATION_THRESHOLD_BYTES:
            if (excess_bytes := (history.tokens - target_tokens) * BYTES_PER_TOKEN) <= 0:
                break
            retained_bytes = (
                size_bytes - excess_bytes - TRUNCATED_RESULT_BYTES
                if is_minimal and row.tool_call_id
                else 0
            )
            byte_limits[row.position] = max(TRUNCATED_RESULT_BYTES, retained_bytes)
            history.truncate_row(index, byte_limits[row.position])
    if byte_limits:
        with run.open_checkpoint() as writer:
            for size_bytes in set(byte_limits.values()):
                positions = [
                    position for position in byte_limits if byte_limits[position] == size_bytes
                ]
                Message.objects.filter(chat=run.chat, position__in=positions).update(
                    max_sent_bytes=size_bytes
                )
            narration = "Shortened earlier tool calls to fit the context"
            writer.emit_event(run.execution, events.HistoryTrimmed(), narration)


def _require_window_capacity(run: Run, context_tokens: int | None, required_tokens: int) -> None:
    """Raise if `required_tokens` exceeds `window`. Some servers would truncate silently."""
    if context_tokens and (required_tokens := required_tokens + REPLY_TOKENS) > context_tokens:
        hint = "Shorten the message, or choose a model with a larger window."
        if ollama.get_loaded_window(run.slot.model) == context_tokens:
            hint = ollama.CONTEXT_LENGTH_HINT
        raise ExecutionError(
            Reason.TOO_LONG,
            f"This turn needs about {required_tokens:,} tokens, "
            f"and the window of {run.slot.model.name} "
            f"holds {context_tokens:,}. {hint}",
        )
