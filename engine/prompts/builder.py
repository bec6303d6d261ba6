"""Builds a run's prompt at the start of its turn.

Each `onnie_md` and skill is checked against Postgres on every turn, so an edit applies at once in
every process. The overview and the members are a snapshot, because changes would invalidate the
prompt cache.
"""

from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from engine.executions import events
from engine.executions.audience import build_project_sources
from engine.executions.chat_writer import ChatWriter
from engine.llm.tokens import BYTES_PER_TOKEN
from engine.models import Bot, Execution, Message, Skill
from engine.prompts.bot_directory import DELEGATION_INSTRUCTIONS
from engine.prompts.history import History
from engine.prompts.matching import PhraseMatcher
from engine.prompts.member_list import build_member_list
from engine.prompts.memory_context import MemoryContext, format_memory_block
from engine.prompts.overview import get_prompt_overview, has_restricted_items
from engine.prompts.system_message import Prompt, build_prompt, format_guidance
from engine.prompts.user_message_context import (
    UserMessageContext,
    format_unreported_changes,
    match_skills,
    resolve_message_context,
)
from engine.prompts.workspace_config import WorkspaceConfig
from memory.embeddings.types import Query
from memory.retrieval.prompt_selection import SelectedMemory
from workspaces.db.prepared import build_update, execute_writes
from workspaces.models import Member, Project


def _load_skill_texts(ids: set[UUID]) -> dict[UUID, str]:
    skills = Skill.objects.filter(pk__in=ids).only("name", "body").order_by("key") if ids else ()
    return {skill.id: format_guidance("Skill", skill.name, skill.body) for skill in skills}


def _build_snapshot(
    member: Member, config: WorkspaceConfig, bot: Bot, project_id: UUID | None
) -> str:
    """Return the text of `Chat.overview`. An Onniebot gets only the members."""
    overview = get_prompt_overview(member, config, project_id) if bot.is_superagent else ""
    return f"{build_member_list(member)}\n\n{overview}".strip()


def _assemble_prompt(
    member: Member,
    config: WorkspaceConfig,
    bot: Bot,
    project: Project | None,
    skills: list[str],
    overview: str,
    memory: str,
) -> Prompt:
    directory = config.directory + (f" {DELEGATION_INSTRUCTIONS}" if member.can_write else "")
    return build_prompt(
        bot,
        member,
        project=project,
        skills=skills,
        overview=overview,
        bots=directory if bot.is_superagent else "",
        memory=memory,
    )


def build_initial_prompt(
    member: Member,
    config: WorkspaceConfig,
    bot: Bot,
    memories: list[SelectedMemory],
    project: Project | None = None,
    text: str = "",
) -> Prompt:
    """Build the prompt for a first message `text`, without a chat to store state in."""
    matched_skills = {
        skill.id for skill in match_skills(config.get_allowed_skills(bot), PhraseMatcher(text))
    }
    project_id = project.id if project else None
    overview = _build_snapshot(member, config, bot, project_id)
    skills = list(_load_skill_texts(matched_skills).values())
    prompt = _assemble_prompt(
        member, config, bot, project, skills, overview, format_memory_block(memories)
    )
    return replace(prompt, memories=memories)


class PromptBuilder:
    """Builds in steps, so that the caller can embed `memory.query_text` between transactions.

    After `build`, if `has_pending_writes`, call `store_pending_writes` in a checkpoint. Most turns
    have none, and so need no lock.
    """

    def __init__(
        self,
        member: Member,
        config: WorkspaceConfig,
        bot: Bot,
        execution: Execution,
        history: History,
    ) -> None:
        self.member, self.config, self.bot = member, config, bot
        self.execution, self.history = execution, history
        self.chat = chat = execution.chat
        self._set_project(self._load_project())
        self.message_context = (
            self._resolve_message_context() if history.is_unanswered else UserMessageContext()
        )
        self._set_project(self.message_context.project or chat.project)
        self.memory = MemoryContext(member, chat, history)

    def build_next_prompt(self, context_tokens: int | None, memory_query: Query | None) -> Prompt:
        """`memory_query` is the embedded `memory.query_text`, if that is set."""
        history = self.history
        self.memory.update_selection(memory_query)
        if corrections := self.memory.new_corrections:
            history.annotate_user_message(history.current_user_message.note, corrections)
        self._unsaved_fields = ["memory_ids", "project_id"] if self.memory.is_newly_selected else []
        self._refresh_overview()
        if self._unsaved_fields and not self.has_pending_writes:
            self._save_chat()
        return replace(self._build_prompt(context_tokens), memories=self.memory.quoted_memories)

    @property
    def has_pending_writes(self) -> bool:
        return self.message_context != UserMessageContext() or bool(self.memory.new_corrections)

    def store_pending_writes(self, writer: ChatWriter) -> None:
        context, row = self.message_context, self.history.current_user_message
        stored_messages = Message.objects.filter(chat=self.chat, position=row.position)
        stored_messages.update(note=row.note, injected_ids=row.injected_ids)
        self._save_chat("skill_ids")
        writer.add_sources(build_project_sources(context.mentioned_project_ids))
        if project := context.project:
            narration = f"Working in {project}"
            writer.emit_event(self.execution, events.ProjectScoped(str(project.id)), narration)
        if context.skills:
            names = ", ".join(skill.name for skill in context.skills)
            narration = f"Loaded skill{'s' * (len(context.skills) > 1)} {names}"
            skill_keys = [skill.key for skill in context.skills]
            writer.emit_event(self.execution, events.SkillsLoaded(skill_keys), narration)

    def _load_project(self) -> Project | None:
        """Return the project of the chat or of its Task, unless that is trashed or hidden."""
        chat = self.chat
        if chat.task_id:  # The Task may have moved since its run started.
            return Project.objects.filter(tasks=chat.task_id, trashed_at=None).first()
        with suppress(Project.DoesNotExist):
            return chat.project if chat.project_id in self.config.project_names else None
        return None

    def _set_project(self, project: Project | None) -> None:
        if self.chat.project_id != (project and project.id):
            self.chat.overview, self.chat.memory_ids = "", None
        self.chat.project = project

    def _refresh_overview(self) -> None:
        chat, member = self.chat, self.member
        if chat.overview and chat.access_revision == self.config.access_revision:
            return
        if not chat.overview or has_restricted_items(chat.overview, member, chat.project_id):
            chat.overview = _build_snapshot(member, self.config, self.bot, chat.project_id)
        chat.access_revision = self.config.access_revision
        self._unsaved_fields += ["overview", "access_revision"]

    def _resolve_message_context(self) -> UserMessageContext:
        chat, history = self.chat, self.history
        loaded_ids = {*chat.skill_ids, *history.injected_ids}
        # Onnie's own message, which resumes after a delegation, selects no project or skill.
        text = "" if self.execution.origin_id else history.current_user_message.content
        context = resolve_message_context(
            self.member, self.config, self.bot, chat, text, loaded_ids
        )
        if chat.has_changes:
            changes_text = format_unreported_changes(self.execution, history.previous_turn_at)
            context.note = f"{context.note}\n{changes_text}".strip()
        matched_skills = [skill.id for skill in context.skills]
        if history.previous_turn_at is None and not history.summary:
            chat.skill_ids, matched_skills = chat.skill_ids + matched_skills, []
        history.annotate_user_message(context.note, matched_skills)
        return context

    def _build_prompt(self, context_tokens: int | None) -> Prompt:
        chat, allowed_skills = self.chat, self.config.get_allowed_skills(self.bot)
        loaded_ids = {*chat.skill_ids, *self.history.injected_ids}
        texts = _load_skill_texts(
            loaded_ids and loaded_ids & {skill.id for skill in allowed_skills}
        )
        self.history.set_injected_texts(texts | self.memory.corrections)
        initial_skills = [texts[id] for id in chat.skill_ids if id in texts]
        memory = format_memory_block(
            self.memory.selected_memories, context_tokens and context_tokens * BYTES_PER_TOKEN // 12
        )
        return _assemble_prompt(
            self.member, self.config, self.bot, chat.project, initial_skills, chat.overview, memory
        )

    def _save_chat(self, *field_names: str) -> None:
        values_by_field = {
            name: getattr(self.chat, name) for name in (*field_names, *self._unsaved_fields)
        }
        execute_writes(build_update(self.chat, values_by_field))
