"""Vector search over more memories than are scanned, which also uses the HNSW index."""

import numpy as np

from memory.access import get_owners
from memory.embeddings.embedders import build_embedding
from memory.embeddings.service import embed_text, get_embedding_fields
from memory.models import Memory
from memory.retrieval.vector_search import MAX_SCANNED_ROWS, search_sketches
from workspaces.db.transactions import open_user_transaction


def test_outliers_and_unscanned_memories_are_found_for_their_owner_only(team):
    owner, rng = team.admin, np.random.default_rng(0)
    early_outlier = owner.create("memories", content="Staff get 25 days of paid leave.")
    center_vector = embed_text("Screws", owner.member).vector
    embeddings = [
        build_embedding(center_vector + rng.normal(0, 0.02, len(center_vector)))
        for _ in range(MAX_SCANNED_ROWS + 100)
    ]
    fields = {"workspace_id": owner.workspace_id, "scope": "workspace", "kind": "fact"}
    with open_user_transaction(owner.user.id):
        Memory.objects.bulk_create(
            Memory(content="Screws", **fields, **get_embedding_fields(embedding))
            for embedding in embeddings
        )
    late_outlier = owner.create("memories", content="A physician visits on Mondays.")

    for text, outlier in [("vacation", early_outlier), ("doctor", late_outlier)]:
        assert owner.list("memories", "id", q=text, limit=1) == [outlier.id]
    [(unscanned_id, sketch)] = owner.run_sql(
        "SELECT id, memory.sketch FROM engine_memory_sketches JOIN engine_memory AS memory"
        " ON id = memory_id ORDER BY outlier_score LIMIT 1"
    )
    with open_user_transaction(owner.user.id):
        assert search_sketches(get_owners(owner.member), sketch, limit=1)[0].id == unscanned_id
        assert search_sketches(get_owners(owner.member, scope="user"), sketch, limit=1) == []
    with open_user_transaction(team.outsider.user.id):
        assert search_sketches(get_owners(owner.member), sketch, limit=1) == []
