"""End to end: HTTP, Celery, each runtime serving a real model, the socket and the ledger."""

import re

import pytest

from tests.onnie.setup.steps import parse_slots, run_model_command
from tests.support.clients import ApiClient
from tests.support.instance import wait_for
from tests.support.tiny_model import LLAMA_ENV, TOOL_PROMPT, get_tiny_gguf


def run_turn(chat, socket, content):
    execution_id = chat.send(content)
    assert socket.read_until("execution_end")["status"] == "completed"
    return chat.wait_for_execution(execution_id)


@pytest.mark.parametrize("runtime", ["ollama", "llama.cpp"])
def test_a_real_model_calls_a_tool_streams_and_reuses_its_prefix(create_instance, runtime):
    with create_instance({**LLAMA_ENV, "ONNIE_LOCAL_RUNTIME": runtime}) as instance:
        output = run_model_command(instance, "local", get_tiny_gguf())
        assert "The model answers and calls tools." in output
        # The system prompt includes the user's email, so a random one could change the replies.
        chat = ApiClient.create_via_cli(instance, "--email", "operator@example.com").create_chat()

        with chat.open_socket() as socket:
            first_execution = run_turn(chat, socket, TOOL_PROMPT)
            frames_by_type = {frame["type"]: frame for frame in socket.frames}
            assert frames_by_type["tool_call"]["name"] == "suggest_tier_upgrade"
            assert frames_by_type["tier_suggestion"]["narration"] == "the task is hard"

            socket.frames.clear()
            second_execution = run_turn(chat, socket, "What is the capital of France?")
            assert sum(frame["type"] == "delta" for frame in socket.frames) > 1
            assert "Paris" in socket.replies[-1]
            assert chat.get_transcript()[-1] == ("assistant", socket.replies[-1])

        tool_call_row, reply_row, next_turn_row = ledger = (
            first_execution["ledger"] + second_execution["ledger"]
        )
        if runtime == "llama.cpp":  # Ollama does not report cached tokens.
            assert reply_row["cached_tokens"] >= tool_call_row["input_tokens"]
            assert next_turn_row["cached_tokens"] >= reply_row["input_tokens"]
        for row in ledger:
            assert (row["model"], row["estimated"], row["credits"]) == (
                get_tiny_gguf().stem,
                False,
                0,
            )
            assert row["output_tokens"] > 0

        doctor_output = instance.run("doctor").stdout
        assert re.search(
            rf"(?i)ok +Local model .* {runtime}.* on .*: [\d.]+ tokens/s", doctor_output
        )

        assert parse_slots(run_model_command(instance, "remove", "local"))["fast-standard"] == [
            "not set"
        ]
        wait_for(lambda: instance.get_pid("llama") is None)
