"""One worker thread's view of an execution: claimed once, and fenced on every write."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Self
from uuid import UUID

import msgspec
from django.db import OperationalError
from django.db.models.functions import Now
from django.http import Http404

from engine import metrics
from engine.billing import ledger
from engine.executions import lifecycle
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.llm.slots import NO_MODEL_MESSAGE, resolve_slot
from engine.llm.tokens import BYTES_PER_TOKEN
from engine.models import Bot, Chat, Execution, Kind, MessageRole, Reason, Status, Tier
from engine.models.bots import BOT_UNAVAILABLE_MESSAGE
from engine.prompts.history import History
from engine.prompts.system_message import Prompt
from engine.prompts.workspace_config import load_workspace_config
from engine.providers.types import Reply, ToolCall
from engine.worker.lease import Lease, LeaseLost, StopRequested
from engine.worker.lease_manager import LEASE_DURATION, lease_manager
from engine.worker.priority import mark_interactive_run, wait_for_interactive_runs
from workspaces.db.prepared import Select, WriteStatement, execute_writes, fetch_instances
from workspaces.db.transactions import (
    LOCK_TIMEOUT_MS,
    generate_retry_delays,
    is_lock_timeout,
    open_user_transaction,
)
from workspaces.models import BotContext, Member, Project

MAX_ITERATIONS_BY_TIER = {Tier.FAST: 20, Tier.PRO: 30}
NOT_A_MEMBER_MESSAGE = "You are no longer a member of this workspace."


class ExecutionError(Exception):
    """Ends a run as failed. `message` is shown to the run's owner."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Outcome(Enum):
    """How a step of the agent loop ends. Each but `CONTINUE` has also ended the execution."""

    CONTINUE = auto()
    ANSWERED = auto()
    PAUSED = auto()  # For the owner's input or approval.
    CAPPED = auto()  # At `max_iterations`.
    FAILED = auto()


# The lock holder may be frozen. An execution that stays unclaimed is offered by the next sweep.
_LOCK_CLAIMABLE_EXECUTION_QUERY = Select(
    """
    SELECT {execution}, {chat}, {bot}, {project},
    EXISTS (SELECT FROM engine_chats WHERE id = chat.id FOR NO KEY UPDATE SKIP LOCKED)
    FROM engine_executions AS execution
    JOIN engine_chats AS chat ON chat.id = execution.chat_id
    LEFT JOIN engine_bots AS bot ON bot.id = chat.bot_id
    LEFT JOIN workspaces_projects AS project ON project.id = chat.project_id
    WHERE execution.id = %s AND claimable FOR NO KEY UPDATE OF execution SKIP LOCKED
    """,
    execution=Execution,
    chat=Chat,
    bot=Bot,
    project=Project,
)
_CLAIM_SQL = """
    UPDATE engine_executions SET claimable = false, worker = %s, fence = fence + 1,
    lease_expires_at = statement_timestamp() + %s WHERE id = %s RETURNING fence
"""
# The chat is locked first, as by all writers. The execution's lock makes the sweep skip it.
_LOCK_LEASED_CHAT_QUERY = Select(
    """
    SELECT {chat}, stop_requested FROM engine_executions AS execution
    JOIN engine_chats AS chat ON chat.id = execution.chat_id
    WHERE execution.id = %s AND fence = %s FOR NO KEY UPDATE OF chat, execution
    """,
    chat=Chat,
    defer={"chat.overview", "chat.summary", "chat.memory_ids"},
)


class Run(ABC):
    history: History
    prompt: Prompt

    def __init__(self, execution: Execution, lease: Lease) -> None:
        self.execution, self.lease = execution, lease
        self.root = execution  # The execution that the lease is on.
        self.chat = execution.chat
        self.last_seq = self.chat.last_seq
        self.has_budget_warning = self._is_configured = False
        self.consulted_calls: list[ToolCall] = []  # Calls whose consultations have run.
        self.unstored_reply: Reply | None = None  # Received, but in no committed checkpoint yet.
        # For the next reply, or the unstored one. Its ledger row is committed.
        self.model_call: ledger.ModelCall | None = None

    @property
    def is_unattended(self) -> bool:
        return self.root.kind == Kind.TASK_RUN

    @property
    def bot(self) -> Bot:
        bot = self.execution.bot if self.execution.parent_execution_id else self.chat.bot
        if bot is None or not bot.is_available:
            raise ExecutionError(Reason.NO_BOT, BOT_UNAVAILABLE_MESSAGE)
        return bot

    @classmethod
    def claim(cls, lease: Lease, user_id: UUID, *, is_swept: bool) -> Self | None:
        """Claim the execution of `lease`. Return None if it is claimed already or has ended."""
        with mark_interactive_run(), open_user_transaction(user_id):
            if not (rows := _LOCK_CLAIMABLE_EXECUTION_QUERY.fetch(lease.execution_id)):
                return None
            [(execution, execution.chat, execution.chat.bot, project, has_chat_lock)] = rows
            if project:  # Assigning None would erase the id of a hidden project.
                execution.chat.project = project
            run = cls(execution, lease)
            run.history, writes = History(execution), []
            # Sharing this transaction saves a commit. If that crashes, the claim is rolled back
            # and swept, and the next claim commits first, so that the crashes are counted.
            # The prompt may write to the chat, whose lock must not be awaited after this one.
            is_first_claim = not is_swept and execution.worker is None
            if is_first_claim and has_chat_lock and not run.is_unattended:
                with suppress(ExecutionError):  # `prepare_prompt` raises it again.
                    writes = run.start_prompt()
            parameters = (lease_manager.worker_id, LEASE_DURATION, execution.id)
            [(execution.fence,)] = execute_writes(*writes, WriteStatement(_CLAIM_SQL, parameters))
        lease.fence = execution.fence
        if execution.fence == 1 and execution.started_at:
            metrics.observe_duration("queue_wait", execution.started_at)
        return run

    def start_prompt(self) -> list[WriteStatement]:
        """Do the part of `prepare_prompt` that needs no embedding. Return what to write."""
        return []

    @abstractmethod
    def prepare_prompt(self) -> None:
        """Load the model, tools and prompt, with the current permissions of the run's owner."""

    @abstractmethod
    def rebuild_prompt(self) -> None:
        """Replace `prompt`. Call this if `is_prompt_outdated`."""

    @property
    def is_prompt_outdated(self) -> bool:
        """Whether someone may have lost access to a part of the prompt since it was built."""
        return self._prompt_access_revision != self.workspace_config.access_revision

    def configure_model_and_tools(self) -> Member:
        member = self.load_member()
        if (slot := resolve_slot(self.chat.tier, self.execution.variant)) is None:
            raise ExecutionError(Reason.NO_MODEL, NO_MODEL_MESSAGE)
        self.slot, self._is_configured = slot, True
        self._member, self._has_tool_calls = member, slot.calls_tools
        self.tool_set = self.workspace_config.tool_set
        self._prompt_access_revision = self.workspace_config.access_revision
        self.refresh_tools()
        return member

    def refresh_tools(self) -> None:
        is_long_chat = self.history.is_compacted
        offered_specs = self.tool_set.get_offered_specs(
            self.bot, self._member, is_long_chat=is_long_chat
        )
        self.tools = offered_specs if self._has_tool_calls else []
        self.tool_tokens = len(msgspec.json.encode(self.tools)) // BYTES_PER_TOKEN

    def disable_tools(self) -> None:
        self._has_tool_calls = False
        self.refresh_tools()

    def load_member(self) -> Member:
        """Reload the member and the budgets. Both can change between two tool calls."""
        chat = self.chat
        if self._is_configured and not self.bot.is_superagent:  # Reload `allowed_tools` too.
            bots = fetch_instances(Bot, "WHERE id = %s AND trashed_at IS NULL", self.bot.id)
            self.bot.is_active = any(bot.is_active for bot in bots)
            self.bot.allowed_tools = bots[0].allowed_tools if bots else []
        bot = self.bot
        try:
            member, self.workspace_config = load_workspace_config(chat.user_id, chat.workspace_id)
        except Http404:
            raise ExecutionError(Reason.NOT_A_MEMBER, NOT_A_MEMBER_MESSAGE) from None
        member.bot_context = BotContext(bot.id, self.root.id, self.is_unattended, bot.is_superagent)
        if self._is_configured and member.role != self._member.role:
            self._member = member
            self.refresh_tools()
        self.budgets = self.workspace_config.get_applicable_budgets(chat.user_id, bot.id)
        return member

    def get_prompt_blocks(self) -> dict[str, int]:
        return self.prompt.tokens | {"tools": self.tool_tokens, "history": self.history.tokens}

    def clear_model_call(self) -> None:
        self.model_call = None

    @property
    def iteration_count(self) -> int:
        return sum(row.role == MessageRole.ASSISTANT for row in self.history.get_current_turn())

    @property
    def max_iterations(self) -> int:
        return MAX_ITERATIONS_BY_TIER[Tier(self.chat.tier)]

    @contextmanager
    def open_checkpoint(self, **timeouts_ms: int) -> Iterator[ChatWriter]:
        """Open a transaction that commits only if this worker still holds the lease."""
        if self.is_unattended:
            wait_for_interactive_runs()
        with (
            open_user_transaction(self.chat.user_id, **timeouts_ms),
            open_chat_writer([self._lock_chat()]) as writer,
        ):
            yield writer
        self.history.extend(
            message for message in writer.messages if message.execution_id == self.execution.id
        )
        self.last_seq, self.unstored_reply = writer.last_seq, None

    def retry_checkpoint[T](self, write: Callable[[ChatWriter], T]) -> T:
        """Call `write` in a checkpoint. While a row is locked, wait without a connection."""
        retry_delays = generate_retry_delays()
        while True:
            try:
                with self.open_checkpoint(lock_timeout=LOCK_TIMEOUT_MS) as writer:
                    return write(writer)
            except OperationalError as error:
                if not is_lock_timeout(error):
                    raise
            self.lease.run_coroutine(asyncio.sleep(next(retry_delays)))

    def end_execution(self, status: Status, reason: str = "", error: str = "") -> None:
        with self.open_checkpoint() as writer:
            self.write_execution_end(writer, status, reason, error)

    def release_lease(self, *, has_crashed: bool) -> None:
        """Make the run claimable. If `has_crashed`, leave it to the sweep, which counts it."""
        with self.open_checkpoint():
            executions = Execution.objects.filter(pk=self.execution.id)
            executions.update(claimable=not has_crashed, lease_expires_at=Now())
            if not has_crashed:
                lifecycle.enqueue_execution(self.execution)

    def write_execution_end(
        self, writer: ChatWriter, status: Status, reason: str = "", error: str = ""
    ) -> None:
        lifecycle.end_execution(writer, self.execution, status, reason, error)

    def _lock_chat(self) -> Chat:
        for chat, stop_requested in _LOCK_LEASED_CHAT_QUERY.fetch(self.root.id, self.lease.fence):
            if stop_requested:
                self.lease.interrupt_run(StopRequested)
            return chat  # type: ignore[no-any-return]
        raise LeaseLost
