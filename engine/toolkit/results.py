"""Tool result types, and helpers that build and paginate results."""

from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from engine.executions import events
from engine.executions.audience import UNNAMED_THIRD_PARTY, Audience
from engine.toolkit.context import ToolContext
from workspaces.core.text import limit_lines
from workspaces.models import Entity
from workspaces.rendering.references import format_reference
from workspaces.visibility import get_project_id

# About 3,000 tokens. A read tool reports what it omitted and the offset of the next page.
MAX_RESULT_CHARACTERS = 12_000
MAX_LINES = 100
Offset = Annotated[int, Field(ge=0, le=10**9)]


@dataclass(frozen=True)
class Result:
    text: str  # For the model.
    narration: str  # For the trace.
    ok: bool = True
    # Shown on the change card if the call wrote anything.
    summary: str = ""
    reference: str = ""
    project_id: UUID | None = None  # Of the entity in `reference`.
    # Entity id to version, for each entity that the model read to the end or wrote.
    seen: dict[str, str] = field(default_factory=dict)
    sources: list[events.WebSource] | None = None  # Listed below the reply.
    passages: list[events.CitablePassage] | None = None  # Those in `text`, which may be cited.
    is_untrusted: bool = True  # If true, `text` is marked as untrusted in the prompt.


def build_status(text: str, narration: str, **fields: Any) -> Result:
    """Return a result with trusted `text`, which Onnie generated apart from entity names."""
    return Result(text, narration, is_untrusted=False, **fields)


def _return_outcome(ctx: ToolContext, outcome: Any) -> Result:
    assert isinstance(outcome, Result)
    return outcome


@dataclass(frozen=True)
class DeferredCall[T]:
    """A call that runs outside any transaction. `on_complete` maps its outcome to a `Result`."""

    run: Callable[[], Coroutine[Any, Any, T]]
    on_complete: Callable[[ToolContext, T], Result] = _return_outcome
    at_most_once: bool = False  # If true, the call is not retried after a crash.
    # Recipient of the call's text; OWNER if it is not sent.
    audience: Audience = UNNAMED_THIRD_PARTY


def get_version_map(item: Any) -> dict[str, str]:
    return {str(item.id): str(item.version)}


def build_write_result(
    summary: str, subject: Entity, details: str = "", *, is_version_known: bool = True
) -> Result:
    """`summary` is like "Created page". Unless `is_version_known`, edits may be unread."""
    link = format_reference(subject)
    text = f"{summary} {link}. {details}".strip()
    seen_versions = get_version_map(subject) if is_version_known else {}
    fields = {"summary": summary, "reference": link, "project_id": get_project_id(subject)}
    return build_status(text, f"{summary} {subject}", seen=seen_versions, **fields)


def paginate_lines(
    heading: str, lines: Iterable[str], offset: int, total_count: int, offset_name: str = "offset"
) -> str:
    """Join `lines` up to `MAX_RESULT_CHARACTERS`, and append the offset of the next page."""
    page_lines = limit_lines(lines, MAX_RESULT_CHARACTERS)
    if (remaining_count := total_count - offset - len(page_lines)) > 0:
        next_offset = offset + len(page_lines)
        page_lines.append(
            f"({remaining_count:,} more. Call again with {offset_name}={next_offset}.)"
        )
    return "\n".join([heading, *page_lines])


def limit_text(text: str, max_length: int) -> str:
    """Truncate `text` that has no further page to request, and say so."""
    if (omitted_count := len(text) - max_length) <= 0:
        return text
    return f"{text[:max_length]}\n({omitted_count:,} more characters are left out.)"


def paginate_text(text: str, offset: int, length: int = MAX_RESULT_CHARACTERS) -> str:
    end_offset = offset + length
    next_page_hint = (
        f"\n\n({len(text) - end_offset:,} more characters. Call again with offset={end_offset}.)"
    )
    return text[offset:end_offset] + (next_page_hint if len(text) > end_offset else "")
