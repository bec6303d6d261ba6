from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from workspaces import signals
from workspaces.access import (
    access_invitation,
    filter_pending_invitations,
    filter_untrashed,
    filter_workspace_members,
    get_for_update,
    require_role,
)
from workspaces.actions.audit import record_entry, record_member_entry
from workspaces.actions.project_members import leave_private_projects
from workspaces.actions.tasks import update_task
from workspaces.actions.writes import broadcast_change
from workspaces.core.errors import ConflictError
from workspaces.core.tokens import generate_secret, hash_secret
from workspaces.db.transactions import open_user_transaction
from workspaces.models import AuditAction, Invitation, Member, Role, Task, Template, User, Workspace
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.realtime.event_loop import recheck_sockets

INVITATION_LIFETIME = timedelta(days=7)


def add_member(*, workspace: Workspace, user: User, role: str) -> Member:
    """Checks no permission: for workspace creation, invitations and the command line."""
    member = Member(workspace=workspace, user=user, role=role)
    member.validate()
    member.save()
    return member


@transaction.atomic
def create_invitation(*, actor: Member, role: str) -> tuple[Invitation, str]:
    require_role(actor, Role.ADMIN)
    secret = generate_secret()
    invitation = Invitation(
        workspace_id=actor.workspace_id,
        invited_by=actor,
        role=role,
        digest=hash_secret(secret),
        expires_at=timezone.now() + INVITATION_LIFETIME,
    )
    invitation.validate()
    invitation.save()
    _record_invitation_entry(actor, AuditAction.INVITATION_CREATED, invitation)
    return invitation, secret


@transaction.atomic
def revoke_invitation(*, actor: Member, invitation_id: UUID) -> None:
    invitation = get_for_update(filter_pending_invitations(actor), invitation_id)
    _record_invitation_entry(actor, AuditAction.INVITATION_REVOKED, invitation)
    invitation.delete()


def accept_invitation(*, user: User, secret: str) -> Member:
    invitation = access_invitation(secret)
    with open_user_transaction(invitation.invited_by.user_id):
        if member := filter_workspace_members(invitation.invited_by).filter(user=user).first():
            return member  # The invitation stays valid for its intended recipient.
        deleted_count, _ = Invitation.objects.filter(pk=invitation.id).delete()
        if not deleted_count:  # A concurrent request accepted it first.
            raise Http404
        member = add_member(workspace=invitation.workspace, user=user, role=invitation.role)
        with open_user_transaction(user.id):
            _record_invitation_entry(member, AuditAction.INVITATION_ACCEPTED, invitation)
        return member


def _record_invitation_entry(actor: Member, action: AuditAction, invitation: Invitation) -> None:
    record_entry(
        actor,
        action,
        target_id=invitation.id,
        target=str(invitation.id)[:8],
        details=f"{invitation.role}, invited by {invitation.invited_by.user.email}",
    )


@transaction.atomic
def set_role(*, actor: Member, member_id: UUID, role: str) -> Member:
    member = get_object_or_404(filter_workspace_members(actor), pk=member_id)
    require_role(actor, Role.ADMIN)
    Member(role=role).validate()
    if role != Role.ADMIN:
        _require_other_admin(member=member)
    _require_current_admin(actor)
    member = get_for_update(filter_workspace_members(actor), member_id)
    if role == member.role:
        return member
    # Both come first, since `actor` may be giving up their own right to write.
    if role == Role.VIEWER:
        _stop_unattended_work(member)
    record_member_entry(actor, AuditAction.MEMBER_ROLE_CHANGED, member, f"{member.role} → {role}")
    member.role = role
    member.save(update_fields=["role"])
    return member


def _stop_unattended_work(member: Member) -> None:
    """End the Task runs of `member`, and pause their schedules until someone else saves them."""
    with open_user_transaction(member.user_id):  # An admin may not see their private projects.
        signals.member_demoting.send(Member, member=member)
        if Template.objects.filter(scheduler=member).update(scheduler=None, next_run_at=None):
            broadcast_change(member.workspace_id, Template)


@transaction.atomic
def remove_member(*, actor: Member, member_id: UUID) -> None:
    """Reassign their work to `actor` or, if they remove themselves, to the earliest admin."""
    member = get_object_or_404(filter_workspace_members(actor), pk=member_id)
    if member != actor:
        require_role(actor, Role.ADMIN)
    _require_other_admin(member=member)
    if member != actor:
        _require_current_admin(actor)
    successor = _get_successor(actor, member)
    action = AuditAction.MEMBER_LEFT if member == actor else AuditAction.MEMBER_REMOVED
    former_role = member.role
    if not member.can_write:
        # The handover writes Tasks as `member`. No other transaction sees the temporary role.
        member.role = Role.MEMBER
        actor = member if member == actor else actor
        with open_user_transaction(successor.user_id):
            member.save(update_fields=["role"])
    record_member_entry(actor, action, member, former_role)
    with open_user_transaction(member.user_id):  # `actor` may not see their private projects.
        leave_private_projects(member)
        signals.member_leaving.send(Member, member=member, successor=successor)
    for task in filter_untrashed(Task, actor).filter(
        assignee_user=member.user, status__in=OPEN_STATUSES
    ):
        update_task(actor=actor, task_id=task.id, assignee_user_id=successor.user_id)
    templates = Template.objects.filter(workspace=actor.workspace_id)
    templates.filter(assignee_user=member.user).update(assignee_user=successor.user_id)
    templates.filter(scheduler=member).update(scheduler=successor)
    member.delete()
    recheck_sockets(member.user_id)


def _get_successor(actor: Member, member: Member) -> Member:
    other_admins = filter_workspace_members(actor).filter(role=Role.ADMIN).exclude(pk=member.pk)
    if (successor := other_admins.first() if member == actor else actor) is None:
        raise ConflictError("A workspace needs an admin to take your work over.")
    return successor


def _require_current_admin(actor: Member) -> None:
    """Read the role again: a concurrent request may have demoted `actor` since it was loaded."""
    require_role(get_for_update(filter_workspace_members(actor), actor.id), Role.ADMIN)


def _require_other_admin(*, member: Member) -> None:
    # Lock the rows, so that two admins cannot remove each other concurrently.
    admins = filter_workspace_members(member).filter(role=Role.ADMIN).select_for_update(of=["self"])
    if list(admins) == [member]:
        raise ConflictError(f"{member.workspace} needs an admin. Make someone else an admin first.")
