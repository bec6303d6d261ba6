from typing import Any

from pgvector import HalfVector
from pgvector.django import CosineDistance

from memory.access import filter_visible_memories, get_owners
from memory.embeddings.service import get_embedding_model
from memory.models import Memory
from memory.retrieval.vector_search import search_sketches
from workspaces.models import Member

MIN_SIMILARITY = 0.85  # The cosine similarity above which the model compares two memories.
MAX_DUPLICATES = 4


def find_near_duplicates(member: Member, memory: Memory) -> list[Memory]:
    """Search only the owner of `memory`, so that a merge never widens an audience."""
    source: Any = (
        filter_visible_memories(member)
        .filter(pk=memory.id, embedded_by=get_embedding_model())
        .exclude(sketch=None)
    )
    for sketch, vector in source.values_list("sketch", "embedding"):
        limit = MAX_DUPLICATES + 1
        owners = get_owners(member, [memory.project_id], memory.scope)
        vector_matches = search_sketches(owners, sketch, limit=limit)
        neighbours = filter_visible_memories(member).filter(
            pk__in=[hit.id for hit in vector_matches], embedded_by=get_embedding_model()
        )
        with_distance = neighbours.exclude(pk=memory.id).alias(
            distance=CosineDistance("embedding", HalfVector(vector))
        )
        return list(with_distance.filter(distance__lt=1 - MIN_SIMILARITY)[:MAX_DUPLICATES])
    return []
