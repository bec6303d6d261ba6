"""Provider requirements that can be detected only from a rejected request."""

import re
from enum import Enum

from engine.providers.errors import ResponseError

OUTPUT_LIMIT_PATTERN = re.compile(
    r"max_?(completion_|output_?)?tokens.{0,80}(too large|range|less than|at most|maximum|limited)"
)


class Quirk(Enum):
    """Each value is a regular expression that matches the quirk's error response."""

    NO_STREAM_OPTIONS = r"stream_options|include_usage"
    NEEDS_MAX_TOKENS = r"max_tokens.{0,40}required|missing.{0,40}max_tokens"
    NEEDS_MAX_COMPLETION_TOKENS = r"use .max_completion_tokens"
    NEEDS_SIGNATURES = r"missing.{0,10}thought_signature"
    NEEDS_REASONING = r"missing.{0,10}reasoning_content|reasoning_content.{0,60}(missing|passed)"
    NO_REASONING = r"\breasoning(_content)?\b.{0,40}(unsupported|not permitted|not allowed)"
    NO_IMAGES = (
        r"(image|vision|multi-?modal).{0,60}(not support|unsupported|only supported|not enabled)"
        r"|(not support|unknown variant|no endpoints|not an?).{0,40}(image|vision|multi-?modal)"
    )
    NEEDS_RESPONSES = r"(use|only supported in) /?v1/responses"


def detect_quirks(error: ResponseError) -> frozenset[Quirk]:
    # llama.cpp rejects an image with status 500.
    candidates = list(Quirk) if error.status in (400, 404, 422) else []
    candidates += [Quirk.NO_IMAGES] * (error.status == 500)
    return frozenset(quirk for quirk in candidates if re.search(quirk.value, error.body_text))
