"""Soft deletion, restoring and permanent deletion.

Moving an item to the trash does not change its `version`, so that Undo can still purge it.
"""

from datetime import datetime
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone

from workspaces.access import access_trashed_item, filter_untrashed, get_for_update, require_role
from workspaces.actions.activity import record_activity
from workspaces.actions.audit import is_bot, record_bot_entry, record_bot_update
from workspaces.actions.page_locations import lock_ancestors
from workspaces.actions.tasks import requeue_bot_tasks
from workspaces.actions.writes import broadcast_change
from workspaces.core.errors import ConflictError
from workspaces.models import (
    ActivityAction,
    AuditAction,
    Comment,
    Item,
    Member,
    Page,
    Project,
    Record,
    Role,
    Table,
    Task,
)
from workspaces.page_tree import filter_descendants
from workspaces.visibility import get_project_id


@transaction.atomic
def trash_item(*, actor: Member, model: type[Item], item_id: UUID) -> None:
    if model is Record:
        _lock_record_table(item_id)
    _set_trashed_at(actor, get_for_update(filter_untrashed(model, actor), item_id), timezone.now())


@transaction.atomic
def restore_item(*, actor: Member, item_id: UUID) -> Item:
    actor.require_writer()
    _lock_record_table(item_id)
    item = access_trashed_item(actor, item_id)
    if isinstance(item, Page):
        lock_ancestors(item.workspace_id, item.parent_id)
    if (container := item.container) and container.trashed_at:
        noun = "parent page" if isinstance(container, Page) else container.noun
        raise ConflictError(f"Its {noun} “{container}” is in the trash too. Restore that first.")
    try:
        _set_trashed_at(actor, item, None)
    except IntegrityError as error:
        raise ConflictError(
            f"Another {item.noun} now has its key. Change that key first."
        ) from error
    requeue_bot_tasks(actor, Task.objects.filter(Q(pk=item.id) | Q(project=item.id)))
    return item


@transaction.atomic
def purge_item(*, actor: Member, item_id: UUID) -> None:
    """Permanently delete a trashed item, with its history and its children."""
    actor.require_writer()
    item = access_trashed_item(actor, item_id)
    require_role(actor, Role.EDITOR, Role.ADMIN)
    if is_bot(item):
        record_bot_entry(actor, AuditAction.BOT_DELETED, item)
    item.delete()


def _lock_record_table(item_id: UUID) -> None:
    """If `item_id` is a record, lock its table. All record writes use this lock order."""
    tables = Table.objects.filter(records=item_id).select_for_update(of=["self"], no_key=True)
    list(tables.values_list("pk"))


def _set_trashed_at(actor: Member, item: Item, trashed_at: datetime | None) -> None:
    if item.is_editor_only:
        require_role(actor, Role.EDITOR, Role.ADMIN)
    if isinstance(item, Comment) and item.author_id != actor.user_id:
        require_role(actor, Role.ADMIN)
    type(item)._default_manager.filter(pk=item.pk).update(trashed_at=trashed_at)
    broadcast_change(item.workspace_id, type(item), get_project_id(item))
    # An equal `trashed_at` distinguishes the children from those trashed separately, which stay.
    if isinstance(item, Page):
        filter_descendants(item.id).filter(trashed_at=item.trashed_at).update(trashed_at=trashed_at)
    if isinstance(item, Project):
        for children in (getattr(item, relation) for relation in item.child_relations):
            children.filter(trashed_at=item.trashed_at).update(trashed_at=trashed_at)
            broadcast_change(item.workspace_id, children.model, item.id)
    item.trashed_at = trashed_at
    record_activity(actor, item, ActivityAction.TRASHED if trashed_at else ActivityAction.RESTORED)
    if is_bot(item):
        record_bot_update(actor, item, ["trashed_at"])
