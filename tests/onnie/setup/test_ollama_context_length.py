"""A real Ollama that the operator runs: nothing is sent that it would truncate."""

import asyncio
import os
import subprocess

import pytest

from engine.providers.client import stream_reply
from engine.providers.ollama import fetch_loaded_window
from engine.providers.types import Endpoint, Message, Model, ProviderError, Request
from onnie.supervisor.address import Address
from onnie.supervisor.programs import OLLAMA_BUNDLE
from tests.onnie.setup.steps import run_model_command
from tests.support.clients import ApiClient
from tests.support.instance import find_free_port, wait_for
from tests.support.tiny_model import get_tiny_gguf


class OperatorOllama:
    def __init__(self, home_directory):
        self.home_directory, self.address = home_directory, Address("127.0.0.1", find_free_port())
        self.url = f"{self.address.url}/v1"
        self.env = {
            "PATH": os.defpath,
            "HOME": str(home_directory),
            "OLLAMA_HOST": str(self.address),
        }
        self.env["OLLAMA_NO_CLOUD"] = "1"

    def create_model(self, name, context_tokens, max_reply_tokens=4):
        options = {
            "num_ctx": context_tokens,
            "num_predict": max_reply_tokens,
            "num_thread": 1,
            "top_k": 1,
        }
        lines = [f"PARAMETER {option_name} {value}" for option_name, value in options.items()]
        (self.home_directory / "Modelfile").write_text(
            "\n".join([f"FROM {get_tiny_gguf()}", *lines])
        )
        command = [OLLAMA_BUNDLE.get_executable("ollama"), "create", name]
        subprocess.run(
            command, cwd=self.home_directory, env=self.env, check=True, capture_output=True
        )
        return Model(Endpoint(self.url), name)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    OLLAMA_BUNDLE.install()
    server = OperatorOllama(tmp_path_factory.mktemp("ollama"))
    with subprocess.Popen(
        [OLLAMA_BUNDLE.get_executable("ollama"), "serve"], env=server.env
    ) as process:
        try:
            wait_for(lambda: server.address.is_responding("/api/version", timeout=1))
            yield server
        finally:
            process.terminate()


def test_an_insufficient_context_length_is_rejected_until_increased(ollama, create_instance):
    ollama.create_model("tiny", 256)
    with create_instance() as instance:
        options = ("--url", ollama.url, "--model", "tiny", "--window", "32768")
        assert "256 tokens is too small" in run_model_command(instance, "add", "ollama", *options)
        chat = ApiClient.create_via_cli(instance).create_chat()

        failed_execution = chat.run_turn("Hello")
        assert (failed_execution["reason"], failed_execution["ledger"]) == ("too_long", [])
        assert (
            "holds 256. Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            in failed_execution["error"]
        )

        ollama.create_model("tiny", 8192)
        completed_execution = chat.run_turn("Hello")
        assert completed_execution["status"] == "completed"
        assert completed_execution["ledger"][0]["input_tokens"] > 256


def test_history_that_ollama_would_drop_is_an_overflow(ollama):
    model = ollama.create_model("digits", 2048)
    last_messages = [Message("assistant", "Noted."), Message("user", "Hello")]

    with pytest.raises(ProviderError, match="window of 2,048 tokens") as exc_info:
        asyncio.run(
            stream_reply(model, Request("Be brief.", [Message("user", "7" * 2100), *last_messages]))
        )
    assert exc_info.value.is_overflow

    # As many bytes, but few tokens.
    short_request = Request("Be brief.", [Message("user", " understanding" * 300), *last_messages])
    assert 300 < asyncio.run(stream_reply(model, short_request)).usage.input_tokens < 400


def test_a_reply_that_exceeds_the_context_length_is_an_overflow(ollama):
    model = ollama.create_model("short", 256, max_reply_tokens=40)
    assert asyncio.run(fetch_loaded_window(model)) == 256
    numeric_text = " ".join(map(str, range(10, 85)))  # Three tokens each.
    request = Request("Count on.", [Message("user", numeric_text)])
    with pytest.raises(ProviderError, match="window of 256 tokens") as exc_info:
        asyncio.run(stream_reply(model, request))
    assert exc_info.value.is_overflow
