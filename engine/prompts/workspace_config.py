"""The workspace configuration that runs use, cached per process until its revision changes."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from uuid import UUID

from django.shortcuts import get_object_or_404

from engine.models import Bot, Budget, Skill
from engine.prompts.bot_directory import build_bot_directory
from engine.toolkit.mcp_tools import load_remote_tools
from engine.toolkit.tool_set import ToolSet
from workspaces.access import MEMBER_MODELS, MEMBER_SQL
from workspaces.db.prepared import Select, get_first_or_404
from workspaces.models import Member, Project, Visibility, Workspace

_MEMBER_WITH_REVISION_QUERY = Select(
    "SELECT {member}, {workspace}, {account}, (SELECT ARRAY[token, access_revision]"
    " FROM engine_config_revisions WHERE workspace_id = workspace.id)" + MEMBER_SQL,
    **MEMBER_MODELS,
)


@dataclass(frozen=True)
class WorkspaceConfig:
    """Shared between threads, so its contents must not be mutated."""

    tool_set: ToolSet
    skills: list[Skill]
    bot_names: list[str]
    directory: str
    budgets: list[Budget]
    access_revision: UUID | None  # See `ConfigRevision`.
    # These differ between members.
    project_names: dict[UUID, str] = field(default_factory=dict)
    has_private_projects: bool = False

    def get_allowed_skills(self, bot: Bot) -> list[Skill]:
        allowed_keys = None if bot.is_superagent else bot.allowed_skills
        return [skill for skill in self.skills if allowed_keys is None or skill.key in allowed_keys]

    def get_applicable_budgets(self, user_id: UUID, bot_id: UUID | None) -> list[Budget]:
        owner_keys = {(user_id, None), (None, bot_id), (None, None)}
        return [budget for budget in self.budgets if (budget.user_id, budget.bot_id) in owner_keys]


def load_workspace_config(user_id: UUID, workspace_id: UUID) -> tuple[Member, WorkspaceConfig]:
    """Return the `Member` for `user_id` and the cached config of `workspace_id`.

    Call before any write to the workspace.
    """
    row = get_first_or_404(_MEMBER_WITH_REVISION_QUERY.fetch(user_id, workspace_id))
    member, member.workspace, member.user, tokens = row
    revision, access_revision = tokens or (None, None)
    cache = _get_config_cache(workspace_id)
    if (config := cache.get((revision, user_id))) is None:
        # The config is read after its revision, so it can be newer than that, but never older.
        if (shared_config := cache.get((revision, None))) is None:
            cache.clear()
            shared_config = _read_shared_config(workspace_id, access_revision)
        config = _add_visible_projects(shared_config, workspace_id)
        # RLS hides all those rows from a member who was just removed. Do not cache that config.
        get_object_or_404(Workspace.objects.only("id"), pk=workspace_id)
        cache.update({(revision, None): shared_config, (revision, user_id): config})
    return member, config


@lru_cache(maxsize=256)
def _get_config_cache(workspace_id: UUID) -> dict[tuple[UUID | None, UUID | None], WorkspaceConfig]:
    """Keyed by the latest revision and a user id, which is None for the part that all share."""
    return {}


def _read_shared_config(workspace_id: UUID, access_revision: UUID | None) -> WorkspaceConfig:
    filters = {"workspace": workspace_id, "trashed_at": None}
    return WorkspaceConfig(
        ToolSet(load_remote_tools(workspace_id)),
        list(Skill.objects.filter(**filters).only("key", "name", "keywords").order_by("key")),
        list(Bot.objects.filter(**filters).values_list("name", flat=True)),
        build_bot_directory(workspace_id),
        list(Budget.objects.filter(workspace=workspace_id)),
        access_revision,
    )


def _add_visible_projects(config: WorkspaceConfig, workspace_id: UUID) -> WorkspaceConfig:
    projects = Project.objects.filter(workspace=workspace_id, trashed_at=None)
    rows = list(projects.values_list("id", "name", "visibility"))
    return replace(
        config,
        project_names={id: name for id, name, _ in rows},
        has_private_projects=any(visibility == Visibility.PRIVATE for *_, visibility in rows),
    )
