"""Prepares the prompt of a turn or a Task run, in as few transactions as possible."""

from contextlib import AbstractContextManager, nullcontext

from engine.agent.admission import plan_model_call
from engine.agent.run import ExecutionError, Run
from engine.executions import events
from engine.llm.catalog import get_context_window
from engine.models import Reason
from engine.prompts.builder import PromptBuilder
from engine.task_runs.permissions import restrict_run_reads
from engine.worker.priority import mark_interactive_run, wait_for_interactive_runs
from memory.embeddings.types import Query
from memory.retrieval.prompt_selection import embed_prompt_query
from workspaces.db.prepared import WriteStatement, build_inserts, execute_writes
from workspaces.db.transactions import open_user_transaction

MAX_CRASHES = 3
CRASHED_MESSAGE = "This turn was interrupted three times and has failed. Retry it."


class RootRun(Run):
    """A run that has its own lease: any but a consultation."""

    _builder: PromptBuilder | None = None

    def prepare_prompt(self) -> None:
        if (execution := self.execution).worker is not None:
            with self.open_checkpoint() as writer:  # Sockets may hold the previous worker's text.
                writer.emit_event(
                    execution, events.ExecutionResumed(), "Picking up after a restart"
                )
        self.lease.raise_if_interrupted()
        if execution.crashes >= MAX_CRASHES:
            raise ExecutionError(Reason.CRASHED, CRASHED_MESSAGE)
        self._complete_prompt()

    def rebuild_prompt(self) -> None:
        with open_user_transaction(self.chat.user_id):
            self.chat.refresh_from_db(fields=["project", "overview", "memory_ids"])
        self._builder = None
        self._complete_prompt()

    def _complete_prompt(self) -> None:
        execution = self.execution
        with self._apply_priority():
            if self._builder is None:
                with open_user_transaction(execution.user_id):
                    execute_writes(*self.start_prompt())
            builder = self._builder
            assert builder
            if (text := builder.memory.query_text) is not None:
                memory_query = embed_prompt_query(text, self.chat)  # With no connection held.
                with open_user_transaction(execution.user_id):
                    execute_writes(*self._finish_prompt(builder, memory_query))
        if builder.has_pending_writes:
            with self.open_checkpoint() as writer:
                builder.store_pending_writes(writer)
                writer.extra_rows += plan_model_call(self)

    def start_prompt(self) -> list[WriteStatement]:
        member, config = self.configure_model_and_tools(), self.workspace_config
        with restrict_run_reads(self.root):
            builder = PromptBuilder(member, config, self.bot, self.execution, self.history)
        self._builder = builder
        return self._finish_prompt(builder, None) if builder.memory.query_text is None else []

    def _finish_prompt(self, builder: PromptBuilder, query: Query | None) -> list[WriteStatement]:
        with restrict_run_reads(self.root):
            self.prompt = builder.build_next_prompt(get_context_window(self.slot), query)
        if builder.has_pending_writes or self.model_call:
            return []
        return build_inserts(plan_model_call(self))

    def _apply_priority(self) -> AbstractContextManager[None]:
        if self.is_unattended:
            wait_for_interactive_runs()
            return nullcontext()
        return mark_interactive_run()
