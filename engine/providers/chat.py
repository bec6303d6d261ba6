"""The adapter for the Chat Completions API and its compatible implementations."""

from collections.abc import Callable

from engine.providers.adapter import Adapter, normalize_usage
from engine.providers.calls import PartialCall, serialize_arguments
from engine.providers.errors import CallError, build_filter_error
from engine.providers.history import enforce_role_alternation
from engine.providers.quirks import Quirk
from engine.providers.state import unpack_state
from engine.providers.types import Message, Model, Request, Usage
from engine.providers.values import Json, as_count, as_object, as_objects, as_text

FALLBACK_MAX_TOKENS = 8192
REASONING_FIELDS = ("reasoning_content", "reasoning")
PLACEHOLDER_SIGNATURE = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}


def read_usage(usage: Json) -> Usage | None:
    prompt, output_count = usage.get("prompt_tokens"), as_count(usage.get("completion_tokens"))
    if output_count is not None:  # Some providers count reasoning tokens only in total_tokens.
        output_count = max(
            output_count, (as_count(usage.get("total_tokens")) or 0) - (as_count(prompt) or 0)
        )
    token_details = as_object(usage.get("prompt_tokens_details"))
    cached_tokens = token_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return normalize_usage(
        prompt, output_count, cached_tokens, token_details.get("cache_write_tokens")
    )


class ChatAdapter(Adapter):
    path = "/chat/completions"

    def __init__(
        self, model: Model, quirks: frozenset[Quirk], on_text: Callable[[str], None]
    ) -> None:
        super().__init__(model, quirks, on_text)
        self._by_id: dict[str, PartialCall] = {}
        self._by_index: dict[int | None, PartialCall] = {}
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._message_extras: Json = {}
        self._call_extras: dict[str, Json] = {}

    def build_body(self, request: Request) -> Json:
        body: Json = {"model": self.model.name, "stream": True}
        if Quirk.NO_STREAM_OPTIONS not in self.quirks:
            body["stream_options"] = {"include_usage": True}
        if request.max_output_tokens or Quirk.NEEDS_MAX_TOKENS in self.quirks:
            # Many servers ignore max_completion_tokens, so it is sent only where required.
            is_renamed = Quirk.NEEDS_MAX_COMPLETION_TOKENS in self.quirks
            parameter_name = "max_completion_tokens" if is_renamed else "max_tokens"
            body[parameter_name] = request.max_output_tokens or FALLBACK_MAX_TOKENS
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        body["messages"] = [
            {"role": "system", "content": request.system},
            *map(self._serialize_message, enforce_role_alternation(request.messages)),
        ]
        return body

    def _serialize_message(self, message: Message) -> Json:
        message = self.drop_unsupported_images(message)
        payload: Json = {"role": message.role, "content": message.content or None}
        if message.images:
            images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
            payload["content"] = [{"type": "text", "text": message.content}, *images]
        if message.role == "tool":
            payload["tool_call_id"] = message.tool_call_id
        if message.role != "assistant":
            return payload
        state = unpack_state(self.origin, message.provider_state)
        payload |= state.get("message", ())
        if Quirk.NEEDS_REASONING in self.quirks:
            payload.setdefault("reasoning_content", "")
        if Quirk.NO_REASONING in self.quirks:
            payload = {
                field_name: value
                for field_name, value in payload.items()
                if field_name not in REASONING_FIELDS
            }
        if message.tool_calls:
            call_extras = state.get("calls", {})
            if not call_extras and Quirk.NEEDS_SIGNATURES in self.quirks:
                call_extras = {message.tool_calls[0].id: PLACEHOLDER_SIGNATURE}
            payload["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **call_extras.get(call.id, {}),
                }
                for call in message.tool_calls
            ]
        return payload

    def read_event(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = read_usage(as_object(usage))
        for choice in as_objects(event.get("choices"))[:1]:
            if "delta" in choice:
                self._read_delta(as_object(choice["delta"]))
            elif not self.output_size:  # A server that does not stream.
                self._read_delta(as_object(choice.get("message")))
            if reason := choice.get("finish_reason"):
                self._read_finish(as_text(reason).lower())

    def _read_delta(self, delta: Json) -> None:
        for field_name, value in delta.items():
            if field_name in ("content", "refusal") and isinstance(value, str):
                self.add_text(value)
            elif (
                field_name == "content"
            ):  # Mistral sends a list of parts; "thinking" parts are skipped.
                for part in as_objects(value):
                    self.add_output_size(1)
                    self.add_text(as_text(part.get("text")))
            elif field_name == "tool_calls":
                for fragment in as_objects(value):
                    self._read_call(fragment)
            elif field_name in REASONING_FIELDS and isinstance(value, str):
                self.add_output_size(len(value))
                self._reasoning.setdefault(field_name, []).append(value)
            elif field_name == "reasoning_details":
                for fragment in as_objects(value):
                    self._read_detail(fragment)
            elif field_name == "extra_content" and value:
                self._message_extras[field_name] = value

    def _read_call(self, fragment: Json) -> None:
        function = as_object(fragment.get("function"))
        name = as_text(function.get("name"))
        arguments = serialize_arguments(function.get("arguments"))
        provider_id, index = as_text(fragment.get("id")), as_count(fragment.get("index"))
        call = self._find_continued_call(provider_id, index, name, arguments)
        if call is None:
            if not (provider_id or name or arguments):
                return
            call = self.start_call()
        self._by_id[provider_id] = self._by_index[index] = call
        self.add_output_size(len(name) + len(arguments))
        call.name = name or call.name
        if arguments:
            call.fragments.append(arguments)
        if extra_content := fragment.get("extra_content"):
            self._call_extras[call.id] = {"extra_content": extra_content}

    def _find_continued_call(
        self, provider_id: str, index: int | None, name: str, arguments: str
    ) -> PartialCall | None:
        """Return the call that a fragment continues, or None if it starts a new call."""
        if provider_id:
            call = self._by_id.get(provider_id)
        elif index is not None and (name or index in self._by_index):
            call = self._by_index.get(index)
        else:
            call = self.calls[-1] if self.calls else None
        if call and call.name and name:
            # Complete calls can share an id and an index; fragments can repeat their name.
            is_new_call = arguments.lstrip().startswith("{") and call.has_complete_arguments()
            if name != call.name or is_new_call:
                return None
        return call

    def _read_detail(self, fragment: Json) -> None:
        """Merge a reasoning fragment: OpenRouter streams fragments but expects complete blocks."""
        last_detail = self._details[-1] if self._details else {}
        field = "summary" if fragment.get("type") == "reasoning.summary" else "text"
        text = as_text(fragment.get(field))
        is_same_block = all(
            last_detail.get(field_name) == fragment.get(field_name)
            for field_name in ("type", "index")
        )
        if (
            last_detail
            and is_same_block
            and "data" not in fragment
            and not last_detail.get("signature")
        ):
            self.add_output_size(len(text))
            merged_text = as_text(last_detail.get(field)) + text
            last_detail |= {
                field_name: value for field_name, value in fragment.items() if value
            } | {field: merged_text}
        else:
            self.add_output_size(len(str(fragment)))
            self._details.append(fragment)

    def _read_finish(self, reason: str) -> None:
        if reason.startswith(("content_filter", "safety")):
            raise build_filter_error()
        if reason in ("error", "abort", "insufficient_system_resource") or "malformed" in reason:
            raise CallError("failed in the middle of the reply", is_transient=True)
        # Tool calls may arrive with or after "stop", so only the token-limit reasons matter.
        self.is_truncated |= reason in ("length", "model_length", "max_tokens")
        self.is_reply_complete = True

    def build_state(self) -> Json:
        message = dict(self._message_extras)
        if self._details:
            for (
                reasoning_detail
            ) in self._details:  # A signature can refer to its call: use the new id.
                if (
                    provider_id := as_text(reasoning_detail.get("id"))
                ) and provider_id in self._by_id:
                    reasoning_detail["id"] = self._by_id[provider_id].id
            message["reasoning_details"] = self._details
        else:
            message |= {field: "".join(parts) for field, parts in self._reasoning.items()}
        parts = {"message": message, "calls": self._call_extras}
        return {name: part for name, part in parts.items() if part}
