from typing import TypedDict, Unpack
from uuid import UUID

from django.db import transaction

from workspaces.access import filter_workspace_members, get_for_update, require_role
from workspaces.actions.audit import record_member_entry
from workspaces.actions.members import add_member
from workspaces.actions.writes import update_item
from workspaces.core.errors import ConflictError
from workspaces.models import AuditAction, Member, Role, User, Workspace
from workspaces.realtime.event_loop import recheck_sockets


class WorkspaceFields(TypedDict, total=False):
    name: str
    onnie_md: str


@transaction.atomic
def create_workspace(*, user: User, name: str, role: Role = Role.ADMIN) -> Member:
    """The first step of provisioning. engine.actions.workspaces then adds the Superagent."""
    workspace = Workspace(name=name.strip())
    workspace.validate()
    # Insert the member first: the RLS policy lets only a member insert the workspace.
    creator = add_member(workspace=workspace, user=user, role=role)
    workspace.save()
    record_member_entry(creator, AuditAction.MEMBER_ADDED, creator, f"first member, {role}")
    return creator


@transaction.atomic
def update_workspace(
    *, actor: Member, version: UUID | None = None, **fields: Unpack[WorkspaceFields]
) -> Workspace:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    workspace = get_for_update(Workspace.objects.all(), actor.workspace_id)
    if fields.get("name", workspace.name).strip() != workspace.name:
        require_role(actor, Role.ADMIN)
    return update_item(actor, workspace, fields, version)


def delete_workspace(*, actor: Member) -> None:
    require_role(actor, Role.ADMIN)
    if filter_workspace_members(actor).exclude(pk=actor.pk).exists():
        raise ConflictError("This workspace has other members, and their chats would be deleted.")
    actor.workspace.delete()
    recheck_sockets(actor.user_id)
