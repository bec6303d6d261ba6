"""Records the events of the activity feed, in the transaction of the write that causes them."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from workspaces.db.transactions import execute_query
from workspaces.models import ActivityAction, Comment, Member, Page, Record, Task, Versioned
from workspaces.models.activity import ACTIVITY_ITEM_TYPES

MERGE_INTERVAL = timedelta(minutes=15)
MAX_RECENT_RECORD_IDS = 50
RECORD_ACTIONS = {
    ActivityAction.CREATED: ActivityAction.RECORDS_ADDED,
    ActivityAction.UPDATED: ActivityAction.RECORDS_UPDATED,
    ActivityAction.TRASHED: ActivityAction.RECORDS_DELETED,
    ActivityAction.RESTORED: ActivityAction.RECORDS_RESTORED,
}
# The lock makes a concurrent move of the item wait, so that its trigger sees the new event.
_INSERT_SQL = """
    INSERT INTO workspaces_activity_events (
        id, created_at, workspace_id, item_type, {key_columns}, comment_id, action, actor_id,
        via_bot_id, field_names, status, version, record_count, merge_deadline, recent_record_ids
    ) SELECT
        gen_random_uuid(), clock_timestamp(), workspace_id, '{item_type}', {key_values},
        %(comment_id)s::uuid, %(action)s::text, %(actor_id)s::uuid, %(via_bot_id)s::uuid,
        %(field_names)s::text[], %(status)s::text, %(version)s::uuid, %(record_count)s::integer,
        now() + %(merge_interval)s::interval, %(record_ids)s::uuid[]
    FROM workspaces_{item_type}s WHERE id = %(item_id)s FOR SHARE
"""
_INSERT_PAGES_SQL = """
    INSERT INTO workspaces_activity_events (
        id, created_at, workspace_id, item_type, project_id, page_id, action, actor_id, via_bot_id,
        field_names, status, version, record_count, recent_record_ids
    ) SELECT
        gen_random_uuid(), clock_timestamp(), workspace_id, 'page', project_id, id, 'created', %s,
        %s, '{}', '', version, 0, '{}'
    FROM workspaces_pages WHERE id = ANY (%s)
"""
_MERGE_SQL = f"""
    UPDATE workspaces_activity_events SET
        created_at = clock_timestamp(),
        record_count = record_count + CASE
            WHEN recent_record_ids && %(record_ids)s::uuid[] THEN 0 ELSE %(record_count)s END,
        recent_record_ids = (%(record_ids)s::uuid[] || recent_record_ids)[:{MAX_RECENT_RECORD_IDS}]
    WHERE id = (
        SELECT id FROM workspaces_activity_events
        WHERE table_id = %(item_id)s AND merge_deadline > now() AND action = %(action)s
        AND actor_id = %(actor_id)s AND via_bot_id IS NOT DISTINCT FROM %(via_bot_id)s::uuid
        LIMIT 1
    ) RETURNING 1
"""
# The subquery keeps the planner from estimating each of up to 100,000 elements.
_PURGE_SQL = """
    DELETE FROM workspaces_activity_events WHERE version = ANY ((SELECT %s::uuid[])::uuid[])
"""


def record_activity(
    actor: Member,
    item: Versioned,
    action: ActivityAction,
    field_names: Collection[str] = (),
    undo_version: UUID | None = None,
) -> None:
    """Record a write to `item`, if the feed shows its type. Undo of `undo_version` purges it."""
    item_type = str(item._meta.model_name)
    if isinstance(item, Record):
        record_action = RECORD_ACTIONS[action]
        record_table_activity(actor, item.table_id, record_action, 1, undo_version, item.id)
    elif isinstance(item, Comment) and action == ActivityAction.CREATED:
        _insert_event(actor, "task", item.task_id, ActivityAction.COMMENTED, comment_id=item.id)
    elif item_type in ACTIVITY_ITEM_TYPES:
        names = sorted(set(field_names) - {"version", "updated_at"})
        if action == ActivityAction.UPDATED and not names:
            return
        if names == ["is_paused"]:
            is_paused, names = vars(item)["is_paused"], []
            action = ActivityAction.PAUSED if is_paused else ActivityAction.RESUMED
        status = item.status if isinstance(item, Task) and "status" in names else ""
        _insert_event(
            actor,
            item_type,
            item.id,
            action,
            field_names=names,
            status=str(status),
            version=undo_version,
        )


def record_created_pages(actor: Member, pages: Sequence[Page]) -> None:
    execute_query(_INSERT_PAGES_SQL, actor.user_id, actor.via_bot_id, [page.id for page in pages])


def record_table_activity(
    actor: Member,
    table_id: UUID,
    action: ActivityAction,
    record_count: int,
    undo_version: UUID | None,
    record_id: UUID | None = None,
) -> None:
    """Record one event for `record_count` records. One that Undo can purge is never merged."""
    values: dict[str, Any] = {
        "record_count": record_count,
        "record_ids": [record_id] if record_id else [],
    }
    if undo_version:
        _insert_event(actor, "table", table_id, action, version=undo_version, **values)
    elif not execute_query(_MERGE_SQL, **_build_parameters(actor, table_id, action, values)):
        _insert_event(actor, "table", table_id, action, merge_interval=MERGE_INTERVAL, **values)


def purge_activity(versions: Collection[Any]) -> None:
    """Delete the events of the reverted writes that created `versions`."""
    array_literal = "{" + ",".join(map(str, versions)) + "}"
    execute_query(_PURGE_SQL, array_literal)


def _insert_event(
    actor: Member, item_type: str, item_id: UUID, action: ActivityAction, **values: Any
) -> None:
    is_project = item_type == "project"
    sql = _INSERT_SQL.format(
        item_type=item_type,
        key_columns="project_id" if is_project else f"project_id, {item_type}_id",
        key_values="id" if is_project else "project_id, id",
    )
    execute_query(sql, **_build_parameters(actor, item_id, action, values))


def _build_parameters(
    actor: Member, item_id: UUID, action: ActivityAction, values: dict[str, Any]
) -> dict[str, Any]:
    return {
        "item_id": item_id,
        "action": action.value,
        "actor_id": actor.user_id,
        "via_bot_id": actor.via_bot_id,
        **dict.fromkeys(["comment_id", "version", "merge_interval"]),
        "field_names": [],
        "record_ids": [],
        "status": "",
        "record_count": 0,
        **values,
    }
