"""Searches chat messages that no longer fit in the context window."""

import math
from collections import Counter
from typing import Annotated

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import Field

from engine.models import Message
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import Offset, Result, paginate_text
from memory.text.terms import extract_words, stem_words
from workspaces.core.text import normalize_text
from workspaces.db.transactions import execute_query as sql

MAX_HITS, MAX_WORDS, PASSAGE_CHARACTERS, PAGE_CHARACTERS = 5, 12, 400, 3000


@tool("Searching this chat", read_only=True, requires_long_chat=True)
def search_chat(
    ctx: ToolContext,
    query: Annotated[str, Field(description="Empty for the first messages.")] = "",
    message: Annotated[Offset | None, Field(description="A number, to read that one.")] = None,
    offset: Offset = 0,
) -> Result:
    """Search this chat's earlier messages, those that you no longer see included."""
    messages = _filter_visible_messages(ctx)
    if message is not None:
        content = get_object_or_404(messages, position=message).content
        return Result(paginate_text(content, offset, PAGE_CHARACTERS), "Read an earlier message")
    words = extract_words(query[:500])[:MAX_WORDS]
    # A stem is not always a prefix of its word: "happy" has the stem "happi".
    stems = zip(words, stem_words(words), strict=True)
    prefixes = [stem if word.startswith(stem) else stem[:-1] for word, stem in stems]
    messages = messages.exclude(execution=ctx.execution, max_sent_bytes=None).order_by("position")
    if prefixes:
        scores = _score_messages(messages, prefixes)
        ranking = sorted(scores, key=lambda position: (-scores[position], position))[:MAX_HITS]
        matches = messages.filter(position__in=ranking)
        hits = sorted(matches, key=lambda hit: ranking.index(hit.position or 0))
        match_count = len(scores)
    else:
        hits, match_count = list(messages[:MAX_HITS]), messages.count()
    user = ctx.member.user
    lines = [
        f"Message {hit.position}, {hit.role}, {user.get_local_date(hit.created_at)}: "
        f"{_extract_passage(hit, prefixes)}"
        for hit in hits
    ]
    if omitted_count := match_count - len(hits):
        lines.append(f"({omitted_count:,} more messages match. Use more specific words.)")
    return Result("\n".join(lines) or "No message has those words.", "Searched this chat")


def _filter_visible_messages(ctx: ToolContext) -> QuerySet[Message]:
    if ctx.execution.parent_execution_id:  # A consulted bot sees only its own messages.
        return Message.objects.filter(execution=ctx.execution)
    return Message.objects.filter(chat=ctx.writer.chat, in_consultation=False).exclude(
        position=None
    )


def _score_messages(messages: QuerySet[Message], prefixes: list[str]) -> Counter[int]:
    """Score `messages` by position. Each prefix is weighted by inverse document frequency."""
    query, parameters = messages.values("position", "content").query.sql_with_params()
    rows = sql(
        f"""
        WITH texts AS MATERIALIZED (SELECT position, onnie.plain(content) AS text FROM ({query}) _)
        SELECT array_agg(position) FROM texts, unnest(%s::text[]) AS root
        WHERE strpos(text, onnie.plain(root)) > 0 GROUP BY root
        """,
        *parameters,
        prefixes,
    )
    scores: Counter[int] = Counter()
    for (positions,) in rows:
        scores.update(dict.fromkeys(positions, round(1000 / math.log2(1 + len(positions)))))
    return scores


def _extract_passage(message: Message, prefixes: list[str]) -> str:
    """Return the passage of `message` that contains the most `prefixes`."""
    text = " ".join(message.content.split())
    normalized_text = normalize_text(text)
    start_offsets = [
        max(0, normalized_text.find(prefix) - PASSAGE_CHARACTERS // 4) for prefix in prefixes
    ] or [0]
    passages = {
        index: normalized_text[index : index + PASSAGE_CHARACTERS] for index in start_offsets
    }
    start_index = max(
        start_offsets, key=lambda index: sum(prefix in passages[index] for prefix in prefixes)
    )
    end_index = start_index + PASSAGE_CHARACTERS
    return "…" * (start_index > 0) + text[start_index:end_index] + "…" * (len(text) > end_index)
