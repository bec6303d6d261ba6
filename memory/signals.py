"""Signals that request Celery tasks of the engine, which `memory` may not import."""

from django.dispatch import Signal

# No arguments. Someone waits for items that are queued for indexing.
indexing_requested = Signal()
# Arguments: request_id. See `memory.embeddings.remote`.
embedding_requested = Signal()
