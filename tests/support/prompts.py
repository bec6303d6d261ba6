"""Helpers for the `<outside>` tags that wrap untrusted text in model requests."""

import re

MARKED_TEXT_PATTERN = re.compile(r'<outside note="[^"]*">\n(.*?)\n</outside>', re.DOTALL)


def remove_marks(text):
    return MARKED_TEXT_PATTERN.sub(r"\1", text)


def remove_marked_text(text):
    return MARKED_TEXT_PATTERN.sub("", text)
