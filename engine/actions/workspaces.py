from django.core.exceptions import PermissionDenied
from django.db import transaction

from engine.models import Bot
from workspaces.actions.workspaces import create_workspace
from workspaces.models import Member, Role, User


def create_own_workspace(*, actor: User, name: str) -> Member:
    """Create a workspace with `actor` as admin. It uses the operator's models with no budget."""
    if not actor.can_create_workspaces:
        raise PermissionDenied(
            "Only the operator of this Onnie instance can create workspaces. Ask them for one, "
            "or ask a workspace's admin for an invitation link."
        )
    return provision_workspace(user=actor, name=name)


@transaction.atomic
def provision_workspace(*, user: User, name: str, role: Role = Role.ADMIN) -> Member:
    """Create a workspace with `user` as its first member, and its Superagent.

    Checks no permission: for the command line and the first-run page, which are already authorized.
    """
    member = create_workspace(user=user, name=name, role=role)
    Bot.objects.create(
        workspace=member.workspace, name="Onnie AI", is_superagent=True, accept_delegated_work=True
    )
    return member
