"""Reverting writes completely: nothing of them remains in the trash, a history or an Inbox."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any
from uuid import UUID

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.expressions import RawSQL

from workspaces import signals
from workspaces.access import filter_untrashed, require_role
from workspaces.actions.access_changes import complete_move
from workspaces.actions.activity import purge_activity
from workspaces.actions.audit import is_bot, record_bot_entry, record_bot_update
from workspaces.actions.page_locations import require_same_project, validate_parent
from workspaces.actions.record_undo import (
    format_id_array,
    lock_columns,
    require_unused_columns,
    revert_record_writes,
)
from workspaces.actions.redactions import get_written_fields, redact_write
from workspaces.actions.tasks import requeue_bot_tasks
from workspaces.actions.templates import reschedule_templates
from workspaces.actions.writes import Write, broadcast_change, check_project
from workspaces.core.errors import ConflictError, RedactableConflictError
from workspaces.db.transactions import execute_query, prefer_index_scans
from workspaces.models import (
    AuditAction,
    Member,
    Page,
    Project,
    Record,
    Role,
    Table,
    Task,
    Template,
    User,
    Versioned,
)
from workspaces.page_tree import filter_descendants, get_subtree_height
from workspaces.rendering.private_names import remove_private_names
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS
from workspaces.visibility import filter_readers, get_move_access_change, get_project_id


@transaction.atomic
def revert_writes(*, actor: Member, writes: Sequence[Write], remove_text: bool = False) -> None:
    """Revert `writes` atomically, newest first. `remove_text` redacts items with later edits."""
    columns_by_table_id = lock_columns(writes)
    for (label, _), group in groupby(reversed(writes), key=_get_batch_key):
        if label == Record._meta.label:
            with prefer_index_scans():  # The statistics lag behind an import.
                _require_access(revert_record_writes(actor, list(group)))
        else:
            _revert_model_writes(actor, apps.get_model(label), list(group), remove_text)
    for table in Table.objects.filter(pk__in=columns_by_table_id):
        require_unused_columns(table, columns_by_table_id[table.id])
    purge_activity([write["version"] for write in writes if write["version"]])
    task_ids = [write["id"] for write in writes if write["model"] == Task._meta.label]
    requeue_bot_tasks(actor, Task.objects.filter(pk__in=task_ids))
    if shared_ids := [write["id"] for write in writes if write["shared"]]:
        with prefer_index_scans():  # A scan would compare every passage with every id.
            signals.writes_reverted.send(None, actor=actor, item_ids=shared_ids)


def _get_batch_key(write: Write) -> tuple[str, UUID | None]:
    """A page's move is a batch of its own, because it is validated against the stored tree."""
    old_values = write["before"] or {}
    is_page_move = write["model"] == Page._meta.label and (
        "parent_id" in old_values or "project_id" in old_values
    )
    return write["model"], write["version"] if is_page_move else None


def _revert_model_writes(actor: Member, model: Any, writes: list[Write], remove_text: bool) -> None:
    if getattr(model, "is_editor_only", False):
        require_role(actor, Role.EDITOR, Role.ADMIN)
    queryset = filter_by_ids(model, [write["id"] for write in writes])
    # A personal memory may have been shared since it was written.
    if not actor.can_write and (
        any(write["shared"] for write in writes) or any(item.is_shared for item in queryset)
    ):
        actor.require_writer()
    items = {str(item.id): item for item in queryset.select_for_update().order_by("pk")}
    _require_access([write["id"] for write in writes if str(write["id"]) not in items])
    project_ids = set(map(get_project_id, items.values()))
    old_project_ids = {id: getattr(item, "project_id", None) for id, item in items.items()}
    restored_fields: dict[str, Any] = {}
    fields: set[str] = set()
    created_ids: set[UUID] = set()
    for write in writes:
        if write["version"] is None:
            values = write["before"] or {}
            check_project(actor.workspace_id, values.get("project_id"), lock=False)
            items[str(write["id"])] = item = model.objects.create(id=write["id"], **values)
            project_ids.add(get_project_id(item))
            continue
        if (item := items.get(str(write["id"]))) is None:
            continue  # The item was permanently deleted, so there is nothing to revert.
        if write["before"] is None and _has_only_run_changes(actor, item, write):
            created_ids.add(item.id)
            continue
        if str(item.workspace_id) != str(actor.workspace_id):
            raise ConflictError("This was written in another workspace.")
        if conflict := _describe_later_change(actor, item, write, created_ids):
            if not get_written_fields(item, write):
                raise ConflictError(conflict)
            if not remove_text:
                raise RedactableConflictError(conflict)
            redact_write(actor, item, write)
        elif write["before"] is None:
            created_ids.add(item.id)
            if is_bot(item):
                record_bot_entry(actor, AuditAction.BOT_DELETED, item, "Undo")
        else:
            _restore_fields(actor, item, write["before"])
            restored_fields[str(item.id)] = item
            fields |= write["before"].keys()
            if is_bot(item):
                record_bot_update(actor, item, write["before"], "Undo")
    if restored_fields:
        model.objects.bulk_update(restored_fields.values(), fields)
    if model is Template:
        reschedule_templates(restored_fields.values())
    if hasattr(model, "history"):
        reverted_versions = [write["version"] for write in writes]
        model.history.filter(id__in=list(items), version__in=reverted_versions).delete()
    if created_ids:
        filter_by_ids(model, created_ids).delete()
    for id, item in restored_fields.items():
        if item.id in created_ids:
            continue
        if getattr(item, "project_id", None) != old_project_ids[id]:
            complete_move(actor, item, old_project_ids[id])
            project_ids.add(item.project_id)
        if "assignee_user_id" in fields:
            _require_assignee_access(item)
    if any(write["shared"] for write in writes):
        for project_id in project_ids or [None]:
            broadcast_change(actor.workspace_id, model, project_id)


def _require_access(missing_ids: list[Any]) -> None:
    """Raise if one of `missing_ids` is hidden and not deleted: its text would stay."""
    if has_hidden_item(missing_ids):
        raise ConflictError("You no longer have access to what this changed.")


def has_hidden_item(missing_ids: Collection[Any]) -> bool:
    """Return whether one of `missing_ids`, which the caller cannot read, still exists."""
    sql = "SELECT WHERE onnie.any_item_exists(%s::uuid[])"
    return bool(missing_ids and execute_query(sql, format_id_array(missing_ids)))


def _require_assignee_access(item: Any) -> None:
    readers = filter_readers(item.workspace_id, item.project_id)
    if item.project_id and item.assignee_user_id and not readers.filter(user=item.assignee_user_id):
        raise ConflictError(f"The person who had “{item}” can no longer see it.")


def filter_by_ids(model: Any, ids: Iterable[Any]) -> Any:
    ids_sql = RawSQL("SELECT unnest(%s::uuid[])", [format_id_array(ids)])
    return model.objects.filter(pk__in=ids_sql)


def _has_only_run_changes(actor: Member, item: Any, write: Write) -> bool:
    """Return whether `item` is a Task that only its bot, acting for `actor`, changed since."""
    if not (isinstance(item, Task) and (bot_id := item.assignee_bot_id)):
        return False
    later_revisions = item.history.exclude(version=write["version"])
    edits = later_revisions.exclude(via_bot_id=bot_id, history_user=actor.user_id)
    comments = item.comments.exclude(via_bot_id=bot_id, author=actor.user_id)
    return not (edits.exists() or comments.exists())


def _describe_later_change(
    actor: Member, item: Any, write: Write, deleted_ids: set[UUID]
) -> str | None:
    """Return what reverting `write` would destroy, if anything, apart from `deleted_ids`."""
    if str(item.version) == str(write["version"]):
        for relation in item.child_relations if write["before"] is None else ():
            child_ids = getattr(item, relation).values_list("pk", flat=True)
            if not deleted_ids.issuperset(child_ids[: len(deleted_ids) + 1]):
                return f"“{item}” has {relation} that were added since, and would be lost."
        return None
    last_revision = item.history.first() if hasattr(item, "history") else None
    if last_revision and (editor := User.objects.filter(pk=last_revision.history_user_id).first()):
        user_name = "You" if editor.id == actor.user_id else editor.display_name
        author_name = "A bot" if last_revision.via_bot_id else user_name
        return f"{author_name} changed “{item}” since, and that change would be lost."
    return f"“{item}” was changed since, and that change would be lost."


def _restore_fields(actor: Member, item: Versioned, old_values: dict[str, Any]) -> None:
    if "onnie_md" in old_values:
        require_role(actor, Role.EDITOR, Role.ADMIN)
    if "visibility" in old_values:
        raise ConflictError(f"Change who can see “{item}” on its page.")
    fields = {field.attname: field for field in item._meta.concrete_fields}
    old_project_id, written_at = getattr(item, "project_id", None), item.updated_at
    for name, value in old_values.items():
        setattr(item, name, fields[name].to_python(value))
    remove_private_names(item, old_values)
    if (
        old_values.get("project_id")
        and not filter_untrashed(Project, actor).filter(pk=old_values["project_id"]).exists()
    ):
        raise ConflictError(f"The project that “{item}” was in is no longer available.")
    if isinstance(item, Page) and ("parent_id" in old_values or "project_id" in old_values):
        _require_valid_parent(item)
    if "project_id" in old_values:
        _require_no_disclosure(item, old_project_id, written_at)
    if (bot_id := old_values.get("assignee_bot_id")) and not ENTITY_KINDS[
        BOT_TYPE
    ].model.objects.filter(pk=bot_id):
        raise ConflictError(f"The bot that had “{item}” has been deleted since.")


def _require_valid_parent(page: Page) -> None:
    if not page.parent_id:
        return
    try:
        parent_project_id = validate_parent(page, page.parent_id, get_subtree_height(page.id))
        require_same_project(page.project_id, parent_project_id)
    except ValidationError as error:
        raise ConflictError(
            f"The page that “{page}” was under has been moved or deleted since. "
            "Move it on its page."
        ) from error


def _require_no_disclosure(item: Any, old_project_id: UUID | None, moved_at: datetime) -> None:
    """Raise if moving `item` back would show more people what was added after `moved_at`."""
    if not get_move_access_change(item.workspace_id, old_project_id, item.project_id).gaining:
        return
    for relation in item.child_relations:
        children = (
            filter_descendants(item.id) if isinstance(item, Page) else getattr(item, relation)
        )
        if children.filter(updated_at__gt=moved_at).exists():
            raise ConflictError(
                f"“{item}” has {relation} that were written in a private project, and more people "
                "would see them. Move it on its page."
            )
