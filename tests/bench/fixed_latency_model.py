"""A lightweight OpenAI-compatible mock whose token rate is set by the prompt. Loopback only.

A directive in the last user message, such as

    [bench id=X tokens=200 gap_ms=20 tools=0]

asks for `tools` sequential tool calls (one per request), then `tokens` one-word
chunks ("w0 ", "w1 ", ...) `gap_ms` apart, then a usage chunk. The first word is
sent at once. A request with no directive gets a short reply.

GET /timings[?id=X] gives {id: [{"arrived", "ended", "messages", "bytes",
"tools_offered", "complete"}, ...]}, one entry per request, in time.time() seconds.
Requests with no directive are listed under "-". DELETE /timings clears the record.
"""

import argparse
import asyncio
import json
import re
import socket
import time
import uuid
from urllib.parse import parse_qs, urlsplit

DIRECTIVE_PATTERN = re.compile(r"\[bench ([^\]]*)\]")
SSE_RESPONSE_HEADERS = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
    b"Cache-Control: no-cache\r\nTransfer-Encoding: chunked\r\n\r\n"
)


def get_message_text(message):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return " ".join(part.get("text", "") for part in content)


def read_directive(messages):
    """Return the last user message's directive and the number of tool results after it."""
    result_count = 0
    for message in reversed(messages):
        if message["role"] == "user":
            matches = DIRECTIVE_PATTERN.findall(get_message_text(message))
            pairs = matches[-1].split() if matches else ["tokens=3"]
            return dict(pair.split("=", 1) for pair in pairs), result_count
        result_count += message["role"] == "tool"
    return {"tokens": "3"}, result_count


def encode_sse(data):
    payload = b"data: %s\n\n" % data.encode()
    return b"%x\r\n%s\r\n" % (len(payload), payload)


def send_json(writer, value, status="200 OK"):
    body = json.dumps(value).encode()
    writer.write(
        b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
        % (status.encode(), len(body), body)
    )


class FixedLatencyModel:
    def __init__(self, model, tool_name, tool_args):
        self.model, self.tool_name, self.tool_args = model, tool_name, tool_args
        self.timings = {}

    async def handle_connection(self, reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            while True:
                request_head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
                method, request_target, _ = request_head.split(" ", 2)
                content_length_match = re.search(r"(?im)^content-length:\s*(\d+)", request_head)
                body = (
                    await reader.readexactly(int(content_length_match[1]))
                    if content_length_match
                    else b""
                )
                try:
                    await self.route_request(method, urlsplit(request_target), body, writer)
                except (ValueError, KeyError, TypeError) as error:
                    send_json(writer, {"error": {"message": repr(error)}}, "400 Bad Request")
                await writer.drain()
                if re.search(r"(?im)^connection:\s*close", request_head):
                    break
        except asyncio.IncompleteReadError, ConnectionError:
            pass
        finally:
            writer.close()

    async def route_request(self, method, url, body, writer):
        if (method, url.path) == ("POST", "/v1/chat/completions"):
            await self.send_completion(body, writer)
        elif (method, url.path) == ("GET", "/v1/models"):
            model = {"id": self.model, "object": "model", "created": 0, "owned_by": "bench"}
            send_json(writer, {"object": "list", "data": [model]})
        elif (method, url.path) == ("GET", "/timings"):
            ids = parse_qs(url.query).get("id", self.timings)
            send_json(writer, {request_id: self.timings.get(request_id, []) for request_id in ids})
        elif (method, url.path) == ("DELETE", "/timings"):
            self.timings.clear()
            send_json(writer, {})
        else:
            send_json(writer, {"error": {"message": "not found"}}, "404 Not Found")

    async def send_completion(self, body, writer):
        received_at = time.time()
        request = json.loads(body)
        directive, result_count = read_directive(request["messages"])
        gap_seconds = float(directive.get("gap_ms", 0)) / 1000
        is_tool_call = result_count < int(directive.get("tools", 0))
        token_count = 0 if is_tool_call else int(directive.get("tokens", 20))
        record = {
            "arrived": received_at,
            "ended": None,
            "messages": len(request["messages"]),
            "bytes": len(body),
            "tools_offered": len(request.get("tools") or []),
            "complete": False,
        }
        self.timings.setdefault(directive.get("id", "-"), []).append(record)

        request_id = uuid.uuid4().hex[:16]
        base_fields = {
            "id": f"chatcmpl-{request_id}",
            "created": int(received_at),
            "model": self.model,
        }
        call = {
            "id": f"call_{request_id}",
            "type": "function",
            "function": {"name": self.tool_name, "arguments": self.tool_args},
        }
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": token_count or 1}
        usage["total_tokens"] = sum(usage.values())
        finish_reason = "tool_calls" if is_tool_call else "stop"
        try:
            if request.get("stream"):
                await self.stream_completion(
                    writer,
                    base_fields,
                    call if is_tool_call else None,
                    token_count,
                    gap_seconds,
                    finish_reason,
                    usage,
                )
            else:
                await asyncio.sleep(max(token_count - 1, 0) * gap_seconds)
                message = {
                    "role": "assistant",
                    "content": "".join(f"w{index} " for index in range(token_count)),
                }
                if is_tool_call:
                    message.update(content=None, tool_calls=[call])
                choice = {"index": 0, "message": message, "finish_reason": finish_reason}
                send_json(
                    writer,
                    {
                        **base_fields,
                        "object": "chat.completion",
                        "choices": [choice],
                        "usage": usage,
                    },
                )
            record["complete"] = True
        finally:
            record["ended"] = time.time()

    async def stream_completion(
        self, writer, base_fields, call, token_count, gap_seconds, finish_reason, usage
    ):
        base_fields = {**base_fields, "object": "chat.completion.chunk"}

        def build_chunk(delta, reason=None):
            return json.dumps(
                {**base_fields, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
            )

        first_delta = {"role": "assistant", "content": ""}
        if call:
            first_delta.update(content=None, tool_calls=[{"index": 0, **call}])
        writer.write(SSE_RESPONSE_HEADERS + encode_sse(build_chunk(first_delta)))
        chunk_prefix, _, chunk_suffix = build_chunk({"content": "@"}).rpartition("@")
        start_time = time.monotonic()
        for index in range(token_count):
            # A fixed schedule, so that delays do not accumulate.
            delay_seconds = start_time + index * gap_seconds - time.monotonic()
            if delay_seconds > 0:
                await asyncio.sleep(delay_seconds)
            if writer.is_closing():
                raise ConnectionResetError
            writer.write(encode_sse(f"{chunk_prefix}w{index} {chunk_suffix}"))
        usage_chunk = json.dumps({**base_fields, "choices": [], "usage": usage})
        writer.write(
            encode_sse(build_chunk({}, finish_reason))
            + encode_sse(usage_chunk)
            + encode_sse("[DONE]")
            + b"0\r\n\r\n"
        )


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--port", type=int, default=18400)
    parser.add_argument("--model", default="paced")
    parser.add_argument("--tool-name", default="echo")
    parser.add_argument("--tool-args", default='{"text": "hi"}', help="a JSON object")
    args = parser.parse_args()
    model = FixedLatencyModel(args.model, args.tool_name, json.dumps(json.loads(args.tool_args)))
    server = await asyncio.start_server(
        model.handle_connection, "127.0.0.1", args.port, backlog=2048
    )
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
