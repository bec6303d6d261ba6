"""Tools for the web."""

import hashlib
import re
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from django.core.cache import cache
from django.core.exceptions import ValidationError
from pydantic import Field
from redis import RedisError

from engine.executions import events
from engine.executions.audience import OWNER, Audience
from engine.executions.untrusted import split_spans
from engine.integrations.status import can_fetch, can_search
from engine.models import Event, Message, MessageRole
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import DeferredCall, Offset, Result, paginate_text
from workspaces.core.text import truncate_text
from workspaces.realtime.event_loop import run_in_thread

CACHE_TTL_SECONDS = 600
MAX_QUERY_CHARACTERS = 400
WEB_SEARCH_AUDIENCE = Audience.for_third_party(
    "search", "the search engine and the sites that it finds"
)


@tool("Searching the web for “{query}”", read_only=True, is_configured=can_search)
def web_search(
    ctx: ToolContext, query: Annotated[str, Field(min_length=1)]
) -> DeferredCall[Result]:
    """Search the web. Link the sources that you use."""
    from engine.integrations.web_search import search_web

    async def run_search() -> Result:
        hits = await search_web(query[:MAX_QUERY_CHARACTERS])
        lines = "\n".join(f"- {hit.title}\n  {hit.url}\n  {hit.snippet}" for hit in hits)
        text = lines or "Nothing was found. Try other words."
        if len(query) > MAX_QUERY_CHARACTERS:
            text += f"\n(Only the first {MAX_QUERY_CHARACTERS} characters of query were searched.)"
        sources = [events.WebSource(hit.title, hit.url) for hit in hits]
        return Result(text, f"Searched the web for “{query}”", sources=sources)

    return DeferredCall(run_search, audience=WEB_SEARCH_AUDIENCE)


@tool("Reading {url}", read_only=True, is_configured=can_fetch)
def fetch_url(ctx: ToolContext, url: str, offset: Offset = 0) -> DeferredCall[Result]:
    """Read a web page or PDF."""
    from engine.integrations.fetch import fetch_document

    url = url.strip() if "://" in url else f"https://{url.strip()}"
    audience = _authorize_url(ctx, url)
    cache_key = f"fetched.{ctx.execution.chat_id}.{hashlib.sha256(url.encode()).hexdigest()}"

    async def fetch_page() -> Result:
        if (page := await run_in_thread(_get_cached_page, cache_key) if offset else None) is None:
            document = await fetch_document(url)
            page = (document.title, f"{document.warning}\n\n{document.text}".lstrip())
            await run_in_thread(_cache_page, cache_key, page)
        title, text = page
        source = events.WebSource(truncate_text(title or url, 200), url, read=True)
        output = f"{title}\n{url}\n\n{paginate_text(text, offset)}".strip()
        return Result(output, f"Read {source.title}", sources=[source])

    return DeferredCall(fetch_page, audience=audience)


def _cache_page(cache_key: str, page: tuple[str, str]) -> None:
    """Cache `page`, so that calls with a later offset paginate the same text."""
    with suppress(RedisError):
        cache.set(cache_key, page, CACHE_TTL_SECONDS)


def _get_cached_page(cache_key: str) -> Any:
    with suppress(RedisError):
        return cache.get(cache_key)


def _authorize_url(ctx: ToolContext, url: str) -> Audience:
    """Return the audience that a request for `url` discloses chat content to."""
    if _is_user_provided_url(ctx, url):
        return OWNER  # The model generated no part of the URL.
    results = Event.objects.filter(
        chat=ctx.writer.chat, type=events.ToolReturned.tag, data__sources__contains=[{"url": url}]
    )
    tool_names = set(results.values_list("data__name", flat=True))
    if "web_search" in tool_names:
        return WEB_SEARCH_AUDIENCE
    try:
        host = urlsplit(url).hostname or ""
    except ValueError as error:
        raise ValidationError(f"url is not valid: {error}") from error
    audience = Audience.for_third_party(f"site:{host}", f"the site {truncate_text(host, 255)}")
    if not tool_names:
        # A prompt injection could use the URL to exfiltrate chat content.
        ctx.require_approval(f"Open {truncate_text(url, 300)}", audience)
    return audience


def _is_user_provided_url(ctx: ToolContext, url: str) -> bool:
    """Return whether the user typed `url`.

    Untrusted spans (written by others in a Task's thread) and consultation messages (written by
    the model) do not count.
    """
    normalized_url = re.sub(r"^https?://", "", url).rstrip("/")
    messages = Message.objects.filter(
        chat=ctx.writer.chat,
        role=MessageRole.USER,
        in_consultation=False,
        content__icontains=normalized_url,
    )
    url_pattern = re.compile(
        rf"(?:^|[\s(<\[\"'“`])(?:https?://)?{re.escape(normalized_url)}/?(?:#\S*)?[.,;:!?)>\]\"'”`]*(?:\s|$)"
    )
    return any(
        url_pattern.search(part)
        for text, spans in messages.values_list("content", "untrusted_spans")
        for part, is_untrusted in split_spans(text, spans or ())
        if not is_untrusted
    )
