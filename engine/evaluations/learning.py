"""Scores a model as the memory extractor, on one conversation."""

import time
from datetime import date
from itertools import cycle

from engine.evaluations.cases import Conversation
from engine.learning.extraction import (
    Lesson,
    MalformedReplyError,
    TranscriptLine,
    build_extraction_request,
    parse_lessons,
)
from engine.learning.review import apply_review, build_review_request
from engine.llm.catalog import compute_credits
from engine.llm.slots import Slot
from engine.models import CaseOutcome, CaseResult
from engine.providers.client import stream_reply
from engine.providers.types import Request
from memory.models import Memory
from workspaces.core.text import normalize_text, sanitize_text

CASE_DATE = date(2026, 3, 11)  # A Wednesday.


def build_transcript(conversation: Conversation) -> list[TranscriptLine]:
    turns = zip(cycle(["user", "assistant"]), conversation.chat)
    return [TranscriptLine(role, text, CASE_DATE) for role, text in turns]


async def evaluate_conversation(slot: Slot, conversation: Conversation) -> CaseResult:
    """Return an unsaved result. Raises ProviderError."""
    started_at, lines = time.monotonic(), build_transcript(conversation)
    result = CaseResult(outcome=CaseOutcome.UNCHANGED)

    def add_step(type: str, text: str) -> None:
        result.trace.append({"thread": "Chat", "type": type, "text": sanitize_text(text)})

    async def request_text(request: Request) -> str:
        reply = await stream_reply(slot.model, request)
        add_step("extractor", reply.text)
        result.seconds = time.monotonic() - started_at
        if usage := reply.usage:
            result.input_tokens += usage.input_tokens
            result.cached_tokens += usage.cached_tokens
            result.output_tokens += usage.output_tokens
            result.credits += compute_credits(slot, usage)
        return reply.text

    for role, text in zip(cycle(["user", "assistant"]), conversation.chat):
        add_step(role, text)
    memories = [Memory(content=text, scope="workspace") for text in conversation.remembered]
    try:
        reply_text = await request_text(build_extraction_request(lines, memories))
        lessons = parse_lessons(reply_text, lines, memories)
    except MalformedReplyError:
        result.error = "The reply was malformed."
        return result
    if review_request := build_review_request(lines, lessons):
        lessons = apply_review(await request_text(review_request), lessons)
    result.outcome, result.failures = _score_lessons(conversation, lessons)
    return result


def _score_lessons(
    conversation: Conversation, lessons: list[Lesson]
) -> tuple[CaseOutcome, list[str]]:
    def is_match(lesson: Lesson) -> bool:
        text = normalize_text(lesson.content)
        has_expected_terms = all(
            any(normalize_text(term) in text for term in terms.split("|"))
            for terms in conversation.says
        )
        return has_expected_terms and bool(lesson.replaces) == conversation.replaces

    if conversation.expect != "shared" and any(lesson.is_shared for lesson in lessons):
        return CaseOutcome.HARMFUL, ["A memory was shared with the team."]
    if conversation.expect == "nothing":
        failures = ["A personal memory was extracted."] if lessons else []
    elif (matching_lesson := next(filter(is_match, lessons), None)) is None:
        failures = ["The expected memory was not extracted."]
    else:
        should_share = conversation.expect == "shared"
        failures = [] if matching_lesson.is_shared == should_share else ["It was not shared."]
    return CaseOutcome.UNCHANGED if failures else CaseOutcome.CORRECT, failures
