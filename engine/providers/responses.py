"""The adapter for the Responses API, used statelessly (`store` is false)."""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from engine.providers.adapter import Adapter, normalize_usage
from engine.providers.calls import serialize_arguments
from engine.providers.errors import ResponseError, build_filter_error
from engine.providers.history import enforce_role_alternation
from engine.providers.quirks import Quirk
from engine.providers.state import unpack_state
from engine.providers.types import Message, Model, Request
from engine.providers.values import Json, as_object, as_objects, as_text

TEXT_KEY = "text"  # The state key of the text item. The other keys are call ids.


def select_keys(item: Json, *field_names: str) -> Json:
    return {field_name: item[field_name] for field_name in field_names if item.get(field_name)}


class ResponsesAdapter(Adapter):
    path = "/responses"

    def __init__(
        self, model: Model, quirks: frozenset[Quirk], on_text: Callable[[str], None]
    ) -> None:
        super().__init__(model, quirks, on_text)
        self._reasoning: list[Json] = []  # Buffered until the next message or call item.
        self._entries: dict[str, Json] = {}
        self._is_in_message = False

    def build_body(self, request: Request) -> Json:
        body: Json = {"model": self.model.name, "stream": True, "store": False}
        body["instructions"] = request.system
        if request.max_output_tokens:
            body["max_output_tokens"] = request.max_output_tokens
        if request.tools:
            # Strict mode would make optional arguments required.
            specs = map(asdict, request.tools)
            body["tools"] = [{"type": "function", **spec, "strict": False} for spec in specs]
        messages = enforce_role_alternation(request.messages)
        body["input"] = [item for message in messages for item in self._build_input_items(message)]
        return body

    def _build_input_items(self, message: Message) -> Iterator[Json]:
        message = self.drop_unsupported_images(message)
        if message.role == "user":
            parts = [{"type": "input_text", "text": message.content}]
            for url in message.images:
                parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
            yield {"role": "user", "content": parts if message.images else message.content}
            return
        if message.role == "tool":
            result = {"call_id": message.tool_call_id, "output": message.content}
            yield {"type": "function_call_output", **result}
            return
        items: dict[str, Json] = {}
        if message.content:
            part = {"type": "output_text", "text": message.content, "annotations": []}
            items[TEXT_KEY] = {"type": "message", "role": "assistant", "content": [part]}
        for call in message.tool_calls:
            function = {"name": call.name, "arguments": call.arguments}
            items[call.id] = {"type": "function_call", "call_id": call.id, **function}
        entries = unpack_state(self.origin, message.provider_state).get("items", {})
        for field_name, item in items.items():
            if entry := entries.get(field_name):
                yield from entry["reasoning"]
                item |= entry["fields"]
            yield item

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._read_text(as_text(event.get("delta")))
            case "response.output_item.done":
                self._read_item(as_object(event.get("item")))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                status = kind.removeprefix("response.")
                self._read_final_response({"status": status} | as_object(event.get("response")))
            case "error":
                raise ResponseError(200, event)
            case None if event.get("object") == "response":  # A server that does not stream.
                self._read_final_response(event)
            case _:  # Other deltas only reset the idle timeout; their items arrive complete later.
                self.add_output_size(len(as_text(event.get("delta"))))

    def _read_text(self, text: str) -> None:
        if text:
            is_new_message = self.text_chunks and not self._is_in_message
            self._is_in_message = True
            self.add_text(f"\n\n{text}" if is_new_message else text)

    def _read_item(self, item: Json) -> None:
        match item.get("type"):
            # With `store` false, the provider cannot resolve an item that has only an id.
            case "reasoning" if content := select_keys(item, "encrypted_content", "content"):
                summary = as_objects(item.get("summary"))
                self._reasoning.append(
                    {**select_keys(item, "type", "id"), "summary": summary, **content}
                )
                self.add_output_size(len(str(item)))
            case "message":
                if not self._is_in_message:
                    parts = as_objects(item.get("content"))
                    texts = (as_text(part.get("text", part.get("refusal"))) for part in parts)
                    self._read_text("".join(texts))
                self._is_in_message = False
                self._store_item_state(TEXT_KEY, item)
            case "function_call":
                call = self.start_call()
                call.name = as_text(item.get("name"))
                call.fragments.append(serialize_arguments(item.get("arguments")))
                self.add_output_size(len(call.fragments[0]))
                self._store_item_state(call.id, item)

    def _store_item_state(self, key: str, item: Json) -> None:
        """Store reasoning with the `item` that follows it: OpenAI requires both, matched by id."""
        field_names = ("id", "status", "phase") if self._reasoning else ("phase",)
        fields = select_keys(item, *field_names)
        if fields or self._reasoning:
            entry = self._entries.setdefault(key, {"reasoning": [], "fields": {}})
            entry["reasoning"] += self._reasoning
            entry["fields"] |= fields
            self._reasoning = []

    def _read_final_response(self, response: Json) -> None:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise ResponseError(200, {"error": response.get("error")})
        if as_object(response.get("incomplete_details")).get("reason") == "content_filter":
            raise build_filter_error()
        if not self.text_chunks and not self.calls:  # Some servers send their items only here.
            self._reasoning = []
            for item in as_objects(response.get("output")):
                self._read_item(item)
        usage = as_object(response.get("usage"))
        token_details = as_object(usage.get("input_tokens_details"))
        token_counts = usage.get("input_tokens"), usage.get("output_tokens")
        cache_counts = token_details.get("cached_tokens"), token_details.get("cache_write_tokens")
        self.usage = normalize_usage(*token_counts, *cache_counts)
        self.is_truncated = response.get("status") == "incomplete"
        self.is_reply_complete = self.is_stream_done = True

    def build_state(self) -> Json:
        return {"items": self._entries} if self._entries else {}
