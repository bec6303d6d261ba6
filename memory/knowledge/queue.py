"""The indexing queue. Triggers add an entry for each changed item, and the indexer removes it."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from enum import StrEnum
from itertools import count
from typing import NamedTuple
from uuid import UUID

from django.db import connection

from memory import signals
from memory.embeddings.service import DISABLED_MODEL_NAME, get_embedding_model
from memory.knowledge.sources import SOURCE_TYPES
from memory.models import Passage
from workspaces.db.transactions import (
    execute_prepared,
    execute_query,
    is_lock_timeout,
    open_user_transaction,
)
from workspaces.models import Member

logger = logging.getLogger(__name__)

# A search waits for a backlog of up to this size, so that it finds what was just written.
MAX_AWAITED_ENTRIES, MAX_AWAITED_BYTES, MAX_WAIT_SECONDS = 1000, 2 * 2**20, 3
POLL_SECONDS, POLLS_PER_REQUEST = 0.015, 20
_LOCK_SQL = "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))"
_BACKLOG_SQL = f"""
    SELECT count(*) <= {MAX_AWAITED_ENTRIES} AND sum(byte_count) <= {MAX_AWAITED_BYTES}
        AND max(queued_at) > now() - interval '30 s'
    FROM (
        SELECT * FROM engine_indexing_queue WHERE stage = 'words' AND workspace_id = %s
        AND source_type = ANY (%s) LIMIT {MAX_AWAITED_ENTRIES + 1}
    ) AS entry
"""


class Stage(StrEnum):
    WORDS = "words"
    MEANING = "meaning"


class Scope(NamedTuple):
    """A project, the rest of a workspace, or a user's chats. It is indexed as `user_id`."""

    workspace_id: UUID
    id: UUID
    user_id: UUID

    @property
    def owner_id(self) -> UUID | None:
        return self.user_id if self.id == self.user_id else None


class Entry(NamedTuple):
    id: int
    source_type: str
    source_id: UUID
    byte_count: int


_stage_locks = {stage: threading.Lock() for stage in Stage}


def drain_queue(stage: Stage, process_batch: Callable[[Scope], bool]) -> None:
    """Give each scope one batch per round, until `process_batch` makes no more progress."""
    if not _stage_locks[stage].acquire(blocking=False):
        return
    skipped_scopes: set[Scope] = set()
    try:
        while scopes := _list_scopes(stage) - skipped_scopes:
            for scope in scopes:
                try:
                    if not process_batch(scope):
                        skipped_scopes.add(scope)
                except Exception as error:  # One scope must not stall the others.
                    if not is_lock_timeout(error):
                        logger.exception("Indexing failed in workspace %s.", scope.workspace_id)
                    skipped_scopes.add(scope)
    finally:
        _stage_locks[stage].release()


def _list_scopes(stage: Stage) -> set[Scope]:
    rows = execute_query("SELECT * FROM onnie.list_indexing_scopes(%s)", stage.value)
    connection.close()
    return set(map(Scope._make, rows))


def lock_scope(scope: Scope) -> None:
    """Exclude other indexers, and the triggers that delete passages, until the commit."""
    execute_query(_LOCK_SQL, str(scope.owner_id or scope.workspace_id))
    # The statistics lag behind an import, and a scan would evaluate a policy for every row.
    execute_query("SET LOCAL enable_seqscan = off")
    # Whoever deletes a chat holds its row and waits for this lock. The next run tries again.
    execute_query("SET LOCAL lock_timeout = '200ms'")


def list_entries(scope: Scope, stage: Stage, limit: int) -> list[Entry]:
    """Return the newest entries first, so that an edit does not wait behind a backlog."""
    rows = execute_query(
        "SELECT id, source_type, source_id, byte_count FROM engine_indexing_queue"
        " WHERE stage = %s AND workspace_id = %s AND scope_id = %s ORDER BY id DESC LIMIT %s",
        *(stage.value, scope.workspace_id, scope.id, limit),
    )
    return list(map(Entry._make, rows))


def delete_entries(stage: Stage, entries: Collection[Entry]) -> None:
    """Delete `entries`, and the older ones of the same items."""
    # With outdated statistics, a plain join would compare each of `entries` with the whole queue.
    execute_query(
        """
        DELETE FROM engine_indexing_queue WHERE ctid = ANY (ARRAY(
            SELECT entry.ctid FROM unnest(%s::uuid[], %s::bigint[]) AS processed (source_id, id),
            LATERAL (
                SELECT ctid FROM engine_indexing_queue WHERE source_id = processed.source_id
                AND id + 0 <= processed.id AND stage || '' = %s OFFSET 0
            ) AS entry
        ))
        """,
        *([entry.source_id for entry in entries], [entry.id for entry in entries], stage.value),
    )


def delete_outdated_passages(workspace_id: UUID, item_ids: Collection[UUID]) -> None:
    """Delete the passages of those items that are queued, without waiting for the indexer."""
    execute_query(_LOCK_SQL, str(workspace_id))
    execute_query(
        "DELETE FROM engine_passages WHERE source_id = ANY (ARRAY(SELECT source_id"
        " FROM engine_indexing_queue WHERE source_id = ANY (%s::uuid[]) AND stage = 'words'))",
        list(map(str, item_ids)),
    )


def count_pending_items(member: Member) -> int:
    """Return how many items that `member` can see are not fully indexed, other than chats."""
    stages = [Stage.WORDS] if get_embedding_model() == DISABLED_MODEL_NAME else Stage
    [(item_count,)] = execute_query(
        "SELECT count(DISTINCT source_id) FROM engine_indexing_queue WHERE stage = ANY (%s)"
        " AND workspace_id = %s AND source_type NOT IN ('chat', 'message')",
        *([stage.value for stage in stages], member.workspace_id),
    )
    if item_count:
        signals.indexing_requested.send(None)
    return int(item_count)


def is_passage_outdated(passage: Passage) -> bool:
    """Whether an edit or a deletion that is still queued has removed the text of `passage`."""
    if not execute_query(
        "SELECT FROM engine_indexing_queue WHERE source_id = %s AND stage || '' = 'words' LIMIT 1",
        passage.source_id,
    ):
        return False
    source_type = SOURCE_TYPES[passage.source_type]
    items = source_type.load_items([passage.source_id], has_text=True).values()
    return not any(passage.text in source_type.get_text(item) for item in items)


def wait_for_recent_writes(member: Member, source_types: Collection[str]) -> None:
    """Wait until a small backlog is indexed by words. Call it outside a transaction."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    for poll_index in count():
        with open_user_transaction(member.user_id):
            [(should_wait,)] = execute_prepared(_BACKLOG_SQL, member.workspace_id, [*source_types])
        if not should_wait or time.monotonic() > deadline:
            return
        if poll_index % POLLS_PER_REQUEST == 0:
            signals.indexing_requested.send(None)
        time.sleep(POLL_SECONDS)
