"""The first stage of indexing: splits queued items into passages, and stores their terms."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched, islice
from typing import Any
from uuid import UUID, uuid5

import msgspec

from memory.knowledge import queue
from memory.knowledge.queue import Entry, Scope, Stage
from memory.knowledge.sources import SOURCE_TYPES, is_paged
from memory.knowledge.weights import build_passage_weights
from memory.text.splitting import Segment, split_text
from workspaces.db.transactions import execute_prepared, execute_query, open_user_transaction

MAX_BATCH_ENTRIES, MAX_BATCH_BYTES = 500, 200_000
# A long text is stored in slices, which bound the time for which a deletion waits for the lock.
MIN_SLICE_PASSAGES, MAX_SLICE_COUNT = 1000, 10
PASSAGES_PER_PAUSE = 5
_COLUMNS_SQL = "id, source_id, document_id, chat_id, position, page, source_type, heading, text"
_INSERT_SQL = f"""
    INSERT INTO engine_passages (workspace_id, scope_id, user_id, {_COLUMNS_SQL}, terms, weights)
    SELECT %s, %s, %s, {_COLUMNS_SQL}, terms, weights
    FROM json_populate_recordset(NULL::engine_passages, %s) ON CONFLICT DO NOTHING
"""
_RELOCATE_SQL = """
    WITH relocated AS (
        UPDATE engine_passages AS passage SET position = located.position, scope_id = %(scope)s
        FROM unnest(%(ids)s::uuid[], %(positions)s::integer[]) AS located (id, position)
        WHERE passage.id = located.id
    ) UPDATE engine_passage_vectors SET scope_id = %(scope)s
    WHERE passage_id = ANY (%(ids)s) AND scope_id <> %(scope)s
"""
_REQUEUE_SQL = """
    INSERT INTO engine_indexing_queue (workspace_id, source_type, source_id, byte_count, scope_id)
    SELECT %s, * FROM unnest(%s::text[], %s::uuid[], %s::integer[], %s::uuid[])
"""
_QUEUE_EMBEDDING_SQL = """
    INSERT INTO engine_indexing_queue
    (stage, workspace_id, scope_id, user_id, source_type, source_id)
    SELECT 'meaning', %s, %s, %s, * FROM unnest(%s::text[], %s::uuid[])
"""


class PassageRow(msgspec.Struct):
    id: UUID
    source_type: str
    source_id: UUID
    document_id: UUID
    chat_id: UUID | None
    position: int
    page: int | None
    name: str
    heading: str
    text: str
    terms: list[str] = []
    weights: str = ""


def index_words(pause: Callable[[], None]) -> None:
    """Index all queued items. `pause` is called often, outside any transaction."""
    queue.drain_queue(Stage.WORDS, partial(_index_batch, pause=pause))


def _index_batch(scope: Scope, pause: Callable[[], None]) -> bool:
    with open_user_transaction(scope.user_id):
        queue.lock_scope(scope)
        entries = _select_batch(queue.list_entries(scope, Stage.WORDS, MAX_BATCH_ENTRIES))
        items = _requeue_moved_items(scope, _load_items(entries))
        stored_rows = execute_query(
            "SELECT id, source_id, scope_id, position FROM engine_passages"
            " WHERE source_id = ANY (%s)",
            [entry.source_id for entry in entries],
        )
    rows = {row.id: row for entry in items for row in _split_item(entry, items[entry])}
    stored_ids = {id for id, *_ in stored_rows}
    missing_rows = (row for row in rows.values() if row.id not in stored_ids)
    new_rows = list(islice(missing_rows, max(MIN_SLICE_PASSAGES, len(rows) // MAX_SLICE_COUNT)))
    unfinished_ids = {row.source_id for row in missing_rows}
    for group in batched(new_rows, PASSAGES_PER_PAUSE, strict=False):
        pause()
        for row in group:
            row.terms, row.weights = build_passage_weights(row.name, row.heading, row.text)

    with open_user_transaction(scope.user_id):
        queue.lock_scope(scope)
        current_ids = _filter_unchanged_items(entries)
        stored_rows = [row for row in stored_rows if row[1] in current_ids]
        _update_stored_passages(scope, stored_rows, rows)
        new_rows = [row for row in new_rows if row.source_id in current_ids]
        execute_prepared(
            _INSERT_SQL,
            *(scope.workspace_id, scope.id, scope.owner_id, msgspec.json.encode(new_rows).decode()),
        )
        finished_entries = [
            entry
            for entry in entries
            if entry.source_id not in current_ids or entry.source_id not in unfinished_ids
        ]
        _finish_entries(scope, finished_entries, current_ids & {e.source_id for e in items})
    return bool(entries)


def _select_batch(entries: list[Entry]) -> list[Entry]:
    """Return the newest entry of each item, up to `MAX_BATCH_BYTES`, and at least one."""
    batch: dict[UUID, Entry] = {}
    byte_count = 0
    for entry in entries:
        if entry.source_id not in batch:
            byte_count += entry.byte_count
            if batch and byte_count > MAX_BATCH_BYTES:
                break
            batch[entry.source_id] = entry
    return list(batch.values())


def _load_items(entries: list[Entry]) -> dict[Entry, Any]:
    """An item that is in the trash is left out, so its passages are deleted."""
    entries_by_type: dict[str, dict[UUID, Entry]] = defaultdict(dict)
    for entry in entries:
        entries_by_type[entry.source_type][entry.source_id] = entry
    return {
        entries_by_id[id]: item
        for name, entries_by_id in entries_by_type.items()
        for id, item in SOURCE_TYPES[name].load_items(entries_by_id, has_text=True).items()
    }


def _requeue_moved_items(scope: Scope, items: dict[Entry, Any]) -> dict[Entry, Any]:
    """Queue the items that have left `scope` in their current scope, and return the others.

    An entry from before a move remains if the new scope's indexer cannot see it.
    """
    if scope.owner_id:
        return items
    scope_ids = {e: SOURCE_TYPES[e.source_type].get_scope_id(item) for e, item in items.items()}
    if moved_entries := [entry for entry in items if scope_ids[entry] != scope.id]:
        rows = [(e.source_type, e.source_id, e.byte_count, scope_ids[e]) for e in moved_entries]
        execute_query(_REQUEUE_SQL, scope.workspace_id, *map(list, zip(*rows, strict=True)))
    return {entry: item for entry, item in items.items() if scope_ids[entry] == scope.id}


def _split_item(entry: Entry, item: Any) -> Iterator[PassageRow]:
    source_type = SOURCE_TYPES[entry.source_type]
    document = source_type.get_document(item)
    name = source_type.get_name(item) if document is item else ""
    segments = list(split_text(source_type.get_text(item), is_paged=is_paged(item)))
    for position, segment in enumerate(segments or [Segment("")] * bool(name)):
        indexed_name = "" if position else name
        yield PassageRow(
            id=uuid5(item.id, "\0".join(map(str, (indexed_name, *segment)))),
            source_type=entry.source_type,
            source_id=item.id,
            document_id=document.id,
            chat_id=source_type.get_chat_id(item),
            position=position,
            name=indexed_name,
            **segment._asdict(),
        )


def _filter_unchanged_items(entries: list[Entry]) -> set[UUID]:
    """Return the items that were not changed, deleted or indexed since `entries` were read."""
    newest_entry_ids = dict(
        execute_query(
            "SELECT source_id, max(id) FROM engine_indexing_queue"
            " WHERE source_id = ANY (%s) AND stage || '' = 'words' GROUP BY source_id",
            [entry.source_id for entry in entries],
        )
    )
    return {e.source_id for e in entries if newest_entry_ids.get(e.source_id) == e.id}


def _update_stored_passages(
    scope: Scope, stored_rows: list[tuple[Any, ...]], rows: dict[UUID, PassageRow]
) -> None:
    """Delete the passages that are gone. The others retain their vectors."""
    if stale_ids := [id for id, *_ in stored_rows if id not in rows]:
        execute_query("DELETE FROM engine_passages WHERE id = ANY (%s)", stale_ids)
    if moved_ids := [
        id
        for id, _, scope_id, position in stored_rows
        if id in rows and (scope_id, position) != (scope.id, rows[id].position)
    ]:
        positions = [rows[id].position for id in moved_ids]
        execute_query(_RELOCATE_SQL, scope=scope.id, ids=moved_ids, positions=positions)


def _finish_entries(scope: Scope, entries: list[Entry], indexed_ids: set[UUID]) -> None:
    for stage in Stage:  # With no embedder, each edit would otherwise add an entry that remains.
        queue.delete_entries(stage, entries)
    if embedded_entries := [
        entry
        for entry in entries
        if entry.source_id in indexed_ids and SOURCE_TYPES[entry.source_type].is_embedded
    ]:
        execute_query(
            _QUEUE_EMBEDDING_SQL,
            *(scope.workspace_id, scope.id, scope.owner_id),
            [entry.source_type for entry in embedded_entries],
            [entry.source_id for entry in embedded_entries],
        )
