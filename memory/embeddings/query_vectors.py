"""Embeds a search text in a worker, so that the web process loads no model for a search.

The text and the vector pass through Valkey, and the Celery task gets only the request's id.
"""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any
from uuid import UUID, uuid4

import msgspec
from django.conf import settings
from redis import Redis, RedisError

from memory import signals
from memory.embeddings.service import (
    DISABLED_MODEL_NAME,
    embed_text,
    get_embedding_model,
    is_embedder_loaded,
)
from memory.embeddings.types import Payer

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 6


class QueryVector(msgspec.Struct):
    vector: str  # In pgvector's text format.
    sketch: bytes
    confidence: float


class _Request(msgspec.Struct):
    text: str
    workspace_id: UUID
    user_id: UUID


def request_query_vector(text: str, payer: Payer) -> Future[QueryVector | None]:
    """Embed `text` while the caller matches its words. The result is None without an embedder."""
    executor = ThreadPoolExecutor(1)  # Not a shared pool, in which requests would queue up.
    future = executor.submit(_fetch_query_vector, text, payer)
    executor.shutdown(wait=False)
    return future


def _fetch_query_vector(text: str, payer: Payer) -> QueryVector | None:
    if get_embedding_model() == DISABLED_MODEL_NAME:
        return None
    if is_embedder_loaded():
        return _build_query_vector(text, payer)
    request_id, request = uuid4(), _Request(text, payer.workspace_id, payer.user_id)
    try:
        client = _get_client()
        client.set(f"query:{request_id}", msgspec.msgpack.encode(request), ex=TIMEOUT_SECONDS)
        signals.embedding_requested.send(None, request_id=request_id)
        reply = client.blpop([f"vector:{request_id}"], TIMEOUT_SECONDS)
    except RedisError as error:
        logger.warning("Search falls back to term matching: %s.", type(error).__name__)
        return None
    return msgspec.msgpack.decode(reply[1], type=QueryVector | None) if reply else None


def answer_vector_request(request_id: UUID) -> None:
    if data := _get_client().getdel(f"query:{request_id}"):
        request = msgspec.msgpack.decode(data, type=_Request)
        reply = msgspec.msgpack.encode(_build_query_vector(request.text, request))
        reply_key = f"vector:{request_id}"
        _get_client().pipeline().rpush(reply_key, reply).expire(
            reply_key, TIMEOUT_SECONDS
        ).execute()


def _build_query_vector(text: str, payer: Payer) -> QueryVector | None:
    if (embedding := embed_text(text, payer)) is None:
        return None
    return QueryVector(embedding.format_vector(), embedding.sketch, embedding.confidence)


@cache
def _get_client() -> Any:
    return Redis.from_url(settings.REDIS_URL, socket_timeout=TIMEOUT_SECONDS + 1)
