"""Converts text to vectors. Without an embedder, retrieval uses only term matching."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from django.conf import settings

from memory.embeddings.types import BudgetRefusedError, Embedding, EmbeddingUnavailableError, Payer
from workspaces.db.slow_requests import release_connection

logger = logging.getLogger(__name__)

DISABLED_MODEL_NAME = "off"
RETRY_DELAY_SECONDS = 30  # After a failure, so that only one request waits for a dead endpoint.
_load_lock = threading.Lock()
_retry_at = 0.0


@dataclass(frozen=True)
class _CacheKey:
    text: str
    payer: Payer = field(compare=False)  # A cache hit is free, so all payers share entries.


def get_embedding_model() -> str:
    return str(settings.ONNIE_EMBEDDING_MODEL)


def is_embedder_loaded() -> bool:
    return bool(_get_embedder.cache_info().currsize)


def embed_texts(texts: list[str], payer: Payer | None = None) -> list[Embedding | None]:
    """Return an embedding per text, or None if it is rejected. Raise EmbeddingUnavailableError.

    `payer` is None only for the operator's checks, which belong to no workspace.
    """
    global _retry_at
    if get_embedding_model() == DISABLED_MODEL_NAME:
        raise EmbeddingUnavailableError("ONNIE_EMBEDDING_MODEL is off.")
    try:
        with _load_lock:
            if (remaining_seconds := _retry_at - time.monotonic()) > 0:
                name = get_embedding_model()
                raise EmbeddingUnavailableError(
                    f"Embedding model {name} failed; next retry in {remaining_seconds:.0f} s."
                )
            embedder = _get_embedder()
        return embedder(texts, payer)
    except BudgetRefusedError:
        raise
    except EmbeddingUnavailableError as error:
        if time.monotonic() >= _retry_at:
            _retry_at = time.monotonic() + RETRY_DELAY_SECONDS
            logger.warning("Search falls back to term matching: %s", error)
        raise


def embed_text(text: str, payer: Payer) -> Embedding | None:
    """Call this outside a transaction, or in a request before its first write."""
    try:
        with release_connection():
            return _embed_cached(_CacheKey(text, payer)) if text.strip() else None
    except EmbeddingUnavailableError:
        return None


def get_embedding_fields(
    embedding: Embedding | None, *, is_attempted: bool = False
) -> dict[str, Any]:
    """Return the `Memory` field values. A row with an empty `embedded_by` is backfilled later."""
    return {
        "embedded_by": get_embedding_model() if embedding or is_attempted else "",
        "embedding": embedding and embedding.vector.tolist(),
        "sketch": embedding and embedding.sketch,
        "token_signs": embedding.token_signs if embedding else b"",
    }


@lru_cache(maxsize=16)  # So that a rerun request, or the next page of results, is not billed again.
def _embed_cached(cache_key: _CacheKey) -> Embedding | None:
    return embed_texts([cache_key.text], cache_key.payer)[0]


@cache
def _get_embedder() -> Callable[[list[str], Payer | None], list[Embedding | None]]:
    from memory.embeddings import embedders

    if url := settings.ONNIE_EMBEDDING_URL:
        return embedders.EndpointEmbedder(url, settings.ONNIE_EMBEDDING_KEY, get_embedding_model())
    return embedders.LocalEmbedder(get_embedding_model())
