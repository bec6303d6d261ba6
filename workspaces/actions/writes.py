"""The write path of all actions: validation, versioning, broadcasting and undo recording."""

import gzip
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypedDict
from uuid import UUID, uuid4

import msgspec
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.dispatch import receiver
from django.utils import timezone
from simple_history.signals import pre_create_historical_record

from workspaces import signals
from workspaces.actions.activity import record_activity, record_created_pages, record_table_activity
from workspaces.actions.audit import is_bot, record_bot_entry, record_bot_update
from workspaces.core.errors import StaleVersionError
from workspaces.db.transactions import execute_query
from workspaces.models import ActivityAction, AuditAction, Member, Page, Record, Table, Versioned
from workspaces.realtime import cache_version
from workspaces.realtime.event_loop import broadcast_message, get_workspace_group
from workspaces.rendering.private_names import (
    MARKDOWN_FIELDS,
    remove_private_names,
    remove_private_names_in_bulk,
)
from workspaces.visibility import get_project_id


class Write(TypedDict):
    """Undo data. `before` has the old values of the changed fields, or is None for an insert."""

    model: str
    id: UUID
    version: UUID | None  # None for a permanent deletion. `before` then has all fields.
    before: dict[str, Any] | None
    shared: bool


class WriteLog(list[Write]):
    """Also has what the audience check needs to know of the shared writes, which is not stored."""

    def __init__(self) -> None:
        self.project_ids: set[UUID | None] = set()  # None for a write outside any project.
        self.moved_items: list[
            tuple[Versioned, UUID | None]
        ] = []  # Each item with its old project id.


_recorded_writes: ContextVar[WriteLog | None] = ContextVar("recorded", default=None)


@contextmanager
def record_writes() -> Iterator[WriteLog]:
    """Collect the writes of all actions that the block calls."""
    writes = WriteLog()
    token = _recorded_writes.set(writes)
    try:
        yield writes
    finally:
        _recorded_writes.reset(token)


def encode_writes(writes: Sequence[Write]) -> bytes:
    """Return gzipped JSON, because a large import can exceed the size limit of jsonb."""
    data = msgspec.json.encode(writes, enc_hook=str)  # The hook gives a blob's name.
    return gzip.compress(data, compresslevel=1)


def decode_writes(data: bytes) -> list[Write]:
    return msgspec.json.decode(gzip.decompress(data))  # type: ignore[no-any-return]


def is_recording() -> bool:
    return _recorded_writes.get() is not None


def get_recorded_writes() -> Sequence[Write]:
    return _recorded_writes.get() or ()


def record_bulk_writes(table: Table, rows: Iterable[Sequence[Any]]) -> None:
    """Record SQL writes to records of `table`. Each row has an `id`, `version` and `before`.

    `before` must hold the earlier `version`. In place of `cells`, it can hold `changed_cells`: the
    old values of only the cells that were set, with None for an empty one.
    """
    if (writes := _recorded_writes.get()) is not None:
        label = Record._meta.label
        writes.project_ids.add(table.project_id)
        writes += (
            Write(model=label, id=id, version=version, before=before, shared=True)
            for id, version, before in rows
        )


def record_bulk_activity(
    actor: Member, table: Table, action: ActivityAction, record_count: int
) -> None:
    """Add one event to the feed. Call it right after the `record_count` writes were recorded."""
    if record_count:
        record_table_activity(actor, table.id, action, record_count, _get_undo_version())


def _get_undo_version() -> UUID | None:
    """Return the version of the latest write, if Undo can revert it."""
    writes = _recorded_writes.get()
    return writes[-1]["version"] if writes else None


def _record_write(item: Versioned, version: UUID | None, before: dict[str, Any] | None) -> None:
    if (writes := _recorded_writes.get()) is not None:
        label, is_shared = item._meta.label, item.is_shared
        writes.append(
            Write(model=label, id=item.id, version=version, before=before, shared=is_shared)
        )
        if is_shared:
            writes.project_ids.add(get_project_id(item))
        if version and before and "project_id" in before:
            writes.moved_items.append((item, before["project_id"]))


def create_item[V: Versioned](actor: Member, item: V) -> V:
    _require_write_access(actor, item)
    check_project(actor.workspace_id, getattr(item, "project_id", None))
    _save_item(actor, item)
    _record_write(item, item.version, None)
    record_activity(actor, item, ActivityAction.CREATED, undo_version=_get_undo_version())
    if is_bot(item):
        record_bot_entry(actor, AuditAction.BOT_CREATED, item)
    return item


def create_pages(actor: Member, pages: Sequence[Page]) -> None:
    """Like `create_item`, in a few statements. The caller validates each page and its parent."""
    actor.require_writer()
    for project_id in {page.project_id for page in pages}:
        check_project(actor.workspace_id, project_id)
        broadcast_change(actor.workspace_id, Page, project_id)
    remove_private_names_in_bulk(actor.workspace_id, pages)
    Page.objects.bulk_create(pages)
    # Copied in Postgres, because `bulk_history_create` would send each text a second time.
    columns = ", ".join(str(field.column) for field in Page._meta.concrete_fields)
    execute_query(
        f"""
        WITH revisions AS (
            INSERT INTO workspaces_page_history
                ({columns}, history_date, history_type, history_user_id, via_bot_id)
            SELECT {columns}, created_at, '+', %s, %s FROM workspaces_pages WHERE id = ANY (%s)
        ) SELECT 1
        """,
        *(actor.user_id, actor.via_bot_id, [page.id for page in pages]),
    )
    record_created_pages(actor, pages)
    for page in pages:
        _record_write(page, page.version, None)


def update_item[V: Versioned](
    actor: Member, item: V, fields: Mapping[str, Any], version: UUID | None = None
) -> V:
    """Update the locked `item`. Raises StaleVersionError if `version` is given and outdated."""
    _require_write_access(actor, item)
    changes = {name: value for name, value in fields.items() if value != getattr(item, name)}
    if not changes:
        return item
    if version and version != item.version:
        raise StaleVersionError(item)
    check_project(actor.workspace_id, changes.get("project_id"))
    changes |= {"version": uuid4(), "updated_at": timezone.now()}
    before = {name: getattr(item, name) for name in changes}
    for name, value in changes.items():
        setattr(item, name, value)
    _require_write_access(actor, item)  # `changes` may have shared it.
    _save_item(actor, item, update_fields=changes)
    _record_write(item, item.version, before)
    record_activity(actor, item, ActivityAction.UPDATED, changes, _get_undo_version())
    if is_bot(item):
        record_bot_update(actor, item, changes)
    return item


def delete_item(item: Versioned, undo_fields: list[str]) -> None:
    """Permanently delete an `item` that cannot be trashed. Undo recreates it from `undo_fields`."""
    _record_write(
        item,
        None,
        {name: getattr(item, name) for name in ["workspace_id", "version", *undo_fields]},
    )
    type(item)._default_manager.filter(pk=item.id).delete()
    _broadcast_item_change(item)


@dataclass(frozen=True)
class _ChangeBroadcast:
    workspace_id: UUID
    kind: str | None
    project_id: UUID | None

    def __call__(self) -> None:
        cache_version.invalidate_cache_version(self.workspace_id)
        project_id = self.project_id and str(self.project_id)
        message = {"type": "changed", "kind": self.kind, "project_id": project_id}
        broadcast_message(get_workspace_group(self.workspace_id), message)
        signals.write_committed.send(None, model_name=str(self.kind))


def broadcast_change(
    workspace_id: UUID, model: type[Versioned], project_id: UUID | None = None
) -> None:
    """After the commit, invalidate caches and notify the open pages of `project_id`'s readers."""
    callback = _ChangeBroadcast(workspace_id, model._meta.model_name, project_id)
    if all(pending_hook[1] != callback for pending_hook in connection.run_on_commit):
        transaction.on_commit(callback)


def check_project(workspace_id: UUID, project_id: UUID | None, *, lock: bool = True) -> None:
    """`lock` stops the project from being trashed concurrently. A viewer cannot take it."""
    if project_id and not execute_query(
        "SELECT FROM workspaces_projects"
        f" WHERE id = %s AND workspace_id = %s AND trashed_at IS NULL{' FOR SHARE' * lock}",
        *(project_id, workspace_id),
    ):
        raise ValidationError("project_id: This workspace has no such project.")


def _require_write_access(actor: Member, item: Versioned) -> None:
    if item.is_shared:
        actor.require_writer()


def _save_item(actor: Member, item: Versioned, **options: Any) -> None:
    item.validate()
    remove_private_names(item, options.get("update_fields", MARKDOWN_FIELDS))
    vars(item)["_writer"] = actor
    item.save(**options)
    _broadcast_item_change(item)


def _broadcast_item_change(item: Versioned) -> None:
    if item.is_shared:
        broadcast_change(item.workspace_id, type(item), get_project_id(item))


@receiver(pre_create_historical_record)
def _set_revision_author(instance: Versioned, history_instance: Any, **_: Any) -> None:
    if writer := vars(instance).get("_writer"):
        history_instance.history_user_id = writer.user_id
        history_instance.via_bot_id = writer.via_bot_id
