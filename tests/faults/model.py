"""A mock model that creates pages as the message directs, and fails when a fault is queued."""

import re
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tests.support.scripted_model import (
    Call,
    Completion,
    Disconnect,
    Gate,
    RawResponse,
    RawStream,
    TruncatedCompletion,
    generate_chat_events,
)

DIRECTIVE_PATTERN = re.compile(r"(k\w{12}) writes (\d)")
WORD_COUNT, WORD_DELAY_SECONDS = 20, 0.04


class CallbackGate(Gate):
    """Runs `action` at its position in a stream. The stream ends there if the client is gone."""

    def __init__(self, action):
        super().__init__()
        self.action, self.opened_event = action, self

    def wait(self, _):
        action, self.action = self.action, None
        if action:
            action()
        return not action


def create_delay(delay_seconds):
    return CallbackGate(lambda: time.sleep(delay_seconds))


MODEL_FAULTS = {
    "model: 429": lambda: RawResponse(429, headers={"Retry-After": "1"}),
    "model: 500": lambda: RawResponse(500),
    "model: hangs": lambda: Completion("half ", Gate()),
    "model: hangs up": Disconnect,
    "model: broken JSON": lambda: RawStream(
        next(generate_chat_events(Completion("half "))), '{"choices": [{"del'
    ),
    "model: closes in mid-stream": lambda: TruncatedCompletion(
        "half ", create_delay(0.2), "a ", is_abrupt=True
    ),
}
REJECTION_FAULTS = ("model: 429", "model: 500")


def _get_last_user_text(messages):
    return next(message["content"] for message in reversed(messages) if message["role"] == "user")


@dataclass
class ModelResponse:
    started_at: float
    completed_at: float | None = None


class FaultyModel:
    """Each answer has a serial number, which it also reports as its input token count."""

    def __init__(self, server):
        self.responses, self.pending_faults = {}, deque()
        # Keyed by the directive's key, or "" for the extractor: all requests, and billable ones.
        self.request_counts, self.billable_counts = Counter(), Counter()
        self._serial_numbers, self._server = count(1000), server
        self._lock = threading.Lock()
        server.default_handler = self._handle_request

    def _handle_request(self, request):
        for record in (self._server.requests, self._server.bodies, self._server.headers):
            record.clear()
        directive = request.get("tools") and DIRECTIVE_PATTERN.search(
            _get_last_user_text(request["messages"])
        )
        turn_key, fault = directive[1] if directive else "", None
        if request.get("tools"):
            with suppress(IndexError):
                fault = self.pending_faults.popleft()
        with self._lock:
            self.request_counts[turn_key] += fault not in REJECTION_FAULTS
            self.billable_counts[turn_key] += fault not in (*REJECTION_FAULTS, "model: hangs up")
        if not request.get("tools"):
            return Completion('{"memories": []}', usage=(1, 1))  # For the extractor.
        return MODEL_FAULTS[fault]() if fault else self._execute_directive(request["messages"])

    @property
    def validation_errors(self):
        return self._server.validation_errors

    def _execute_directive(self, messages):
        last_user_index = max(
            index for index, message in enumerate(messages) if message["role"] == "user"
        )
        if not (directive := DIRECTIVE_PATTERN.search(messages[last_user_index]["content"])):
            return Completion("Unasked 0")  # The checker reports it.
        turn_key, write_count = directive.groups()
        step = sum(message["role"] == "tool" for message in messages[last_user_index:])
        serial_number = next(self._serial_numbers)
        self.responses[serial_number] = model_response = ModelResponse(time.time())
        chunks = [
            chunk
            for word_index in range(WORD_COUNT)
            for chunk in (create_delay(WORD_DELAY_SECONDS), f" w{word_index}")
        ]
        write_call = Call(
            "create_page", {"title": f"{turn_key} {step} {serial_number}", "body": "Written once."}
        )
        calls = [write_call] * (step < int(write_count))
        completion = Completion(
            f"{turn_key} {serial_number}",
            *chunks[: 4 if calls else None],
            calls=calls,
            usage=(serial_number, 1),
        )
        return RawStream(
            *generate_chat_events(completion),
            CallbackGate(lambda: setattr(model_response, "completed_at", time.time())),
        )
