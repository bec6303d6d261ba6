"""Who can read a project's items. Row-level security enforces it; these functions only ask."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from workspaces.db.transactions import apply_local_setting, execute_query
from workspaces.models import Comment, Member, Project, ProjectMember, Record, Visibility

WORKSPACE_AUDIENCE_ID = UUID(int=0)  # An `audience_id` that is no private project's id.


@dataclass(frozen=True)
class AccessChange:
    gaining: list[Member]
    losing: list[Member]

    @classmethod
    def from_readers(cls, old_readers: list[Member], new_readers: list[Member]) -> AccessChange:
        return cls(
            [member for member in new_readers if member not in old_readers],
            [member for member in old_readers if member not in new_readers],
        )


def get_project_id(item: Any) -> UUID | None:
    """Return the id of the project that decides who reads `item`. For a project, its own id."""
    match item:
        case Project():
            return item.id
        case Record():
            return item.table.project_id
        case Comment():
            return item.task.project_id
    return getattr(item, "project_id", None)


def get_project_ids(items: Iterable[Any]) -> set[UUID]:
    """Apply `get_project_id` to `items`, with at most one query per parent not among them."""
    items_by_id: dict[UUID, Any] = {}
    for item in items:
        match item:
            case Record(table_id=parent_id) | Comment(task_id=parent_id):
                items_by_id.setdefault(parent_id, item)
            case _:
                items_by_id[item.id] = item
    return set(filter(None, map(get_project_id, items_by_id.values())))


def restrict_reads(audience_id: UUID | None) -> AbstractContextManager[None]:
    """In the block, Postgres hides what not every reader of the project `audience_id` may read.

    None lifts an enclosing restriction. If the block raises, the caller must roll back.
    """
    return apply_local_setting("onnie.audience_id", str(audience_id or ""))


def filter_private_projects(workspace_id: UUID) -> QuerySet[Project]:
    """Return the private projects that the caller is a member of, including trashed ones."""
    return Project.objects.filter(workspace=workspace_id, visibility=Visibility.PRIVATE)


def filter_readers(workspace_id: UUID, project_id: UUID | None) -> QuerySet[Member]:
    """Return the members who can read `project_id`, or none if it is hidden from the caller."""
    members = Member.objects.filter(workspace=workspace_id).select_related("user")
    if project_id:
        members = members.filter(
            Exists(Project.objects.filter(pk=project_id, visibility=Visibility.WORKSPACE))
            | Exists(ProjectMember.objects.filter(project=project_id, user=OuterRef("user")))
        )
    return members.order_by("created_at")


def get_move_access_change(
    workspace_id: UUID, old_project_id: UUID | None, new_project_id: UUID | None
) -> AccessChange:
    return AccessChange.from_readers(
        list(filter_readers(workspace_id, old_project_id)),
        list(filter_readers(workspace_id, new_project_id)),
    )


def get_visibility_access_change(actor: Member, project: Project, visibility: str) -> AccessChange:
    """Whoever makes a project private becomes one of its members."""
    if visibility == project.visibility:
        return AccessChange([], [])
    user_ids = project.members.values("user")
    other_members = (
        filter_readers(actor.workspace_id, None).exclude(user__in=user_ids).exclude(pk=actor.pk)
    )
    return (
        AccessChange(list(other_members), [])
        if project.is_private
        else AccessChange([], list(other_members))
    )


def load_hidden_project_ids() -> set[UUID]:
    return {id for (id,) in execute_query("SELECT onnie.hidden_projects()")}


def list_orphaned_project_ids(actor: Member) -> list[UUID]:
    """Return the private projects that have no members, if `actor` is an admin."""
    if not actor.is_admin:
        return []
    return [id for (id,) in execute_query("SELECT onnie.orphaned_projects(%s)", actor.workspace_id)]
