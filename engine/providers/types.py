"""API-independent types shared by the engine and the adapters."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

Api = Literal["chat", "responses"]


class Endpoint(Struct, frozen=True):
    base_url: str
    api_key: str = ""
    api: Api = "chat"

    def __repr__(self) -> str:
        return f"Endpoint({self.base_url!r})"

    @property
    def host(self) -> str:
        """The host and port, for display. Unlike urlsplit, this never raises."""
        return re.split("[/?#]", self.base_url.split("://", 1)[-1])[0].rpartition("@")[2]


class Model(Struct, frozen=True):
    endpoint: Endpoint
    name: str
    # Long, because a model may pause for reasoning and Ollama buffers each tool call.
    idle_timeout_seconds: float = 300


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    # Always the text of a JSON object, so that it can be replayed to a strict provider.
    arguments: str
    # The parse error, if the model's arguments were replaced with "{}".
    problem: str = ""
    is_wrapped: bool = False  # The model made it through `call_tool`.


class Message(Struct, frozen=True):
    role: Literal["user", "assistant", "tool"]
    content: str
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    provider_state: str = ""
    images: Sequence[str] = ()  # `data:` URLs.


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    max_output_tokens: int | None = None  # Includes reasoning tokens.


class Usage(Struct, frozen=True):
    # Includes the cached and cache-write tokens.
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class Reply(Struct, frozen=True):
    text: str
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    # The reply reached the token limit. Such a reply has no tool calls.
    cut_off: bool = False
    # Reasoning and signatures to replay to the model. Opaque outside its adapter.
    provider_state: str = ""


class ModelInfo(Struct, frozen=True):
    name: str
    # The context window, if the endpoint reports it.
    context_tokens: int | None = None


class ModelCheck(Struct, frozen=True):
    calls_tools: bool
    detail: str
    is_window_too_small: bool = False


class ProviderError(Exception):
    """A failed model call. The message states the cause for end users."""

    def __init__(
        self,
        message: str,
        *,
        is_transient: bool = False,
        retry_after: float | None = None,
        is_overflow: bool = False,
        is_rate_limited: bool = False,
        is_billable: bool = False,
    ) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        self.retry_after = retry_after
        self.is_overflow = is_overflow
        self.is_rate_limited = is_rate_limited
        self.is_billable = is_billable  # The provider may have processed the request.


class ToolsUnsupportedError(ProviderError):
    """The model rejects requests with tools. It may still accept requests without them."""
