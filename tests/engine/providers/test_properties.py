"""Seeded random streams."""

import asyncio
import json
from collections import Counter
from itertools import pairwise
from random import Random

from engine.providers.sse import EventSplitter
from engine.providers.types import ProviderError
from tests.engine.providers.wire import (
    USER_MESSAGE,
    assert_storable,
    build_call_delta,
    build_completed_event,
    build_delta,
    build_finish_chunk,
    build_item,
    build_text_delta,
    build_turn_messages,
    list_calls,
)
from tests.support.scripted_model import RawResponse, RawStream, encode_body

EDGE_VALUES = [
    None,
    True,
    -1,
    2**70,
    float("nan"),
    "",
    "\x00",
    "\ud800",
    "{",
    [],
    {},
    [[1]],
    {"a": None},
]
EVENTS_BY_API = {
    "chat": [
        build_delta(content="Hi", reasoning="Hmm", extra_content={"a": "b"}),
        build_delta(
            reasoning_details=[{"type": "reasoning.text", "text": "a", "id": "x", "index": 0}]
        ),
        build_call_delta("f", '{"a":', id="x", index=0, extra_content={"a": "b"}),
        build_call_delta(None, "1}", index=0),
        build_finish_chunk(),
        {"usage": {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {}}},
    ],
    "responses": [
        build_item(type="reasoning", id="rs", summary=[], encrypted_content="x"),
        build_text_delta("Hi"),
        build_item(type="message", id="msg", phase="commentary", content=[{"text": "Hi"}]),
        build_item(type="function_call", id="fc", name="f", arguments='{"a": 1}'),
        build_completed_event(status="completed", usage={"input_tokens": 9, "output_tokens": 1}),
    ],
}


def split_at_random_offsets(random, data):
    split_offsets = sorted(random.randint(0, len(data)) for _ in range(random.randint(0, 8)))
    return [
        data[start_index:end_index]
        for start_index, end_index in pairwise([0, *split_offsets, len(data)])
    ]


def mutate_value(random, value, mutation_probability):
    if random.random() < mutation_probability:
        return random.choice(EDGE_VALUES)
    if isinstance(value, dict):
        return {
            field_name: mutate_value(random, nested_value, mutation_probability)
            for field_name, nested_value in value.items()
        }
    return (
        [mutate_value(random, element, mutation_probability) for element in value]
        if isinstance(value, list)
        else value
    )


def build_corrupt_step(random, api):
    if random.random() < 0.15:
        body = mutate_value(random, {"error": {"message": "No", "code": 500, "type": "x"}}, 0.3)
        return RawResponse(random.choice([200, 302, 400, 404, 429, 500]), encode_body([body]))
    events = [
        json.dumps(mutate_value(random, event, 0.08)).encode() for event in EVENTS_BY_API[api]
    ]
    data = bytearray(b"".join(b"data: %s\n\n" % event for event in events))
    for _ in range(random.choice([0, 0, 1, 5])):
        data[random.randrange(len(data))] = random.randrange(256)
    return RawStream(*split_at_random_offsets(random, bytes(data)))


def test_any_response_yields_a_replayable_reply_or_a_provider_error(provider_per_api):
    random, outcome_counts = Random(1), Counter()

    async def send_requests():
        for _ in range(300):
            provider_per_api.queue_steps(build_corrupt_step(random, provider_per_api.api))
            try:
                reply = await provider_per_api.fetch_reply()
            except ProviderError as error:
                assert_storable(str(error))
                assert "could not be handled" not in str(error)  # The fallback for bugs.
                outcome_counts["error"] += 1
            else:
                await provider_per_api.fetch_reply(
                    [USER_MESSAGE, *build_turn_messages(reply), USER_MESSAGE]
                )
                outcome_counts["reply"] += 1

    asyncio.run(send_requests())
    assert min(outcome_counts["error"], outcome_counts["reply"]) > 50


def test_calls_are_parsed_under_any_fragmentation_and_interleaving(provider):
    random = Random(2)

    async def send_requests():
        for _ in range(100):
            calls = [
                (random.choice("fg"), {"a": {"b": {}}, "n": f"}}{{{call_number}"})
                for call_number in range(3)
            ]
            identifier_names = random.choice([["id"], ["index"], ["id", "index"]])
            should_repeat_name = random.random() < 0.5
            queues = []
            for call_number, (name, arguments) in enumerate(calls):
                identifier_fields = {
                    field_name: {"id": f"call_{call_number}", "index": call_number}[field_name]
                    for field_name in identifier_names
                }
                parts = enumerate(split_at_random_offsets(random, json.dumps(arguments)))
                queues.append(
                    [
                        build_call_delta(
                            name if should_repeat_name or not call_index else None,
                            part,
                            **identifier_fields,
                        )
                        for call_index, part in parts
                    ]
                )
            events = [queue.pop(0) for queue in queues]
            while queues := [queue for queue in queues if queue]:
                events.append(random.choice(queues).pop(0))
            provider.queue_steps(RawStream(*events, build_finish_chunk()))
            assert list_calls(await provider.fetch_reply()) == calls

    asyncio.run(send_requests())


def test_events_do_not_depend_on_chunk_boundaries():
    random = Random(3)
    lines = [
        "\ufeffdata:a\u2028b",
        "",
        ": ping",
        "",
        "event: x",
        "data: é",
        "data: 2",
        "",
        "data: z",
    ]
    for _ in range(2000):
        splitter = EventSplitter()
        stream = random.choice(["\n", "\r", "\r\n"]).join(lines).encode()
        events = [
            event
            for chunk in split_at_random_offsets(random, stream)
            if chunk
            for event in splitter.feed_chunk(chunk)
        ]
        assert [raw_event.decode() for raw_event in events + splitter.close()] == [
            "a\u2028b",
            "é\n2",
            "z",
        ]
