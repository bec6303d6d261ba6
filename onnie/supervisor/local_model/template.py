"""Renders a GGUF's own Jinja chat template, which Ollama would replace with an approximation."""

import json
import os
import time
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.local_model.metadata import Metadata, get_token
from onnie.supervisor.local_model.parser import (
    BARE_CALL_MARKER,
    CALL_MARKERS,
    TAGGED_CALL_MARKER,
    Json,
    parse_calls,
)

CHATML_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n\n"
)
END_OF_TURN_TOKENS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|end|>")

_PROBE_CALL = {"name": "probe_tool", "arguments": '{"key": "probe_value"}'}
_PROBE_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "Key"}}}
_PROBE_FUNCTION = {"name": "probe_tool", "description": "Probe", "parameters": _PROBE_SCHEMA}
_PROBE_TOOLS = [{"type": "function", "function": _PROBE_FUNCTION}]
_PROBE_MESSAGES: list[Json] = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "probe_question"},
    {"role": "assistant", "tool_calls": [{"id": "probe0001", "function": _PROBE_CALL}]},
    {"role": "tool", "tool_call_id": "probe0001", "content": "Done"},
]


class UnsupportedTemplateError(StackError):
    pass


class ChatTemplate:
    def __init__(self, metadata: Metadata) -> None:
        """Raise UnsupportedTemplateError if it cannot be rendered, or its calls be parsed."""
        source = _load_source(metadata)
        self._bos_token = get_token(metadata, "bos")
        self._tokenizer_adds_bos = _tokenizer_adds_bos(metadata)
        self._variables = {
            "bos_token": self._bos_token,
            "eos_token": get_token(metadata, "eos"),
            "enable_thinking": os.environ.get("LLAMA_ARG_REASONING") not in ("off", "0", "false"),
            "add_generation_prompt": True,
        }
        end_tokens = [token for token in END_OF_TURN_TOKENS if token in source]
        end_tokens += [get_token(metadata, role) for role in ("eos", "eot")]
        self.stop_sequences = sorted(set(filter(None, end_tokens)))
        self._should_inline_calls = False
        self.call_marker: str | None = None  # None if the template has no tool support.
        try:
            self._template = _build_environment().from_string(source)
            if _PROBE_CALL["name"] in self.render_prompt(_PROBE_MESSAGES[:2], _PROBE_TOOLS):
                self._probe_call_format(source)
        except Exception as error:  # A template can raise any exception.
            cause = collapse_whitespace(error)
            message = f"Onnie cannot use this chat template with Ollama: {cause}"
            raise UnsupportedTemplateError(message) from error

    def render_prompt(self, messages: list[Json], tools: list[Json]) -> str:
        normalized_messages = [self._normalize_message(message) for message in messages]
        prompt = self._template.render(
            self._variables, messages=normalized_messages, tools=tools or None
        )
        return prompt.removeprefix(self._bos_token) if self._tokenizer_adds_bos else prompt

    def _normalize_message(self, message: Json) -> Json:
        """Templates expect text as the content, and objects as arguments."""
        normalized_messages: Json = message | {"content": message.get("content") or ""}
        calls: list[Json] = normalized_messages.pop("tool_calls", None) or []
        functions = [
            {"name": function["name"], "arguments": json.loads(function["arguments"])}
            for function in (call["function"] for call in calls)
        ]
        if functions and self._should_inline_calls:
            tagged_calls = (
                f"{TAGGED_CALL_MARKER}\n{_to_json(item)}\n</tool_call>" for item in functions
            )
            normalized_messages["content"] += "\n".join(tagged_calls)
        elif functions:
            pairs = zip(calls, functions, strict=True)
            normalized_messages["tool_calls"] = [
                call | {"function": function} for call, function in pairs
            ]
        return normalized_messages

    def _probe_call_format(self, source: str) -> None:
        """Find the marker with which the parser recovers a call that the template rendered."""
        # SmolLM3's template asks for tagged calls, but omits them from the history.
        can_render_calls = "probe_value" in self.render_prompt(_PROBE_MESSAGES, _PROBE_TOOLS)
        self._should_inline_calls = not can_render_calls and TAGGED_CALL_MARKER in source
        prompt = self.render_prompt(_PROBE_MESSAGES[:2], _PROBE_TOOLS)
        transcript = self.render_prompt(_PROBE_MESSAGES, _PROBE_TOOLS)
        probe_suffix = transcript.partition("probe_question")[2]
        candidates = {marker: probe_suffix.partition(marker)[2] for marker in CALL_MARKERS}
        candidates[BARE_CALL_MARKER] = transcript.removeprefix(prompt)
        for marker, text in candidates.items():
            if parse_calls(text, _PROBE_TOOLS)[0] == [_PROBE_CALL]:
                self.call_marker = marker
                return
        raise TemplateError("its format for tool calls is unknown.")


class _GenerationTag(Extension):
    """Transformers' `{% generation %}` block, which only matters for training."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _build_environment() -> ImmutableSandboxedEnvironment:
    """As in Transformers. The template comes from a download, so it runs in the sandbox."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _raise_exception, "strftime_now": time.strftime}
    return environment


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _load_source(metadata: Metadata) -> str:
    if path := os.environ.get("LLAMA_ARG_CHAT_TEMPLATE_FILE"):
        try:
            return Path(path).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            message = f"Cannot read LLAMA_ARG_CHAT_TEMPLATE_FILE={path}: {error.strerror}."
            raise StackError(message) from error
    metadata_key = "tokenizer.chat_template"
    return str(
        metadata.get(f"{metadata_key}.tool_use") or metadata.get(metadata_key) or CHATML_TEMPLATE
    )


def _tokenizer_adds_bos(metadata: Metadata) -> bool:
    is_llama = metadata.get("tokenizer.ggml.model") == "llama"
    has_bos_by_default = is_llama or metadata.get("tokenizer.ggml.pre") in (
        "llama-bpe",
        "llama3",
        "tekken",
    )
    return bool(metadata.get("tokenizer.ggml.add_bos_token", has_bos_by_default))
