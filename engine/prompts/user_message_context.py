"""The context that a user message adds: a project, skills, and its resolved mentions."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any
from uuid import UUID

from engine.executions.untrusted import wrap_untrusted_text
from engine.models import Bot, Change, Chat, Execution, Skill
from engine.prompts.matching import PhraseMatcher
from engine.prompts.task_results import format_task_results
from engine.prompts.workspace_config import WorkspaceConfig
from workspaces.access import filter_untrashed, filter_workspace_members
from workspaces.models import Member, Project
from workspaces.rendering.mentions import MAX_MENTIONS, find_mentioned_entities
from workspaces.rendering.references import (
    find_reference_keys,
    format_reference,
    load_entities,
    strip_references,
)
from workspaces.visibility import get_project_ids

MAX_SKILLS_PER_MESSAGE = 10
_ADDRESS_PATTERN = re.compile(r"\bhttps?://\S+|(?<![\w.+-])[\w.+-]+@[\w-]+\.\S+")


@dataclass
class UserMessageContext:
    project: Project | None = None  # Set only if the chat's project changes.
    skills: list[Skill] = field(default_factory=list)
    note: str = ""
    mentioned_project_ids: set[UUID] = field(default_factory=set)  # Of the entities in `note`.


def resolve_message_context(
    member: Member,
    config: WorkspaceConfig,
    bot: Bot,
    chat: Chat,
    text: str,
    loaded_skill_ids: set[UUID],
) -> UserMessageContext:
    member_names = (
        [str(workspace_member) for workspace_member in filter_workspace_members(member)]
        if "@" in text
        else []
    )
    mentions = find_mentioned_entities(chat.workspace_id, text, member_names)
    reference_keys = find_reference_keys(text)[:MAX_MENTIONS]
    entities_by_reference = load_entities(reference_keys, chat.workspace_id)
    referenced_entities = [
        entities_by_reference[reference_key]
        for reference_key in reference_keys
        if reference_key in entities_by_reference
    ] + mentions
    plain_text = _ADDRESS_PATTERN.sub(" ", strip_references(text))
    matcher = PhraseMatcher(plain_text)
    # A word inside another entity's name, as in "@Legal Reviewer", does not match a project.
    other_names = [*config.bot_names, *member_names, *map(str, referenced_entities)]
    named_ids = _find_named_projects(config.project_names, other_names, matcher)
    unloaded_skills = [
        skill for skill in config.get_allowed_skills(bot) if skill.id not in loaded_skill_ids
    ]
    # Other bots are hidden from an Onniebot.
    visible_mentions = [
        entity for entity in mentions if bot.is_superagent or not isinstance(entity, Bot)
    ]
    return UserMessageContext(
        # A Task's thread stays in the Task's project.
        project=None
        if chat.task_id
        else _select_new_project(member, chat, referenced_entities, named_ids),
        skills=match_skills(unloaded_skills, matcher),
        note=wrap_untrusted_text(
            "\n".join(f"@{entity} is {format_reference(entity)}." for entity in visible_mentions)
        ),
        mentioned_project_ids=get_project_ids(visible_mentions),
    )


def match_skills(skills: list[Skill], matcher: PhraseMatcher) -> list[Skill]:
    keyword_hit_counts = {
        skill: sum(any(matcher.find_all(keyword)) for keyword in skill.keywords) for skill in skills
    }
    matched_skills = sorted(
        (skill for skill in keyword_hit_counts if keyword_hit_counts[skill]),
        key=lambda skill: -keyword_hit_counts[skill],
    )
    return matched_skills[:MAX_SKILLS_PER_MESSAGE]


def _select_new_project(
    member: Member, chat: Chat, referenced_items: list[Any], named_ids: list[UUID]
) -> Project | None:
    """Prefer `referenced_items` to `named_ids`; of several, the current project, or the first."""
    project_ids = (
        entity.id if isinstance(entity, Project) else getattr(entity, "project_id", None)
        for entity in referenced_items
    )
    candidate_ids = list(filter(None, project_ids)) or named_ids
    if not candidate_ids or chat.project_id in candidate_ids:
        return None
    return filter_untrashed(Project, member).filter(pk=candidate_ids[0]).first()


def _find_named_projects(
    projects: dict[UUID, str], other_names: list[str], matcher: PhraseMatcher
) -> list[UUID]:
    """Return project ids in order of occurrence. "Apollo" does not match inside "Apollo Two"."""
    names = [*projects.items(), *((None, name) for name in other_names)]
    spans = [(*span, id) for id, name in names for span in matcher.find_all(name)]
    spans.sort(key=lambda span: (span[0], -span[1]))
    covered_ends = accumulate((end_index for _, end_index, _ in spans), max, initial=0)
    spans_with_ends = zip(spans, covered_ends, strict=False)
    return [
        id for (_, end_index, id), covered_end in spans_with_ends if id and end_index > covered_end
    ]


def format_unreported_changes(execution: Execution, cutoff_time: datetime | None) -> str:
    """Describe the undone changes, earlier attempts and Task results that the history omits."""
    changes = Change.objects.filter(execution__chat=execution.chat_id).defer("writes")
    undone_changes = changes.filter(undone_at__gt=cutoff_time) if cutoff_time else changes.none()
    inherited_changes = changes.filter(execution=execution, undone_at=None)
    lines = [
        f"{'The person undid this' if change.undone_at else 'An earlier try did this already'}: "
        + wrap_untrusted_text(f"{change.summary} {change.reference}")
        for change in (undone_changes | inherited_changes)[:MAX_MENTIONS]
    ]
    return "\n".join([*lines, *format_task_results(execution, cutoff_time)])
