"""Web search backends."""

import html
import re
from typing import Any, NamedTuple

import httpx2
from django.conf import settings
from django.core.exceptions import ValidationError

from engine.integrations.address_guard import get_ssl_context
from workspaces.core.text import sanitize_text, truncate_text
from workspaces.realtime.event_loop import run_in_thread

MAX_HITS = 8
TIMEOUT_SECONDS = 15
HOSTED_BASE_URLS = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


async def search_web(query: str) -> list[Hit]:
    backend = settings.ONNIE_SEARCH
    try:
        is_ddgs = backend == "ddgs"
        request = run_in_thread(_search_ddgs, query) if is_ddgs else _query_backend(backend, query)
        hits = [_parse_hit(row) for row in await request]
    except httpx2.HTTPError as error:
        raise ValidationError(f"The search service ({backend}) does not answer.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise ValidationError(f"The search service ({backend}) sent no search results.") from error
    return [hit for hit in hits if re.fullmatch(r"https?://\S{1,2000}", hit.url)][:MAX_HITS]


def _parse_hit(row: dict[str, Any]) -> Hit:
    def get_first_value(*names: str) -> str:
        return sanitize_text(next(filter(None, map(row.get, names)), ""))

    def strip_markup(text: str, max_length: int) -> str:  # Brave wraps matches in <strong>.
        plain_text = html.unescape(re.sub(r"</?strong>", "", text))
        return truncate_text(" ".join(plain_text.split()), max_length)

    snippet = strip_markup(get_first_value("content", "description", "body"), 500)
    return Hit(strip_markup(get_first_value("title"), 200), get_first_value("url", "href"), snippet)


def _search_ddgs(query: str) -> list[dict[str, Any]]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        return DDGS().text(query, max_results=MAX_HITS)
    except DDGSException as error:
        if str(error) == "No results found.":
            return []
        raise ValidationError("The search engines are not responding. Try again later.") from error


async def _query_backend(name: str, query: str) -> list[dict[str, Any]]:
    base_url, api_key = (
        settings.ONNIE_SEARCH_URL or HOSTED_BASE_URLS[name],
        settings.ONNIE_SEARCH_KEY,
    )
    async with httpx2.AsyncClient(
        base_url=base_url, timeout=TIMEOUT_SECONDS, verify=get_ssl_context()
    ) as client:
        if name == "searxng":
            response = await client.get("search", params={"q": query, "format": "json"})
        elif name == "brave":
            headers = {"X-Subscription-Token": api_key, "Accept": "application/json"}
            params = {"q": query, "count": str(MAX_HITS)}
            response = await client.get("res/v1/web/search", params=params, headers=headers)
        else:
            body = {"query": query, "max_results": MAX_HITS}
            headers = {"Authorization": f"Bearer {api_key}"}
            response = await client.post("search", json=body, headers=headers)
    if not response.is_success:
        status, hint = response.status_code, _get_status_hint(name, response.status_code)
        raise ValidationError(f"The search service ({name}) answered {status}. {hint}")
    payload = response.json()
    if not payload.get("results") and payload.get("unresponsive_engines"):
        raise ValidationError("SearXNG found nothing, and some of its engines did not answer.")
    # Brave omits "web" when nothing matches.
    return list((payload.get("web") or payload).get("results") or [])


def _get_status_hint(name: str, status: int) -> str:
    if (name, status) == ("searxng", 403):
        return "Its settings must list json under search.formats."
    if status in (401, 403, 422):
        return "It may not accept the key in ONNIE_SEARCH_KEY."
    return "Its quota or rate limit is reached." if status in (402, 429, 432, 433) else ""
