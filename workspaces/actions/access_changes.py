"""What follows when people gain or lose access to a project, or to an item that moves."""

from collections.abc import Collection, Mapping
from typing import Any
from uuid import UUID

from django.db import transaction

from workspaces import signals
from workspaces.actions.inbox import delete_stale_notices
from workspaces.actions.writes import broadcast_change, update_item
from workspaces.models import Member, ProjectItem, Task, Template
from workspaces.realtime import cache_version
from workspaces.realtime.event_loop import broadcast_on_commit, get_workspace_group
from workspaces.rendering.private_names import remove_stored_private_names
from workspaces.visibility import filter_private_projects, get_move_access_change


def update_project_item[P: ProjectItem](
    actor: Member, item: P, fields: Mapping[str, Any], version: UUID | None = None
) -> P:
    """Like `update_item`, for `fields` that may move `item` to another project."""
    old_project_id = item.project_id
    update_item(actor, item, fields, version)
    if item.project_id != old_project_id:
        complete_move(actor, item, old_project_id)
    return item


def complete_move(actor: Member, item: ProjectItem, old_project_id: UUID | None) -> None:
    """Call after `item` has been stored in another project. Reloads `item` if it may differ."""
    broadcast_change(item.workspace_id, type(item), old_project_id)
    project_ids = [old_project_id, item.project_id]
    if (
        not filter_private_projects(item.workspace_id)
        .filter(pk__in=filter(None, project_ids))
        .exists()
    ):
        return
    change = get_move_access_change(item.workspace_id, old_project_id, item.project_id)
    if item.project_id:
        revoke_access(actor, item.project_id, [member.user_id for member in change.losing])
        delete_stale_notices(item.project_id)
    remove_stored_private_names(item.workspace_id)
    broadcast_access_change(actor, [member.user_id for member in change.gaining + change.losing])
    item.refresh_from_db()


def revoke_access(actor: Member, project_id: UUID, user_ids: Collection[UUID]) -> None:
    """End the assignments, schedules and runs of `user_ids` in `project_id`, trashed ones too.

    A schedule passes to `actor`, or is paused if `actor` is one of `user_ids`.
    """
    if not user_ids:
        return
    for model in (Task, Template):
        assigned_items = model.objects.filter(project=project_id, assignee_user__in=user_ids)
        for item in assigned_items.order_by("pk").select_for_update(no_key=True):
            update_item(actor, item, {"assignee_user_id": None})
    schedules = Template.objects.filter(project=project_id, scheduler__user__in=user_ids)
    if schedules.update(scheduler=None if actor.user_id in user_ids else actor):
        broadcast_change(actor.workspace_id, Template, project_id)
    signals.access_revoked.send(Member, actor=actor, project_id=project_id, user_ids=user_ids)


def broadcast_access_change(actor: Member, user_ids: Collection[UUID]) -> None:
    """After the commit, sockets reload their hidden projects and the pages of `user_ids` reload."""
    workspace_id = actor.workspace_id
    transaction.on_commit(lambda: cache_version.invalidate_cache_version(workspace_id))
    message = {"type": "access.changed", "user_ids": [str(id) for id in user_ids]}
    broadcast_on_commit(get_workspace_group(workspace_id), message)
