"""Measures the local model's tokens per second through a chat, at the socket."""

import argparse
import json
import os
import tempfile
import time

import django

STORY_PROMPT = "Without using a tool, write a story of 300 words about a lighthouse."
TIMEOUT_SECONDS = 1800


def measure_turn(chat, socket):
    sent_at, execution_id, delta_times = time.monotonic(), chat.send(STORY_PROMPT), []
    while True:
        frame = json.loads(socket.connection.recv(timeout=TIMEOUT_SECONDS))
        if frame["type"] == "delta":
            delta_times.append(time.monotonic())
        elif frame["type"] == "execution_end":
            break
    execution = chat.wait_for_execution(execution_id)
    if len(execution["ledger"]) != 1 or len(delta_times) < 2:
        return f"Expected one streamed reply: {execution}"
    [call] = execution["ledger"]
    tokens_per_second = (call["output_tokens"] - 1) / (delta_times[-1] - delta_times[0])
    return (
        f"{call['input_tokens']} input tokens, first token after {delta_times[0] - sent_at:.1f} s, "
        f"{call['output_tokens']} output tokens at {tokens_per_second:.2f} tokens/s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("--runtime", default="auto", choices=["auto", "ollama", "llama.cpp"])
    parser.add_argument("--no-tools", action="store_true", help="for a shorter prompt")
    arguments = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.support.clients import ApiClient
    from tests.support.instance import Instance

    env = {
        "ONNIE_LOCAL_RUNTIME": arguments.runtime,
        "LLAMA_ARG_N_PREDICT": "64",
        "LLAMA_ARG_REASONING": "off",  # Reasoning tokens are counted, but not streamed.
    }
    with tempfile.TemporaryDirectory() as data_directory, Instance(data_directory, env) as instance:
        result = instance.run("model", "local", arguments.weights, timeout=TIMEOUT_SECONDS)
        print(result.stdout, result.stderr, flush=True)
        if arguments.no_tools:
            instance.run("model", "set", "all", "--no-tools", check=True)
        chat = ApiClient.create_via_cli(instance).create_chat()
        with chat.open_socket() as socket:
            for item_index in (1, 2):
                print(f"Turn {item_index}: {measure_turn(chat, socket)}", flush=True)
        doctor_output = instance.run("doctor", timeout=TIMEOUT_SECONDS).stdout
        print(*(line for line in doctor_output.splitlines() if "Local model" in line))


if __name__ == "__main__":
    main()
