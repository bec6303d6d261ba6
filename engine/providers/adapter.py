"""The base class of both API adapters: builds one request and accumulates its reply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from msgspec.structs import replace

from engine.providers.calls import PartialCall
from engine.providers.errors import CallError, ResponseError, build_size_error
from engine.providers.quirks import Quirk
from engine.providers.state import get_origin, pack_state
from engine.providers.types import Message, Model, Reply, Request, Usage
from engine.providers.values import Json, as_count, as_objects, parse_json
from workspaces.core.text import sanitize_text

MAX_REPLY_CHARACTERS = 2_000_000  # Text, arguments and reasoning together.
MAX_CALLS = 256


def normalize_usage(
    input_count: object, output_count: object, cached_count: object, cache_write_count: object
) -> Usage | None:
    reported_counts = (input_count, output_count, cached_count or 0, cache_write_count or 0)
    token_counts = [
        token_count for token_count in map(as_count, reported_counts) if token_count is not None
    ]
    if len(token_counts) < 4 or not token_counts[0]:  # Servers that do not count tokens report 0.
        return None
    cached_tokens = min(token_counts[2], token_counts[0])
    return Usage(
        token_counts[0],
        token_counts[1],
        cached_tokens,
        min(token_counts[3], token_counts[0] - cached_tokens),
    )


class Adapter(ABC):
    path: ClassVar[str]

    def __init__(
        self, model: Model, quirks: frozenset[Quirk], on_text: Callable[[str], None]
    ) -> None:
        self.model = model
        self.origin = get_origin(model)
        self.quirks = quirks
        self.output_size = 0  # Output characters so far. Only an increase resets the idle timeout.
        self.is_reply_complete = False  # The provider has marked the reply as complete.
        self.is_stream_done = False  # The stream has no more events.
        self.is_truncated = False
        self.usage: Usage | None = None
        self.calls: list[PartialCall] = []
        self.text_chunks: list[str] = []
        self._on_text = on_text
        self._high_surrogate = ""

    @abstractmethod
    def build_body(self, request: Request) -> Json:
        """Build the request body, with the history last so that its prefix stays cacheable."""

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def build_state(self) -> Json:
        """Return the provider state to send back with this reply in later requests."""

    def drop_unsupported_images(self, message: Message) -> Message:
        if message.images and Quirk.NO_IMAGES in self.quirks:
            image_notice = "\n\n(You cannot see the attached images. Say so.)"
            return replace(message, content=message.content + image_notice, images=())
        return message

    def read_data(self, data: bytes) -> None:
        if self.is_stream_done:
            return
        if data == b"[DONE]":
            self.is_stream_done = True
        elif data.startswith((b"{", b"[")):  # Anything else is a ping.
            try:
                value = parse_json(data)
            except ValueError:
                # Skipping the event would corrupt the text or a call's arguments.
                raise CallError("sent a garbled stream", is_transient=True) from None
            for event in (value,) if isinstance(value, dict) else as_objects(value):
                if event.get("error") or event.get("object") == "error":
                    raise ResponseError(200, event)
                self.read_event(event)

    def add_output_size(self, character_count: int) -> None:
        self.output_size += character_count
        if self.output_size > MAX_REPLY_CHARACTERS:
            raise build_size_error()

    def add_text(self, text: str) -> None:
        self.add_output_size(len(text))
        text, self._high_surrogate = self._high_surrogate + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":  # The low surrogate may be in the next chunk.
            text, self._high_surrogate = text[:-1], text[-1]
        self._emit_text(text)

    def _emit_text(self, text: str) -> None:
        if text:
            chunk = sanitize_text(text)
            self.text_chunks.append(chunk)
            self._on_text(chunk)

    def start_call(self) -> PartialCall:
        if len(self.calls) == MAX_CALLS:
            raise build_size_error()
        self.calls.append(PartialCall())
        return self.calls[-1]

    def build_reply(self) -> Reply:
        self._emit_text(self._high_surrogate)
        return Reply(
            text="".join(self.text_chunks),
            tool_calls=()
            if self.is_truncated
            else tuple(call.build_tool_call() for call in self.calls),
            usage=self.usage,
            cut_off=self.is_truncated,
            provider_state=pack_state(self.origin, self.build_state()),
        )
