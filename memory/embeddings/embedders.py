"""The local and remote embedders. This module is slow to import, so it is imported lazily."""

import ctypes
import re
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from django.utils.module_loading import import_string

from memory.embeddings.types import Embedding, EmbeddingUnavailableError, Payer
from memory.models import SKETCH_BITS

MAX_TOKENS = 512
WEIGHT_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
ENDPOINT_TIMEOUT_SECONDS = 5
# In a language that it does not know, a WordPiece model finds no token, or one for each letter.
_UNKNOWN_PIECE_PATTERN = re.compile(r"\[UNK\]|##\D")


@cache
def _get_hyperplanes(dimensions: int) -> Any:
    # Stored sketches depend on these values, and only RandomState guarantees a stable stream.
    return np.random.RandomState(0).standard_normal((dimensions, SKETCH_BITS)).astype(np.float32)


def build_embedding(vector: Any, tokens: Any = None) -> Embedding:
    unit_vector = vector / (np.linalg.norm(vector) or 1)
    sketch = np.packbits(unit_vector @ _get_hyperplanes(len(unit_vector)) > 0).tobytes()
    signs = b"" if tokens is None else np.packbits(tokens > 0, axis=1).tobytes()
    return Embedding(unit_vector, sketch, tokens, signs)


class LocalEmbedder:
    """An ONNX sentence model with mean pooling, from a directory or the Hugging Face hub."""

    def __init__(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        try:
            self._tokenizer = Tokenizer.from_file(
                _fetch_model_file(name, "tokenizer.json")
            ).compile()
            self._session = onnxruntime.InferenceSession(
                _fetch_model_file(name, *WEIGHT_FILES), options
            )
        except Exception as error:  # The three libraries have no common exception class.
            cause = str(error).strip().partition("\n")[0][:200]
            raise EmbeddingUnavailableError(
                f"Could not load the embedding model {name}: {cause}"
            ) from error
        with suppress(AttributeError):  # Release the 15 MB that glibc retains after loading.
            ctypes.CDLL(None).malloc_trim(0)
        self._input_names = [node.name for node in self._session.get_inputs()]
        self._semaphore = threading.Semaphore(4)

    def __call__(self, texts: list[str], payer: Payer | None = None) -> list[Embedding | None]:
        # No batching: quantisation would make each vector depend on the other texts.
        return [self._embed_text(text) for text in texts]

    def _embed_text(self, text: str) -> Embedding:
        *ids, end_token = self._tokenizer.encode(text, padding=None, truncation=None).ids
        row = np.array([[*ids[: MAX_TOKENS - 1], end_token]], np.int64)
        inputs = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row}
        with self._semaphore:
            outputs = self._session.run(None, {name: inputs[name] for name in self._input_names})
        [tokens] = outputs[0]
        embedding = build_embedding(tokens.mean(axis=0), tokens[1:-1] if len(tokens) > 2 else None)
        pieces = [self._tokenizer.id_to_token(id) or "" for id in ids[1:MAX_TOKENS]]
        known_count = sum(not _UNKNOWN_PIECE_PATTERN.fullmatch(piece) for piece in pieces)
        return replace(embedding, confidence=(known_count / max(1, len(pieces))) ** 2)


def _fetch_model_file(name: str, *files: str) -> str:
    """Return the path of the first of `files` in model `name`. A cached file needs no request."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    directory = Path(name).expanduser()
    for file in files:
        path = str(directory / file) if directory.is_dir() else try_to_load_from_cache(name, file)
        if isinstance(path, str) and Path(path).exists():
            return path
    for file in () if directory.is_dir() else files:
        try:
            return hf_hub_download(name, file)
        except RemoteEntryNotFoundError:
            continue
    raise FileNotFoundError(f"it has no {files[0]}")


class EndpointEmbedder:
    """A client for an OpenAI-compatible embeddings API."""

    def __init__(self, url: str, key: str, model: str) -> None:
        import httpx2

        self._model, self._meter = model, import_string(settings.EMBEDDING_METER)
        self._client = httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {key}"} if key else {}
        )

    def __call__(self, texts: list[str], payer: Payer | None) -> list[Embedding | None]:
        import httpx2

        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        timeout = ENDPOINT_TIMEOUT_SECONDS + len(texts) - 1
        send = partial(self._client.post, "embeddings", json=body, timeout=timeout)
        try:
            response = self._meter(send, texts, payer) if payer else send()
            if response.status_code in (400, 413, 422) and texts != ["test"]:
                return self._embed_individually(texts, payer)
            data = sorted(
                response.raise_for_status().json()["data"], key=lambda d: d.get("index", 0)
            )
            vectors = np.array([item["embedding"] for item in data], np.float32)
        except httpx2.HTTPStatusError as error:
            raise EmbeddingUnavailableError(
                f"The embeddings endpoint answered {response.status_code}."
            ) from error
        except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise EmbeddingUnavailableError(
                f"The embeddings endpoint failed: {type(error).__name__}."
            ) from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise EmbeddingUnavailableError(
                "The embeddings endpoint did not return one vector for each text."
            )
        return [build_embedding(vector) for vector in vectors]

    def _embed_individually(self, texts: list[str], payer: Payer | None) -> list[Embedding | None]:
        if len(texts) > 1:
            return [self([text], payer)[0] for text in texts]
        self(["test"], payer)  # If this probe succeeds, the text is invalid, perhaps too long.
        return [None]
