"""Embeds the memories that have no vector from the configured model."""

import threading
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from django.db.models import Q

from memory.embeddings.service import (
    DISABLED_MODEL_NAME,
    embed_texts,
    get_embedding_fields,
    get_embedding_model,
)
from memory.embeddings.types import BudgetRefusedError, EmbeddingUnavailableError
from memory.models import Memory
from workspaces.db.transactions import execute_query, open_user_transaction
from workspaces.models import Member, Role

BATCH_SIZE = 32
_backfill_lock = threading.Lock()


def backfill_embeddings(wait_for_idle: Callable[[], None]) -> None:
    """Embed each owner's memories as that user, and call `pause` between batches."""
    if get_embedding_model() == DISABLED_MODEL_NAME or not _backfill_lock.acquire(blocking=False):
        return
    try:
        with suppress(EmbeddingUnavailableError):
            for workspace_id, user_id in execute_query(
                "SELECT * FROM onnie.unembedded(%s)", get_embedding_model()
            ):
                with suppress(BudgetRefusedError):
                    while _embed_batch(workspace_id, user_id):
                        wait_for_idle()
    finally:
        _backfill_lock.release()


def _embed_batch(workspace_id: UUID, user_id: UUID) -> bool:
    other_model = Q(embedded_by__lt=get_embedding_model()) | Q(
        embedded_by__gt=get_embedding_model()
    )
    with open_user_transaction(user_id):
        memories = Memory.objects.filter(other_model, workspace=workspace_id)
        if Member.objects.filter(workspace=workspace_id, user=user_id, role=Role.VIEWER).exists():
            memories = memories.filter(user=user_id)
        pending_memories = list(memories[:BATCH_SIZE])
    payer = Member(workspace_id=workspace_id, user_id=user_id)
    embeddings = (
        embed_texts([memory.content for memory in pending_memories], payer)
        if pending_memories
        else []
    )
    with open_user_transaction(user_id):
        for memory, embedding in zip(pending_memories, embeddings, strict=True):
            unchanged_memories = Memory.objects.filter(pk=memory.id, content=memory.content)
            unchanged_memories.update(**get_embedding_fields(embedding, is_attempted=True))
    return bool(pending_memories)
