"""The second stage of indexing: embeds the passages that have no vector."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, chain

from django.conf import settings
from django.db import connection

from memory.embeddings.service import DISABLED_MODEL_NAME, embed_texts, get_embedding_model
from memory.embeddings.types import Embedding, EmbeddingUnavailableError
from memory.knowledge import queue
from memory.knowledge.queue import Scope, Stage
from workspaces.db.transactions import execute_query, open_user_transaction
from workspaces.rendering.references import strip_references

BATCH_SIZE = 32
MIN_SHORTENED_CHARACTERS = 400
MAX_THREADS = 3  # Leaves one of the local embedder's four slots to interactive calls.
# Without these a local model embeds a long passage in two thirds of the time, nearly as well.
_FUNCTION_WORD_PATTERN = re.compile(
    r",|(?<!\S)(?:the|an?|of|and|or|to|in|on|at|by|for|with|as|is|are|was|were|be|been|its?|our"
    r"|this|that|these|which)(?!\S)",
    re.IGNORECASE,
)
_FIGURE_PATTERN = re.compile(r"(?<!\S)[\d\W_]{1,24}(?!\S)")
_UNEMBEDDED_SQL = """
    SELECT passage.* FROM unnest(%s::uuid[]) AS queued_id, LATERAL (
        SELECT id, source_id, heading, text FROM engine_passages WHERE source_id = queued_id
        AND (SELECT true FROM engine_passage_vectors WHERE passage_id = id) IS NULL OFFSET 0
    ) AS passage LIMIT %s
"""
# The join leaves out a passage that was deleted meanwhile.
_INSERT_SQL = """
    INSERT INTO engine_passage_vectors
    (passage_id, source_id, workspace_id, scope_id, user_id, embedded_by, sketch, embedding)
    SELECT id, source_id, workspace_id, scope_id, user_id, %s, sketch::bit(1024), vector::halfvec
    FROM unnest(%s::uuid[], %s::text[], %s::text[]) AS embedded (id, sketch, vector)
    JOIN engine_passages USING (id) ON CONFLICT DO NOTHING
"""
# Not at a lower priority: a starved thread that holds the GIL would freeze the whole worker.
_executor = ThreadPoolExecutor(min(MAX_THREADS, os.process_cpu_count() or 1), "embedding")


def index_vectors(pause: Callable[[], None]) -> None:
    """Embed all queued items. `pause` is called before each request to the embedder."""
    if (model := get_embedding_model()) != DISABLED_MODEL_NAME:
        while execute_query("SELECT onnie.requeue_outdated_vectors(%s)", model) != [(0,)]:
            connection.close()
            pause()
        queue.drain_queue(Stage.MEANING, partial(_embed_batch, pause=pause))


def _embed_batch(scope: Scope, pause: Callable[[], None]) -> bool:
    # A long document has more unembedded passages than a batch, and finding them reads them all.
    with open_user_transaction(scope.user_id):
        queue.lock_scope(scope)
        entries = queue.list_entries(scope, Stage.MEANING, BATCH_SIZE)
        source_ids = list(dict.fromkeys(entry.source_id for entry in entries))
        rows = execute_query(_UNEMBEDDED_SQL, source_ids, 8 * BATCH_SIZE)
    for batch in batched(rows, BATCH_SIZE, strict=False):
        texts = [_build_input(heading, text) for *_, heading, text in batch]
        try:
            embeddings = _embed_passages(texts, scope, pause)
        except EmbeddingUnavailableError:
            return False
        with open_user_transaction(scope.user_id):
            queue.lock_scope(scope)
            execute_query(
                _INSERT_SQL,
                *(get_embedding_model(), [id for id, *_ in batch]),
                [embedding and f"x{embedding.sketch.hex()}" for embedding in embeddings],
                [embedding and embedding.format_vector() for embedding in embeddings],
            )
    if len(rows) == 8 * BATCH_SIZE:  # The last item that was reached may have more passages.
        finished_ids = source_ids[: source_ids.index(rows[-1][1])]
        entries = [entry for entry in entries if entry.source_id in finished_ids]
    with open_user_transaction(scope.user_id):
        queue.lock_scope(scope)
        queue.delete_entries(Stage.MEANING, entries)
    return bool(source_ids)


def _build_input(heading: str, text: str) -> str:
    """A table's figures take many tokens and add no meaning. They are found by words."""
    text = _FIGURE_PATTERN.sub("", strip_references(f"{heading}\n{text}")).strip()
    if settings.ONNIE_EMBEDDING_URL or len(text) < MIN_SHORTENED_CHARACTERS:
        return text
    return _FUNCTION_WORD_PATTERN.sub(" ", text).strip()


def _embed_passages(
    texts: list[str], scope: Scope, pause: Callable[[], None]
) -> list[Embedding | None]:
    """An empty text gets None. An endpoint gets one request, and a local model all cores."""

    def embed_group(group: tuple[str, ...]) -> list[Embedding | None]:
        pause()
        return embed_texts(list(group), scope)

    groups = batched(
        filter(None, texts), BATCH_SIZE if settings.ONNIE_EMBEDDING_URL else 1, strict=False
    )
    embeddings = chain.from_iterable(list(_executor.map(embed_group, groups)))
    return [next(embeddings) if text else None for text in texts]
