"""The types that embedders and their callers share."""

from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID


@dataclass(frozen=True)
class Embedding:
    vector: Any  # Of unit length.
    sketch: bytes
    tokens: Any = None  # A vector for each token, which only a local model gives.
    token_signs: bytes = b""
    confidence: float = 1  # From 0 to 1: how well the model knows the text's language.

    def format_vector(self) -> str:
        """Return `vector` in pgvector's text format, with about the precision of `halfvec`."""
        return str(self.vector.astype(float).round(5).tolist())


@dataclass(frozen=True)
class Query:
    """A search text, embedded before the transaction that searches is opened."""

    text: str
    embedding: Embedding | None = None  # If None, only terms are matched.


class EmbeddingUnavailableError(Exception):
    """The embedder cannot be used. The message names the cause and contains no user text."""


class BudgetRefusedError(EmbeddingUnavailableError):
    """A budget refuses this payer's request. The embedder itself is available."""


class Payer(Protocol):
    """Whose ledger and budgets a paid request counts against: a member, or a chat's owner."""

    @property
    def workspace_id(self) -> UUID: ...

    @property
    def user_id(self) -> UUID: ...
