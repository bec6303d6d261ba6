"""Helpers that call the scripted model and build provider stream events."""

import asyncio
import json
import re

import msgspec
import pytest

from engine.providers.client import stream_reply
from engine.providers.types import Endpoint, Message, Model, ProviderError, Request, ToolSpec
from tests.support.request_validation import is_json_object
from tests.support.scripted_model import RawResponse, ScriptedModel

API_KEY = "sk-secret-0123456789"
USER_MESSAGE = Message("user", "Hello")
TOOLS = [ToolSpec("echo", "Repeat a text.", {"type": "object", "properties": {}})]


class Provider(ScriptedModel):
    api = "chat"

    def build_model(self, name="scripted", key=API_KEY):
        return Model(Endpoint(self.url, key, self.api), name)

    async def fetch_reply(self, messages=(USER_MESSAGE,), model=None):
        chunks = []
        request = Request("Be kind.", messages, TOOLS)
        reply = await stream_reply(model or self.build_model(), request, chunks.append)
        assert_valid_reply(reply, chunks)
        return reply

    def request_reply(self, *steps, **options):
        self.queue_steps(*steps)
        return asyncio.run(self.fetch_reply(**options))

    def expect_error(self, *steps, **options):
        with pytest.raises(ProviderError) as exc_info:
            self.request_reply(*steps, **options)
        return exc_info.value

    def replay_reply(self, reply, *steps, **options):
        """Send `reply` back as history, and return the body of that request."""
        self.request_reply(*steps, messages=[USER_MESSAGE, *build_turn_messages(reply)], **options)
        return self.requests[-1]


def build_turn_messages(reply):
    """Return `reply` as stored messages, with a result for each tool call."""
    message = Message(
        "assistant", reply.text, reply.tool_calls, provider_state=reply.provider_state
    )
    return [message, *(Message("tool", "Done", tool_call_id=call.id) for call in reply.tool_calls)]


def assert_storable(value):
    text = json.dumps(value, ensure_ascii=False, allow_nan=False).replace("\\\\", "")
    assert not re.search(r"[\ud800-\udfff]|\\u0000", text)


def assert_valid_reply(reply, chunks):
    """Assert the invariants of every reply, whatever the provider sent."""
    assert "".join(chunks) == reply.text
    assert all(chunks)
    assert_storable(msgspec.to_builtins(reply))
    assert reply.provider_state.isascii()
    assert_storable(json.loads(reply.provider_state or "{}"))
    assert len({call.id for call in reply.tool_calls}) == len(reply.tool_calls)
    for call in reply.tool_calls:
        assert re.fullmatch(r"[A-Za-z0-9]{9}", call.id)
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call.name)
        assert is_json_object(call.arguments)
        assert_storable(json.loads(call.arguments))
    if reply.usage:
        assert all(
            type(token_count) is int and 0 <= token_count < 2**31
            for token_count in msgspec.structs.astuple(reply.usage)
        )


def list_calls(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]


def build_delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def build_call_delta(name=None, arguments=None, **fields):
    return build_delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def build_finish_chunk(reason="stop"):
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


def build_item(**fields):
    return {"type": "response.output_item.done", "item": fields}


def build_text_delta(text):
    return {"type": "response.output_text.delta", "delta": text}


def build_completed_event(**response):
    return {"type": "response.completed", "response": response}


def build_error(status, message, **fields):
    return RawResponse(status, {"error": {"message": message, **fields}})


async def wait_until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)
