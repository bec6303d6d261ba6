"""Read and write permissions on memories, for a member or a run that acts as one."""

from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from memory.models import Contribution, Memory, Scope
from workspaces.access import filter_untrashed, require_unrestricted
from workspaces.db.transactions import execute_prepared
from workspaces.models import Member, Project

_PROJECTS_WITH_MEMORIES_SQL = """
    SELECT id FROM workspaces_projects WHERE workspace_id = %(workspace)s AND trashed_at IS NULL
    AND id IN (SELECT project_id FROM engine_project_memory WHERE workspace_id = %(workspace)s)
"""


class Owners(NamedTuple):
    """Whose memories a search covers. Each of `ids` is a value of `Memory.owner_id`."""

    workspace_id: UUID
    ids: list[UUID]


def get_personal_owner_id(member: Member) -> UUID | None:
    """Return the member's user id, or None in a Task run, whose output is shared."""
    return None if member.bot_context and member.bot_context.unattended else member.user_id


def get_owners(member: Member, project_ids: Iterable[UUID | None] = (), scope: str = "") -> Owners:
    """Return the workspace, `project_ids` and the user, or those of them that have `scope`."""
    ids_by_scope: dict[str, Iterable[UUID | None]] = {
        Scope.WORKSPACE: [member.workspace_id],
        Scope.PROJECT: project_ids,
        Scope.USER: [get_personal_owner_id(member)],
    }
    memory_ids = [
        id
        for scope_key, memory_ids in ids_by_scope.items()
        if scope in ("", scope_key)
        for id in memory_ids
        if id
    ]
    return Owners(member.workspace_id, memory_ids)


def list_project_ids_with_memories(member: Member) -> list[UUID]:
    rows = execute_prepared(_PROJECTS_WITH_MEMORIES_SQL, workspace=member.workspace_id)
    return [id for (id,) in rows]


def filter_visible_memories(member: Member) -> QuerySet[Memory]:
    """The memories of a project in the trash are hidden until it is restored."""
    project_ids = filter_untrashed(Project, member).values("id")
    has_owner = Q(owner_id__in=get_owners(member).ids) | Q(owner_id__in=project_ids)
    return Memory.objects.filter(has_owner, workspace=member.workspace_id)


def filter_contributed_ids(member: Member) -> QuerySet[Contribution, UUID]:
    return Contribution.objects.filter(user=member.user_id).values_list("memory_id", flat=True)


def is_memory_author(member: Member, memory: Memory) -> bool:
    return not memory.is_shared or filter_contributed_ids(member).filter(pk=memory.id).exists()


def require_edit_permission(member: Member, memory: Memory) -> None:
    if memory.is_shared:
        member.require_writer()
    if not (member.is_editor or is_memory_author(member, memory)):
        raise PermissionDenied(
            "Only editors and admins can change or delete a memory that someone else shared. "
            "You can replace it with a new one."
        )
    require_unrestricted(member, f"Change or delete the memory “{memory}”")
