"""The members of a project, and private projects that have none left."""

from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404

from workspaces.access import (
    filter_untrashed,
    filter_workspace_members,
    get_for_update,
    require_role,
    require_unrestricted,
)
from workspaces.actions.access_changes import broadcast_access_change, revoke_access
from workspaces.actions.inbox import delete_stale_notices, notify_project_orphaned
from workspaces.actions.writes import broadcast_change
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query
from workspaces.models import AccessEvent, Member, Project, ProjectMember, Role
from workspaces.visibility import filter_private_projects, filter_readers, list_orphaned_project_ids

Action = AccessEvent.Action


def can_manage_access(actor: Member, project: Project) -> bool:
    """Not everyone may make a shared project private: that would lock out the admins too."""
    if not actor.can_write:
        return False
    if project.is_private or actor.is_editor:
        return True
    creator_id = project.history.order_by("history_id").values_list("history_user", flat=True)
    return (
        creator_id.first() == actor.user_id or project.members.filter(user=actor.user_id).exists()
    )


def require_access_manager(actor: Member, project: Project) -> None:
    if not can_manage_access(actor, project):
        raise PermissionDenied(
            "Only the project's creator, its members, editors and admins can change who sees it."
        )
    require_unrestricted(actor)


@transaction.atomic
def add_project_member(*, actor: Member, project_id: UUID, user_id: UUID) -> ProjectMember:
    """Idempotent: returns the existing entry if `user_id` has one."""
    project = get_for_update(filter_untrashed(Project, actor), project_id)
    require_access_manager(actor, project)
    # The lock prevents a concurrent removal from the workspace.
    if not filter_workspace_members(actor).filter(user=user_id).select_for_update(of=["self"]):
        raise ValidationError("user_id: This workspace has no such member.")
    if entry := project.members.filter(user=user_id).first():
        return entry
    entry = insert_project_member(actor, project.id, user_id)
    record_access_event(actor, project.id, Action.ADDED, user_id)
    broadcast_access_change(actor, [user_id] if project.is_private else [])
    broadcast_change(actor.workspace_id, Project, project.id)
    return entry


@transaction.atomic
def remove_project_member(*, actor: Member, project_id: UUID, entry_id: UUID) -> None:
    project = get_for_update(filter_untrashed(Project, actor), project_id)
    entry = get_object_or_404(project.members, pk=entry_id)
    require_access_manager(actor, project)
    managers = filter_readers(actor.workspace_id, project.id).exclude(role=Role.VIEWER)
    if project.is_private and not managers.exclude(user=entry.user_id).exists():
        raise ConflictError(
            "You are the last member who can manage this project. Add someone else first, make it "
            "visible to the workspace, or delete it."
        )
    _delete_project_member(actor, project, entry.user_id)


def leave_private_projects(member: Member) -> None:
    """Call as `member`, before they leave the workspace. Notifies admins of orphaned projects."""
    projects = filter_private_projects(member.workspace_id).order_by("pk")
    for project in projects.select_for_update(no_key=True):
        user_ids = list(project.members.values_list("user", flat=True))
        if user_ids == [member.user_id]:
            notify_project_orphaned(member, project.id)
        if user_ids:  # Empty if `member` was removed from it while this waited for the lock.
            _delete_project_member(member, project, member.user_id)


@transaction.atomic
def take_over_project(*, actor: Member, project_id: UUID) -> Project:
    project = _join_orphaned_project(actor, project_id)
    record_access_event(actor, project_id, Action.TOOK_OVER)
    broadcast_access_change(actor, [actor.user_id])
    return project


@transaction.atomic
def delete_orphaned_project(*, actor: Member, project_id: UUID) -> None:
    """Delete it permanently, because nobody could see it in the trash."""
    _join_orphaned_project(actor, project_id).delete()


def insert_project_member(actor: Member, project_id: UUID, user_id: UUID) -> ProjectMember:
    return ProjectMember.objects.create(
        workspace_id=actor.workspace_id, project_id=project_id, user_id=user_id
    )


def record_access_event(
    actor: Member, project_id: UUID, action: str, user_id: UUID | None = None
) -> None:
    AccessEvent.objects.create(
        project_id=project_id, action=action, actor_id=actor.user_id, user_id=user_id
    )


def _delete_project_member(actor: Member, project: Project, user_id: UUID) -> None:
    """Delete the entry last: if it is the actor's own, the project is hidden from then on."""
    if user_id == actor.user_id:
        record_access_event(actor, project.id, Action.LEFT)
    else:
        record_access_event(actor, project.id, Action.REMOVED, user_id)
    if project.is_private:
        broadcast_access_change(actor, [user_id])
        revoke_access(actor, project.id, [user_id])
    broadcast_change(actor.workspace_id, Project, project.id)
    project.members.filter(user=user_id).delete()
    delete_stale_notices(project.id)


def _join_orphaned_project(actor: Member, project_id: UUID) -> Project:
    require_role(actor, Role.ADMIN)
    # The row is hidden and cannot be locked, so an advisory lock admits only the first admin.
    execute_query("SELECT pg_advisory_xact_lock(hashtextextended(%s, 2))", str(project_id))
    if project_id not in list_orphaned_project_ids(actor):
        raise Http404
    insert_project_member(actor, project_id, actor.user_id)
    delete_stale_notices(project_id)
    return Project.objects.get(pk=project_id)
