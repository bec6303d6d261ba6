"""Embedding through a remote endpoint, and recall while no embedder is available."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from memory.actions import add_memory
from memory.embeddings import backfill, service
from memory.embeddings.embedders import LocalEmbedder
from memory.retrieval.recall import embed_query, recall_memories
from tests.support.instance import wait_for
from tests.support.servers import run_http_server
from workspaces.db.transactions import open_user_transaction


class EmbeddingsHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        vectors = [
            [float("dog" in text or "hound" in text), float("cat" in text), 0.1] for text in texts
        ]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        self.send_response(400 if "refused" in str(texts) else self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data[::-1]}).encode())


@pytest.fixture
def endpoint(settings, monkeypatch):
    monkeypatch.setattr(service, "RETRY_DELAY_SECONDS", 0)
    with run_http_server(EmbeddingsHandler) as server:
        settings.ONNIE_EMBEDDING_URL, settings.ONNIE_EMBEDDING_MODEL = server.url, "pets"
        service._get_embedder.cache_clear()
        service._embed_cached.cache_clear()
        yield server
    service._get_embedder.cache_clear()
    service._embed_cached.cache_clear()


def test_keyword_search_is_used_until_the_vectors_are_backfilled(alice, endpoint):
    def recall_contents(text):
        query = embed_query(text, alice.member)
        return [memory.content for memory in recall_memories(alice.member, query, 1)]

    # One transaction, or the instance's own worker would embed them with its model meanwhile.
    with open_user_transaction(alice.user.id):
        endpoint.status = 503
        for text in ("The cat sleeps.", "The dog barks.", "This is refused."):
            embedding = service.embed_text(text, alice.member)
            add_memory(actor=alice.member, content=text, embedding=embedding)
        assert (recall_contents("barking"), recall_contents("hound")) == (["The dog barks."], [])

        endpoint.status = 200
        while backfill._embed_batch(alice.member.workspace_id, alice.user.id):
            pass
        assert (recall_contents("hound"), recall_contents("refused")) == (
            ["The dog barks."],
            ["This is refused."],
        )


def test_another_models_vectors_are_replaced_in_the_background(alice):
    for scope in ("user", "workspace"):
        alice.create("memories", content="Staff get 25 days of paid leave.", scope=scope)
    alice.run_sql("UPDATE engine_memory SET embedded_by = 'old', embedding = '[1,2]' RETURNING 1")

    assert len(alice.list("memories", q="paid leave")) == 2
    wait_for(lambda: len(alice.list("memories", q="vacation")) == 2)


def test_a_model_that_cannot_be_loaded_is_reported(settings, tmp_path):
    with pytest.raises(service.EmbeddingUnavailableError, match=r"has no tokenizer\.json"):
        LocalEmbedder(str(tmp_path))
