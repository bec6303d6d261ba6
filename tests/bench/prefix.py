"""Counts a real llama.cpp server's cached tokens over 20 turns while the workspace changes."""

import os
import tempfile
from itertools import pairwise

import django


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.support.clients import ApiClient
    from tests.support.instance import Instance
    from tests.support.tiny_model import LLAMA_ENV, TOOL_PROMPT, get_tiny_gguf

    env = LLAMA_ENV | {"LLAMA_ARG_CTX_SIZE": "16384", "LLAMA_ARG_THREADS": "2"}
    env["ONNIE_LOCAL_RUNTIME"] = "llama.cpp"  # Ollama does not report cached tokens.
    with tempfile.TemporaryDirectory() as directory, Instance(directory, env) as site:
        site.run("model", "local", get_tiny_gguf(), check=True)
        user_client = ApiClient.create_via_cli(site)
        chat, task, calls = (
            user_client.create_chat(),
            user_client.create("tasks", title="Roast"),
            [],
        )
        for index in range(20):
            question_text = f"What is {index} plus {index}?" if index % 5 else TOOL_PROMPT
            calls += chat.run_turn(question_text)["ledger"]
            user_client.update(task, title=f"Roast {index}")
            kind = "fact" if index % 4 else "correction"
            user_client.create("memories", content=f"Beans rest for {index} days.", kind=kind)
    hit_count = sum(
        current_call["cached_tokens"] >= previous_call["input_tokens"]
        for previous_call, current_call in pairwise(calls)
    )
    cached_token_count, input_token_count = (
        sum(call[f"{kind}_tokens"] for call in calls) for kind in ("cached", "input")
    )
    pair_count = len(calls) - 1
    print(f"{hit_count} of {pair_count} later requests found all of the one before in the cache.")
    print(f"{cached_token_count:,} of {input_token_count:,} input tokens were cached.")


if __name__ == "__main__":
    main()
