"""Detects a tool call that a model wrote as text. Only the tool's name leaves this module."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from engine.executions.untrusted import unescape_tags
from engine.providers.types import ToolCall

MAX_CANDIDATES = 50
CONTEXT_CHARACTERS = 400
MAX_CALL_CHARACTERS = 20_000

_WORD_PATTERN = re.compile(r"\w[\w-]*")
_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "tool_call")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_SYNTAX_WORDS = {*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "true", "false", "none", "null"}
_NAMESPACE = r"(?:(?:functions?|tools?|default_api)\.)?"

# Each `_PREFIX_PATTERN` matches the text that ends at the tool's name.
_TAG_PREFIX_PATTERN = re.compile(
    r"(?:<\|?(?:tool[_ ]?(?:calls?|use|code)\w*|function_calls?|python_tag)\|?>"
    r"|\[TOOL_(?:CALLS?|REQUEST)\]|<(?:function|invoke|tool)(?:=| name=)|\bto=|^Action:)"
    rf"(?:[\s\[\"']|<(?:tool_)?name>|call:)*{_NAMESPACE}\Z",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_PREFIX_PATTERN = re.compile(
    rf"[{{,]\s*[\"']?(?:{'|'.join(_NAME_KEYS)})[\"']?\s*:\s*[\"']{_NAMESPACE}\Z"
)
_KEY_PREFIX_PATTERN = re.compile(r"\{\s*[\"']\Z")
_NAMESPACE_PREFIX_PATTERN = re.compile(rf"(?<![\w.]){_NAMESPACE}\Z")
_KEY_SUFFIX_PATTERN = re.compile(r"[\"']\s*:\s*\{")
_ELEMENT_SUFFIX_PATTERN = re.compile(r">\s*[<{]|\s+\w+=[\"']")
_ARGUMENT_KEY_PATTERN = re.compile(rf"\b(?:\w+_)?(?:{'|'.join(_ARGUMENT_KEYS)})[\"']?\s*:")
# The first argument is a value, unlike in a signature such as `create_page(title, body)`.
_ARGUMENTS_PATTERN = re.compile(
    r"\(\s*(?:\)|(?:\w+\s*[=:]\s*)?[\"'\[{]|\w+\s*=\s*[\w-])|:?\s*\{\s*[\"'}]"
)
_LISTING_PATTERN = re.compile(r"\{\s*[\"']name[\"'][^,{}]*,")
_SENTENCE_END_PATTERN = re.compile(r"(?<=\w\w[.!?])\s+(?=[A-Z])")
_SCHEMA_PATTERN = re.compile(r"[\"']properties[\"']\s*:")
_BRACKET_PATTERN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[(){}\[\]]""", re.DOTALL)
# What may share a line with a call that is not part of a sentence.
_MARKUP_PATTERN = re.compile(
    r"<[^<>]*>|\[TOOL_\w+\]|```\w*|\b(?:print|await)\b|\w+\s*=|[\"']\w+[\"']\s*:|#.*"
    r"|[\s`*()\[\]{};.,]"
)
_INTENT_PATTERN = re.compile(r"\b(?:I will|I['\u2019]ll|let me|calling)\b", re.IGNORECASE)
_EXPLANATION_PATTERN = re.compile(
    r"\b(?:example|e\.g|for instance|such as|syntax|usage|signature|looks? like|like (?:this|so)"
    r"|(?:you|one|bots?) (?:can|could|would)|I (?:called|ran|used)|says|said|contains|reads)\b",
    re.IGNORECASE,
)
_QUESTION_PATTERN = re.compile(
    r"\b(?:how (?:do|does|would|to|is|can)|what (?:does|is|would)|explain|example|syntax|quote)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Candidate:
    name: str
    start_index: int
    end_index: int
    is_expression: bool = False  # As in `recall(query="…")`, which is common in prose.


def find_textual_call(
    reply_text: str, tool_names: Container[str], request_text: str, made_calls: Sequence[ToolCall]
) -> str | None:
    """Return the name of a tool that `reply_text` tries to call, and not only explains or quotes.

    `request_text` is the message that it answers, and `made_calls` are the calls since then.
    """
    text = unescape_tags(reply_text)
    for candidate in _iterate_candidates(text, tool_names):
        is_requested = _QUESTION_PATTERN.search(request_text) and (
            candidate.name in request_text or "tool call" in request_text.lower()
        )
        if not (
            is_requested or _is_quoted(text, candidate) or _is_made(text, candidate, made_calls)
        ):
            return candidate.name
    return None


def _iterate_candidates(text: str, tool_names: Container[str]) -> Iterator[_Candidate]:
    matches = (match for match in _WORD_PATTERN.finditer(text) if match[0] in tool_names)
    for match in islice(matches, MAX_CANDIDATES):
        if candidate := _match_candidate(text, match[0], *match.span()):
            yield candidate


def _match_candidate(text: str, name: str, start_index: int, end_index: int) -> _Candidate | None:
    prefix = text[max(0, start_index - CONTEXT_CHARACTERS) : start_index]
    is_key = _KEY_PREFIX_PATTERN.search(prefix) and _KEY_SUFFIX_PATTERN.match(text, end_index)
    if is_key or _JSON_PREFIX_PATTERN.search(prefix):
        object_index = _find_object_start(text, start_index)
        object_text = text[object_index : _find_closing_bracket(text, object_index)]
        # Data can have the name of a tool too, above all a word such as "recall".
        is_data = "_" not in name or _LISTING_PATTERN.match(object_text)
        has_arguments = _ARGUMENT_KEY_PATTERN.search(object_text)
        if (is_data and not has_arguments) or _SCHEMA_PATTERN.search(object_text):
            return None
        return _Candidate(name, object_index, object_index + len(object_text))
    max_end_index = end_index + MAX_CALL_CHARACTERS
    if tag := _TAG_PREFIX_PATTERN.search(prefix):
        return _Candidate(name, start_index - len(tag[0]), max_end_index)
    if prefix.endswith("<") and _ELEMENT_SUFFIX_PATTERN.match(text, end_index):
        return _Candidate(name, start_index - 1, max_end_index)
    namespace = _NAMESPACE_PREFIX_PATTERN.search(prefix)
    is_own_function = any(f"{keyword} {name}(" in text for keyword in ("def", "function"))
    if namespace and _ARGUMENTS_PATTERN.match(text, end_index) and not is_own_function:
        call_end_index = _find_closing_bracket(text, end_index)
        return _Candidate(name, start_index - len(namespace[0]), call_end_index, is_expression=True)
    return None


def _find_object_start(text: str, index: int) -> int:
    """Return the index of the brace that opens the object around `index`."""
    depth = 0
    for brace_index in range(index, max(-1, index - MAX_CALL_CHARACTERS), -1):
        depth += {"}": 1, "{": -1}.get(text[brace_index], 0)
        if depth < 0:
            return brace_index
    return index


def _find_closing_bracket(text: str, index: int) -> int:
    """Return the index after the first bracketed text from `index` on, which may be unclosed."""
    depth = 0
    for match in _BRACKET_PATTERN.finditer(text, index, index + MAX_CALL_CHARACTERS):
        depth += (match[0] in "({[") - (match[0] in ")}]")
        if depth <= 0 and match[0] in ")}]":
            return match.end()
    return min(len(text), index + MAX_CALL_CHARACTERS)


def _is_quoted(text: str, candidate: _Candidate) -> bool:
    start_index, end_index = candidate.start_index, candidate.end_index
    prefix = text[max(0, start_index - CONTEXT_CHARACTERS) : start_index]
    line_prefix = prefix.rpartition("\n")[2]
    line_suffix = text[end_index : end_index + CONTEXT_CHARACTERS].partition("\n")[0]
    introduction = _SENTENCE_END_PATTERN.split(prefix)[-1]
    if line_prefix.lstrip().startswith(">") or _EXPLANATION_PATTERN.search(introduction):
        return True
    if _INTENT_PATTERN.search(line_prefix):
        return False
    has_leading_prose = bool(_MARKUP_PATTERN.sub("", line_prefix))
    has_trailing_prose = bool(_MARKUP_PATTERN.sub("", line_suffix))
    is_inline_code = line_prefix.replace("```", "").count("`") % 2 == 1
    if has_leading_prose:
        has_no_arguments = text[start_index:end_index].endswith("()")
        return has_trailing_prose or is_inline_code or has_no_arguments
    return has_trailing_prose and (candidate.is_expression or is_inline_code)


def _is_made(text: str, candidate: _Candidate, made_calls: Sequence[ToolCall]) -> bool:
    """Whether `candidate` only reports one of `made_calls`, which a repair would repeat."""
    call_words = _extract_words(text[candidate.start_index : candidate.end_index]) - _SYNTAX_WORDS
    return any(
        call_words <= _extract_words(f"{call.name} {call.arguments}")
        for call in made_calls
        if call.name == candidate.name
    )


def _extract_words(text: str) -> set[str]:
    return set(_WORD_PATTERN.findall(text.lower()))
