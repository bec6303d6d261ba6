"""A scripted, strict model provider behind real HTTP on loopback.

with ScriptedModel() as model:
    model.script(Call("update_plan", {"steps": []}), Completion("All ", "done."))
"""

import json
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.support.request_validation import find_request_errors

POLL_INTERVAL_SECONDS = 0.005


class Gate:
    """Blocks a stream until the test calls `open`."""

    def __init__(self):
        self.reached_event = threading.Event()
        self.opened_event = threading.Event()

    def open(self):
        self.opened_event.set()


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Completion:
    """Text chunks, then tool calls. `usage` is (input, output), (input, output, cached) or None."""

    def __init__(self, *chunks, calls=(), finish_reason="stop", usage=(100, 10)):
        self.chunks, self.calls, self.finish_reason = chunks, calls, finish_reason
        self.usage = usage and (*usage, 0)[:3]


class TruncatedCompletion(Completion):
    """A stream with no finish reason. If `is_abrupt`, the connection is closed mid-response."""

    def __init__(self, *chunks, calls=(), is_abrupt=False):
        super().__init__(*chunks, calls=calls, finish_reason=None)
        self.is_abrupt = is_abrupt


class RawStream:
    """Exact SSE data. A str or dict is one event's data, bytes are sent as is, a Gate blocks."""

    def __init__(self, *chunks):
        self.chunks = chunks


class Disconnect:
    """Closes the connection without a response."""


@dataclass
class RawResponse:
    """A complete HTTP response. `body` is encoded as JSON unless it is str or bytes."""

    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "Scripted failure."}})
    headers: dict = field(default_factory=dict)


def generate_chat_events(completion):
    def build_chunk(delta, finish_reason=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    for text_chunk in completion.chunks:
        yield text_chunk if isinstance(text_chunk, Gate) else build_chunk({"content": text_chunk})
    for index, call in enumerate(completion.calls):
        call_header = {"id": f"call_{uuid4().hex}", "function": {"name": call.name}}
        yield build_chunk({"tool_calls": [{"index": index, "type": "function", **call_header}]})
        for part in (call.text[:5], call.text[5:]):
            yield build_chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
    if completion.finish_reason is None:
        return
    yield build_chunk(
        {},
        "tool_calls"
        if completion.calls and completion.finish_reason == "stop"
        else completion.finish_reason,
    )
    if completion.usage:
        usage = {
            "prompt_tokens": completion.usage[0],
            "completion_tokens": completion.usage[1],
            "prompt_tokens_details": {"cached_tokens": completion.usage[2]},
        }
        yield {"choices": [], "usage": usage}
    yield "[DONE]"


def generate_responses_events(completion):
    for text_chunk in completion.chunks:
        delta = {"type": "response.output_text.delta", "delta": text_chunk}
        yield text_chunk if isinstance(text_chunk, Gate) else delta
    for call in completion.calls:
        item = {"call_id": f"call_{uuid4().hex}", "name": call.name, "arguments": call.text}
        yield {"type": "response.output_item.done", "item": {"type": "function_call", **item}}
    if completion.finish_reason is None:
        return
    response = {"status": "completed"}
    if completion.finish_reason in ("length", "content_filter"):
        reason = (
            "max_output_tokens"
            if completion.finish_reason == "length"
            else completion.finish_reason
        )
        response = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if completion.usage:
        response["usage"] = {
            "input_tokens": completion.usage[0],
            "output_tokens": completion.usage[1],
            "input_tokens_details": {"cached_tokens": completion.usage[2]},
        }
    yield {"type": f"response.{response['status']}", "response": response}


def encode_body(value):
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


class ModelRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.model = self.server.model
        with self.model.lock:
            self.model.connection_count += 1
        self.server.sockets.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.sockets.discard(self.connection)

    def do_GET(self):
        if self.path == "/v1/models" and isinstance(self.model.models, RawResponse):
            self.send_raw_response(self.model.models)
        elif self.path == "/v1/models":
            entries = [
                {"id": model_entry} if isinstance(model_entry, str) else model_entry
                for model_entry in self.model.models
            ]
            self.send_raw_response(RawResponse(200, {"object": "list", "data": entries}))
        elif self.path == "/props" and self.model.props_body:
            self.send_raw_response(RawResponse(200, self.model.props_body))
        else:
            self.send_raw_response(RawResponse(404, "Not Found"))

    def do_POST(self):
        raw_body = self.rfile.read(int(self.headers["Content-Length"]))
        event_generators = {
            "/v1/chat/completions": generate_chat_events,
            "/v1/responses": generate_responses_events,
        }
        if self.path not in event_generators:
            self.send_raw_response(RawResponse(404, "Not Found"))
            return
        step, reset_event = self.model.receive_request(raw_body, self.headers)
        if isinstance(step, RawResponse):
            self.send_raw_response(step)
            return
        if isinstance(step, Disconnect):
            self.close_connection = True
            return
        try:
            self.stream_events(
                step.chunks if isinstance(step, RawStream) else event_generators[self.path](step),
                reset_event,
            )
            if isinstance(step, TruncatedCompletion) and step.is_abrupt:
                self.close_connection = True
            else:
                self.wfile.write(b"0\r\n\r\n")
        except OSError:
            self.close_connection = True
            with self.model.lock:
                if not reset_event.is_set():
                    self.model.disconnect_count += 1

    def send_raw_response(self, step):
        body = encode_body(step.body)
        self.send_status_and_headers(
            step.status, {"Content-Length": len(body), **step.headers}, "application/json"
        )
        self.wfile.write(body)

    def send_status_and_headers(self, status, headers, content_type):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def stream_events(self, events, reset_event):
        events = deque(events)
        while events and isinstance(events[0], Gate):
            self.wait_for_gate(events.popleft(), reset_event)
        self.send_status_and_headers(200, {"Transfer-Encoding": "chunked"}, "text/event-stream")
        for event in events:
            if isinstance(event, Gate):
                self.wait_for_gate(event, reset_event)
            elif (
                data := event if isinstance(event, bytes) else b"data: %s\n\n" % encode_body(event)
            ):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def wait_for_gate(self, gate, reset_event):
        gate.reached_event.set()
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        while not gate.opened_event.wait(POLL_INTERVAL_SECONDS) and not reset_event.is_set():
            if poller.poll(0):  # While the client waits, a readable socket means EOF.
                raise ConnectionResetError


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), ModelRequestHandler)
        self.model = model
        self.sockets = set()


class ScriptedModel:
    def __init__(self):
        self.lock = threading.Lock()
        self._reset_event = threading.Event()  # Set by the next reset.
        self.reset()

    def __enter__(self):
        self._server = ModelServer(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        serve_forever = self._server.serve_forever
        threading.Thread(
            target=serve_forever, args=(10 * POLL_INTERVAL_SECONDS,), daemon=True
        ).start()
        return self

    def __exit__(self, *exception):
        self._reset_event.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.sockets.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def queue_steps(self, *steps):
        """Queue one step per upcoming request. With an empty queue, `default_handler` responds."""
        self._steps.extend(
            Completion(calls=[step]) if isinstance(step, Call) else step for step in steps
        )

    def reset(self):
        """Clear the script and the recorded requests, and release blocked streams."""
        with self.lock:
            self._reset_event.set()
            self._reset_event = threading.Event()
            self._steps = deque()
            self.default_handler = lambda request: Completion("OK")
            self.requests, self.bodies, self.headers, self.validation_errors = [], [], [], []
            self.connection_count = self.disconnect_count = 0
            self.models = ["scripted"]  # Names or full entries, or a RawResponse for the list.
            self.props_body = None  # The body of llama.cpp's /props response.

    def receive_request(self, raw_body, headers):
        body = json.loads(raw_body)
        with self.lock:
            self.bodies.append(raw_body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.requests.append(body)
            if error := next(find_request_errors(body), None):
                self.validation_errors.append(error)
                return RawResponse(
                    400, {"error": {"message": f"Invalid history: {error}"}}
                ), self._reset_event
            step, reset_event = self._steps.popleft() if self._steps else None, self._reset_event
        return step or self.default_handler(body), reset_event
