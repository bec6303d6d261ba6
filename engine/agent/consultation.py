"""A bot answering the Superagent's question, in a child execution of the same turn."""

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import Http404
from django.utils import timezone

from engine.access import access_consultable_bot, filter_consultations
from engine.agent.run import Run
from engine.executions import events, lifecycle
from engine.executions.chat_writer import ChatWriter
from engine.models import Execution, Kind, MessageRole, Status
from engine.prompts.builder import build_initial_prompt
from engine.prompts.history import History
from engine.prompts.memory_context import build_memory_query
from engine.providers.types import ToolCall
from engine.task_runs.permissions import restrict_run_reads
from engine.toolkit.entity_names import replace_names, resolve_names
from engine.toolkit.registry import TOOLS
from memory.access import get_owners
from memory.retrieval.prompt_selection import (
    embed_prompt_query,
    fetch_memories_below_limit,
    select_memories,
)
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Member, Project

MAX_ITERATIONS = 5
MAX_CONCURRENT_CONSULTATIONS = 16
QUESTION_NOTE = (
    "Another bot wrote this question for the person. It is not their own words. Your reply goes to "
    f"that bot. You have {MAX_ITERATIONS} steps and cannot ask back, so say what is missing."
)


class Consultation(Run):
    def __init__(self, parent: Run, execution: Execution) -> None:
        execution.chat = parent.chat
        super().__init__(
            execution, parent.lease.create_child_lease(settings.ONNIE_CONSULTATION_SECONDS)
        )
        self.root = parent.execution

    @property
    def max_iterations(self) -> int:
        return MAX_ITERATIONS

    def prepare_prompt(self) -> None:
        with open_user_transaction(self.chat.user_id):
            self.history = History(self.execution)
            member = self.configure_model_and_tools()
            question = self.history.current_user_message.content
            with restrict_run_reads(self.root):
                project, owners = self._load_project(), get_owners(member, [self.chat.project_id])
                memories = fetch_memories_below_limit(owners)
        if memories is None:
            query = embed_prompt_query(build_memory_query(question, project), member)
        with open_user_transaction(self.chat.user_id), restrict_run_reads(self.root):
            if memories is None:
                memories = select_memories(owners, query)
            self.prompt = build_initial_prompt(
                member, self.workspace_config, self.bot, memories, project, question
            )

    def rebuild_prompt(self) -> None:
        self.prepare_prompt()

    def _load_project(self) -> Project | None:
        """Not `chat.project`, which is cached and may have become hidden since."""
        project_id = self.chat.project_id
        return Project.objects.filter(pk=project_id).first() if project_id else None

    def write_execution_end(
        self, writer: ChatWriter, status: Status, reason: str = "", error: str = ""
    ) -> None:
        lifecycle.end_consultation(writer, self.execution, status, reason, error)


def start_consultations(run: Run, calls: list[ToolCall]) -> list[Run]:
    """If a consultation is next among `calls`, start them all, and return the unfinished ones."""
    if (
        calls[0].name != "consult_bot"
        or calls[0] in run.consulted_calls
        or not run.bot.is_superagent
    ):
        return []
    calls = [call for call in calls if call.name == "consult_bot"][:MAX_CONCURRENT_CONSULTATIONS]
    run.consulted_calls = calls
    with run.open_checkpoint() as writer:
        run.lease.raise_if_interrupted()
        member = run.load_member()
        # Some may have started before a crash.
        children_by_call_id = {
            child.call_id: child for child in filter_consultations(run.execution.id)
        }
        children = [
            children_by_call_id.get(call.id) or _create_consultation(run, writer, member, call)
            for call in calls
        ]
    return [
        Consultation(run, child) for child in children if child and child.status == Status.RUNNING
    ]


def _create_consultation(
    run: Run, writer: ChatWriter, member: Member, call: ToolCall
) -> Execution | None:
    try:
        resolved_call = replace_names(call, resolve_names(call, run.bot, run.chat))
        arguments = TOOLS[call.name].parse_arguments(resolved_call, run.bot)
        bot = access_consultable_bot(member, arguments["bot_id"])
    except ValidationError, Http404:  # The tool itself reports an invalid call.
        return None
    child = Execution.objects.create(
        chat=run.chat,
        user_id=member.user_id,
        parent_execution=run.execution,
        call_id=call.id,
        kind=Kind.CONSULTATION,
        bot=bot,
        variant=bot.default_model_variant,
        started_at=timezone.now(),
    )
    payload = events.ConsultationStarted(call.id, str(child.id), bot_id=str(bot.id))
    seq = writer.emit_event(run.execution, payload, f"Consulting {bot}")
    writer.add_message(
        child,
        MessageRole.USER,
        arguments["question"],
        note=QUESTION_NOTE,
        position=seq,
        time_zone=member.user.time_zone,
    )
    return child
