"""Translates failed model calls into `ProviderError` with a user-readable message."""

import json
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import httpx2
import openai

from engine.providers.types import Endpoint, ProviderError, ToolsUnsupportedError
from engine.providers.values import (
    as_count,
    as_object,
    as_objects,
    as_text,
    format_excerpt,
    parse_json_or_none,
)

MAX_RETRY_AFTER_SECONDS = 3600.0

# Status and error codes differ between providers, so the error body is matched too.
BILLING_PATTERN = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit[_ ]balance|spend_limit_exceeded"
    r"|billing_(hard_limit|not_active)"
)
INVALID_KEY_PATTERN = re.compile(
    r"(invalid|incorrect)[_ ]api[_ ]key|api key not valid|valid api key"
)
OVERFLOW_PATTERN = re.compile(
    r"context[_ ](window|length|size)|prompt is too long|input token count|input is too long"
    r"|maximum prompt length|reduce the length of the messages"
)
NO_TOOLS_PATTERN = re.compile(
    r"not support (tools|function)|support tool use|enable-auto-tool-choice|requires --jinja"
)
CONTENT_FILTER_PATTERN = re.compile(
    r"content[_ ](filter|policy|management)|flagged|prohibited_content"
)
UNKNOWN_MODEL_PATTERN = re.compile(
    r"model_not_found|(unknown|invalid|not a valid|no such) model"
    r"|model\b.{0,100}(not found|not exist)"
)
RATE_LIMIT_PATTERN = re.compile(r"rate[_ ]limit")


class ResponseError(openai.OpenAIError):
    """An error response from the provider: an HTTP error status, or an event in a 200 stream."""

    def __init__(self, status: int, body: Any, retry_after: str = "") -> None:
        super().__init__(status)
        self.retry_after = retry_after
        self.body_text = json.dumps(body).lower()
        # Gemini wraps its errors in a list.
        outer_error = as_object(next(iter(as_objects(body)), body))
        error = outer_error.get("error") or outer_error
        inner_error = as_object(error)
        self.message = as_text(error) or as_text(
            inner_error.get("message") or inner_error.get("detail")
        )
        self.status = status
        if status == 200:
            default_status = 400 if "invalid_" in self.body_text else 500
            status_code = as_count(inner_error.get("code")) or 0
            self.status = status_code if 400 <= status_code < 600 else default_status

    @classmethod
    def from_response(cls, response: httpx2.Response, body: bytes) -> ResponseError:
        text = body.decode(errors="replace").strip()
        fallback_body = {"error": "" if text.startswith("<") else text}  # Discard HTML error pages.
        retry_after = response.headers.get("retry-after", "")
        return cls(response.status_code, parse_json_or_none(body) or fallback_body, retry_after)


class CallError(Exception):
    """A failure detected by the client. `message` is displayed after the host name."""

    def __init__(
        self, message: str, *, is_transient: bool = False, is_billable: bool = True
    ) -> None:
        super().__init__(message)
        self.is_transient, self.is_billable = is_transient, is_billable


def build_incomplete_error() -> CallError:
    return CallError("ended the stream early, before the reply was complete", is_transient=True)


def build_filter_error() -> CallError:
    return CallError("blocked this with its content filter")


def build_protocol_error() -> CallError:
    message = "did not send an OpenAI-style answer. Check the URL, which often ends in /v1"
    return CallError(message, is_billable=False)


def build_size_error() -> CallError:
    return CallError("sent a reply that is too large to store")


def parse_retry_after(retry_after: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"[\d.]+", retry_after):
            delay_seconds = float(retry_after)
        else:
            delay_seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        return min(max(delay_seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
    return None


def translate_response_error(
    error: ResponseError, endpoint: Endpoint, model_name: str
) -> ProviderError:
    host, status, body_text = endpoint.host, error.status, error.body_text
    api_key = endpoint.api_key.strip()
    error_excerpt = format_excerpt(
        error.message.replace(api_key, "[key]") if api_key else error.message, 300
    )
    detail = f" It said: {error_excerpt}" if error_excerpt else ""

    def build_transient_error(cause: str, **flags: bool) -> ProviderError:
        delay_seconds = parse_retry_after(error.retry_after)
        return ProviderError(
            f"{host} {cause}.{detail}", is_transient=True, retry_after=delay_seconds, **flags
        )

    if status == 401 or INVALID_KEY_PATTERN.search(body_text):
        # Omit the provider's message, which can contain part of the key.
        return ProviderError(f"{host} {'refused the' if api_key else 'needs an'} API key.")
    if status == 402 or BILLING_PATTERN.search(body_text):
        return ProviderError(f"The account at {host} is out of credit or over its spending limit.")
    if status == 429 or RATE_LIMIT_PATTERN.search(body_text):
        return build_transient_error("is rate limiting requests", is_rate_limited=True)
    if status == 413 or OVERFLOW_PATTERN.search(body_text):
        message = f"This conversation is too long for the model's context window at {host}."
        return ProviderError(message, is_overflow=True)
    if NO_TOOLS_PATTERN.search(body_text):
        message = f"The model “{model_name}” at {host} cannot use tools.{detail}"
        return ToolsUnsupportedError(message)
    if CONTENT_FILTER_PATTERN.search(body_text):
        return ProviderError(f"{host} {build_filter_error()}.")
    if status in (503, 529) or "overloaded" in body_text:
        return build_transient_error("is overloaded")
    if status in (408, 409) or (status >= 500 and status != 501):
        return build_transient_error("had an error of its own")
    has_model_name = status == 404 and model_name.lower() in body_text
    if model_name and (has_model_name or UNKNOWN_MODEL_PATTERN.search(body_text)):
        return ProviderError(f"{host} has no model “{model_name}”, or this key may not use it.")
    if status < 400:
        return ProviderError(f"{host} redirects to another address. Check the URL.")
    if status in (404, 405, 501):
        return ProviderError(f"{translate_error(build_protocol_error(), endpoint)}{detail}")
    return ProviderError(f"{host} refused the request (HTTP {status}).{detail}")


def classify_error(error: BaseException) -> CallError:
    """Classify `error` by its cause chain. Never quote its message: it can contain headers."""
    match error:
        case CallError():
            return error
        case ssl.SSLError() | aiohttp.ClientSSLError():
            message = "could not be reached securely. Check the URL and its certificate"
            return CallError(message, is_billable=False)
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return CallError("could not be reached", is_transient=True, is_billable=False)
        case TimeoutError():
            return CallError("went silent for too long", is_transient=True)
        case aiohttp.ClientPayloadError() | aiohttp.ClientConnectionError() | OSError():
            return build_incomplete_error()
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError() | httpx2.InvalidURL():
            message = "is not a valid address. Check the URL, which starts with http(s)://"
            return CallError(message, is_billable=False)
        case aiohttp.ClientResponseError() | httpx2.DecodingError():
            return build_protocol_error()
    if error.__cause__:
        return classify_error(error.__cause__)
    return CallError(f"sent an answer that could not be handled ({type(error).__name__})")


def translate_error(error: Exception, endpoint: Endpoint) -> ProviderError:
    cause = classify_error(error)
    message = f"{endpoint.host} {cause}."
    return ProviderError(message, is_transient=cause.is_transient, is_billable=cause.is_billable)


@contextmanager
def translate_errors(endpoint: Endpoint, model_name: str = "") -> Iterator[None]:
    """Convert every exception except cancellation to `ProviderError`."""
    try:
        yield
    except ResponseError as error:
        raise translate_response_error(error, endpoint, model_name) from None
    except Exception as error:
        raise translate_error(error, endpoint) from None
