"""Syntax highlighting at a bounded cost. Code that exceeds any limit is only escaped."""

import gc
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from html import escape
from typing import Any

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_alias

# A regex match cannot be interrupted and blocks the whole process. So only lexers that were
# benchmarked on pathological input are used, and only on input up to this size.
MAX_CHARACTERS = 20_000
PATHOLOGICAL_INPUT_PATTERN = re.compile(
    r"^.{501}|\s{100}", re.MULTILINE
)  # A long line or whitespace run.
LANGUAGES = frozenset(
    """
    bash batch c clojure cmake console cpp csharp css dart diff docker elixir erlang go graphql
    groovy haskell html http ini java javascript json jsx julia kotlin lua make markdown matlab
    mysql nginx nix objective-c ocaml perl php postgresql powershell protobuf pycon python
    ruby rust scala scss splus sql swift tex toml tsql tsx typescript xml yaml zig
    """.split()  # noqa: SIM905
)

_formatter = HtmlFormatter(nowrap=True)


class CpuBudgetExceededError(Exception):
    pass


class _CpuClock(threading.local):
    """This thread's CPU time without full garbage collections, which depend on the whole heap."""

    collection_seconds = 0.0

    def get_seconds(self) -> float:
        return time.thread_time() - self.collection_seconds

    def record_collection(self, phase: str, gc_info: dict[str, int]) -> None:
        if gc_info["generation"] == 2:
            self.collection_seconds += time.thread_time() * (1 if phase == "stop" else -1)


_clock = _CpuClock()
gc.callbacks.append(_clock.record_collection)


class CpuBudget:
    """A limit on this thread's CPU time, which system load does not consume."""

    def __init__(self, seconds: float) -> None:
        self._deadline = _clock.get_seconds() + seconds

    def check_deadline(self) -> None:
        if _clock.get_seconds() > self._deadline:
            raise CpuBudgetExceededError


def highlight_code(code: str, language: str, cpu_budget: CpuBudget) -> str:
    def iterate_tokens(lexer: Lexer) -> Iterator[Any]:
        for token in lexer.get_tokens(code):
            cpu_budget.check_deadline()
            yield token

    if len(code) <= MAX_CHARACTERS and not PATHOLOGICAL_INPUT_PATTERN.search(code):
        with suppress(CpuBudgetExceededError):
            cpu_budget.check_deadline()
            if language and (lexer := _get_lexer(language.lower())):
                return pygments.format(iterate_tokens(lexer), _formatter)
    return escape(code)


@lru_cache(maxsize=256)
def _get_lexer(language: str) -> Lexer | None:
    lexer_class: type[Lexer] | None = find_lexer_class_by_alias(language)
    if lexer_class is None or LANGUAGES.isdisjoint(lexer_class.aliases):
        return None
    # The Markdown lexer would delegate code blocks to any lexer. PHP snippets often omit "<?php".
    return lexer_class(stripnl=False, handlecodeblocks=False, startinline=True)
