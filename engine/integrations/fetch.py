"""Downloads a web page or document and extracts its main text."""

import asyncio
from collections.abc import Sequence

import httpx2
from django.conf import settings
from django.core.exceptions import ValidationError

from engine.integrations.address_guard import (
    CONNECT_TIMEOUT_SECONDS,
    PublicOnlyTransport,
    build_size_error,
)
from workspaces.formats.documents import BINARY_MEDIA_TYPE, Document, read_document, read_web_page
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.realtime.event_loop import run_in_thread

MAX_BYTES = 20 * 2**20
TIMEOUT_SECONDS = 20
MAX_REDIRECTS = 5
HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Onnie)", "Accept": "text/html,*/*;q=0.8"}


async def download_url(url: str, extra_hosts: Sequence[str] = ()) -> tuple[httpx2.Response, bytes]:
    allowed_hosts = [*settings.ONNIE_FETCH_PRIVATE_HOSTS, *extra_hosts]
    transport = PublicOnlyTransport(allowed_hosts, "ONNIE_FETCH_PRIVATE_HOSTS", MAX_BYTES)
    timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            httpx2.AsyncClient(transport=transport, headers=HEADERS, timeout=timeout) as client,
        ):
            return await _follow_redirects(client, client.build_request("GET", url))
    except (TimeoutError, httpx2.TimeoutException) as error:
        raise ValidationError(f"The page did not load within {TIMEOUT_SECONDS} s.") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ValidationError(f"The page could not be loaded: {error or 'no answer'}") from error


async def _follow_redirects(
    client: httpx2.AsyncClient, request: httpx2.Request
) -> tuple[httpx2.Response, bytes]:
    """Follow redirects manually: httpx would decompress each redirect body with no size limit."""
    for _ in range(MAX_REDIRECTS + 1):
        response = await client.send(request, stream=True)
        try:
            if response.next_request is None:
                return response, await _read_body(response)
        finally:
            await response.aclose()
        request = response.next_request
    raise ValidationError(f"The address redirects more than {MAX_REDIRECTS} times.")


async def _read_body(response: httpx2.Response) -> bytes:
    if not response.is_success:
        raise ValidationError(f"The server answered {response.status_code}.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise build_size_error(MAX_BYTES)
    return bytes(body)


async def fetch_document(url: str) -> Document:
    response, data = await download_url(url)
    content_type = response.headers.get("content-type", "").lower()
    try:
        if "html" in content_type or (not content_type and data.lstrip().startswith(b"<")):
            charset = response.charset_encoding or ""
            return await run_in_thread(read_web_page, data, str(response.url), charset)
        document = await run_in_thread(read_document, data, "")
    except FileParseError as error:
        raise ValidationError(str(error)) from error
    if document.media_type == BINARY_MEDIA_TYPE or document.preview:
        raise ValidationError("That address holds neither a page nor a document with text.")
    return document
