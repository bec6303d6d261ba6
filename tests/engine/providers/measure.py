"""Measures the CPU time of a model call.

Usage: python -m tests.engine.providers.measure MODEL_URL
"""

import asyncio
import sys
import time

import uvloop

from engine.providers.client import stream_reply
from engine.providers.types import Endpoint, Message, Model, Request, ToolSpec

TOOL_SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in "abcd"}}
TOOL_SPECS = [
    ToolSpec(f"tool_{tool_index}", "Does a thing. " * 10, TOOL_SCHEMA) for tool_index in range(25)
]
HISTORY_MESSAGES = [Message(role, "word " * 80) for role in ("user", "assistant") * 100]


async def measure_cpu_per_request(model, *, token_count, gap_ms, stream_count, round_count):
    directive = Message("user", f"[bench tokens={token_count} gap_ms={gap_ms}]")
    request = Request("Be kind. " * 400, [*HISTORY_MESSAGES, directive], TOOL_SPECS)
    start_cpu_seconds = time.process_time()
    for _ in range(round_count):
        await asyncio.gather(
            *(stream_reply(model, request, [].append) for _ in range(stream_count))
        )
    return (time.process_time() - start_cpu_seconds) / (stream_count * round_count)


async def main(model):
    await measure_cpu_per_request(model, token_count=1, gap_ms=0, stream_count=100, round_count=1)
    request = await measure_cpu_per_request(
        model, token_count=1, gap_ms=0, stream_count=1, round_count=500
    )
    burst_cpu_seconds = await measure_cpu_per_request(
        model, token_count=2000, gap_ms=0, stream_count=1, round_count=20
    )
    throttled_cpu_seconds = await measure_cpu_per_request(
        model, token_count=200, gap_ms=20, stream_count=100, round_count=1
    )
    print(f"Request: {request * 1e3:.2f} ms")
    print(f"Chunk in a burst: {(burst_cpu_seconds - request) / 2000 * 1e6:.1f} µs")
    print(
        f"Paced reply: {throttled_cpu_seconds * 1e3:.1f} ms,"
        f" {(throttled_cpu_seconds - request) / 200 * 1e6:.1f} µs a chunk"
    )


if __name__ == "__main__":
    uvloop.run(main(Model(Endpoint(sys.argv[1]), "paced")))
