from typing import TypedDict, Unpack
from uuid import UUID

from django.db import transaction

from workspaces.access import filter_untrashed, get_for_update, require_role
from workspaces.actions.access_changes import broadcast_access_change, revoke_access
from workspaces.actions.inbox import delete_stale_notices
from workspaces.actions.project_members import (
    insert_project_member,
    record_access_event,
    require_access_manager,
)
from workspaces.actions.writes import create_item, update_item
from workspaces.models import AccessEvent, Member, Project, Role
from workspaces.rendering.private_names import remove_stored_private_names
from workspaces.visibility import get_visibility_access_change


class ProjectFields(TypedDict, total=False):
    name: str
    onnie_md: str
    visibility: str


@transaction.atomic
def create_project(*, actor: Member, **fields: Unpack[ProjectFields]) -> Project:
    actor.require_writer()
    if fields.get("onnie_md"):
        require_role(actor, Role.EDITOR, Role.ADMIN)
    project = Project(workspace_id=actor.workspace_id, **fields)
    if project.is_private:  # The RLS policy lets only a member insert a private project.
        insert_project_member(actor, project.id, actor.user_id)
        broadcast_access_change(actor, [])
    return create_item(actor, project)


@transaction.atomic
def update_project(
    *, actor: Member, project_id: UUID, version: UUID | None = None, **fields: Unpack[ProjectFields]
) -> Project:
    project = get_for_update(filter_untrashed(Project, actor), project_id)
    if fields.get("onnie_md", project.onnie_md) != project.onnie_md:
        require_role(actor, Role.EDITOR, Role.ADMIN)
    if fields.get("visibility", project.visibility) == project.visibility:
        return update_item(actor, project, fields, version)
    return _change_visibility(actor, project, fields, version)


def _change_visibility(
    actor: Member, project: Project, fields: ProjectFields, version: UUID | None
) -> Project:
    require_access_manager(actor, project)
    change = get_visibility_access_change(actor, project, fields["visibility"])
    broadcast_access_change(actor, [member.user_id for member in change.gaining + change.losing])
    if not project.members.filter(user=actor.user_id).exists():
        insert_project_member(actor, project.id, actor.user_id)
    update_item(actor, project, fields, version)
    if not project.is_private:
        record_access_event(actor, project.id, AccessEvent.Action.MADE_VISIBLE)
        return project
    record_access_event(actor, project.id, AccessEvent.Action.MADE_PRIVATE)
    revoke_access(actor, project.id, [member.user_id for member in change.losing])
    delete_stale_notices(project.id)
    remove_stored_private_names(actor.workspace_id)
    return project
