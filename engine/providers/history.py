"""Normalizes a stored history for strict providers and chat templates."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from engine.providers.types import Message

NO_REPLY_MESSAGE = Message("assistant", "(No reply.)")
CONTINUE_MESSAGE = Message("user", "Continue.")
EMPTY_PLACEHOLDER = "(Empty.)"


def enforce_role_alternation(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield `messages` with alternating user and assistant roles and no blank content.

    Placeholders are inserted and nothing is merged, so the prefix is stable as the history grows.
    """
    previous_role = "system"
    for message in _split_tool_images(messages):
        if message.role == "user" and previous_role in ("user", "tool"):
            yield NO_REPLY_MESSAGE
        elif message.role == "assistant" and previous_role in ("system", "assistant"):
            yield CONTINUE_MESSAGE
        previous_role = message.role
        if message.content and not message.content.isspace():
            yield message
        elif message.tool_calls:
            yield replace(message, content="")
        else:
            yield (
                NO_REPLY_MESSAGE
                if message.role == "assistant"
                else replace(message, content=EMPTY_PLACEHOLDER)
            )
    if previous_role in ("system", "assistant"):
        yield CONTINUE_MESSAGE


def _split_tool_images(messages: Sequence[Message]) -> Iterator[Message]:
    """Move images from tool results, which cannot contain any, to a following user message."""
    pending_images: list[str] = []
    for message, next_message in zip_longest(messages, messages[1:]):
        if message.role == "tool" and message.images:
            pending_images += message.images
            message = replace(message, images=())
        yield message
        if pending_images and (next_message is None or next_message.role != "tool"):
            yield Message("user", "These images go with my answer.", images=pending_images)
            pending_images = []
