import json
import re
import shutil
import subprocess
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from onnie.supervisor import local_model, pids
from onnie.supervisor.errors import StackError
from onnie.supervisor.local_model.hub import choose_files
from onnie.supervisor.programs import LLAMA_BUNDLE
from tests.onnie.supervisor.fake_hub import FakeHub
from tests.onnie.supervisor.probes import is_healthy
from tests.support.instance import Instance, wait_for
from tests.support.tiny_model import LLAMA_ENV, TOOL_PROMPT, get_tiny_gguf

REPO = "acme/Tiny-GGUF"
# Variables that an operator may have set for their own Ollama.
OPERATOR_OLLAMA_ENV = {"OLLAMA_ORIGINS": "*", "OLLAMA_DEBUG": "2", "OLLAMA_HOST": "127.0.0.2"}
TOOL_SPEC = {
    "name": "suggest_tier_upgrade",
    "parameters": {
        "type": "object",
        "properties": {"reason": {"type": "string"}},
        "required": ["reason"],
    },
}


@pytest.fixture(scope="module")
def hub():
    with FakeHub(REPO, {"Tiny-Q8_0.gguf": get_tiny_gguf()}) as hub:
        yield hub


@pytest.fixture(scope="module")
def running_instance(template_directory, tmp_path_factory, hub):
    data_directory = shutil.copytree(
        template_directory, tmp_path_factory.mktemp("local-model") / "data"
    )
    env = {**LLAMA_ENV, **OPERATOR_OLLAMA_ENV, "HF_ENDPOINT": hub.url, "HF_TOKEN": ""}
    del env["LLAMA_ARG_N_PARALLEL"]  # The default must handle prompts that share a prefix.
    with Instance(data_directory, env) as instance:
        yield instance


def wait_for_state(instance, state):
    def get_final_status():
        status = local_model.get_status(instance.data_directory)
        return status if status.state in (state, "failed") else None

    status = wait_for(get_final_status, lambda: instance.output)
    assert status.state == state, status.detail
    return status


def call_api(url, bearer_token, body=None, **extra_headers):
    headers = {
        "Authorization": f"Bearer {bearer_token}",
        "Content-Type": "application/json",
        **extra_headers,
    }
    request = Request(url, body and json.dumps(body).encode(), headers)
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


def test_a_hub_model_is_downloaded_served_and_persists_across_restarts(running_instance, hub):
    local_model.request_model(running_instance.data_directory, f"{REPO}:q8_0")
    wait_for_state(running_instance, "downloading")
    wait_for(lambda: 0 < local_model.get_status(running_instance.data_directory).fraction <= 0.5)
    assert is_healthy(running_instance)
    hub.resume_event.set()
    status = wait_for_state(running_instance, "ready")

    url = f"{status.base_url}/chat/completions"
    body = {
        "model": status.model,
        "messages": [{"role": "user", "content": TOOL_PROMPT}],
        "tools": [{"type": "function", "function": TOOL_SPEC}],
    }
    (tool_call,) = call_api(url, status.api_key, body)["choices"][0]["message"]["tool_calls"]
    assert tool_call["function"]["name"] == "suggest_tier_upgrade"
    with pytest.raises(HTTPError, match="401"):
        call_api(url, "wrong", body)

    model_process = psutil.Process(running_instance.get_pid("llama"))
    assert status.api_key not in " ".join(model_process.cmdline())
    processes = pids.get_process_tree(model_process)  # The gateway, Ollama and its runner.
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    [ollama_port] = [
        connection.laddr.port
        for connection in processes[1].net_connections()
        if connection.status == "LISTEN"
    ]
    with pytest.raises(HTTPError, match="403"):
        call_api(f"http://127.0.0.1:{ollama_port}/api/ps", "", Origin="https://example.com")
    assert TOOL_PROMPT not in (running_instance.data_directory.path / "logs/llama.log").read_text()

    running_instance.stop()
    wait_for(lambda: not any(map(pids.is_alive, processes)))
    # Without this file, the state is that of version 0.1.0, which had llama.cpp alone.
    (running_instance.data_directory.path / "local-model/runtime.json").unlink()
    assert local_model.get_status(running_instance.data_directory).state == "starting"
    hub.requests.clear()
    running_instance.start()
    assert wait_for_state(running_instance, "ready") == status
    assert hub.requests == []
    files = [
        path for path in running_instance.data_directory.path.rglob("*") if not path.is_symlink()
    ]
    assert sum(path.stat().st_size == get_tiny_gguf().stat().st_size for path in files) == 1


def test_a_file_is_served_restarted_and_cleared(running_instance):
    local_model.request_model(running_instance.data_directory, str(get_tiny_gguf()))
    status = wait_for_state(running_instance, "ready")
    (model,) = call_api(f"{status.base_url}/models", status.api_key)["data"]
    assert (model["id"], model["meta"]["n_ctx"]) == (status.model, 8192)

    for text in ("One, two, three", "One, two, four"):
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 2}
        assert call_api(f"{status.base_url}/chat/completions", status.api_key, body)["choices"]

    backend = call_api(status.base_url.replace("/v1", "/props"), status.api_key)["backend"]
    assert re.fullmatch(r"Ollama .*( on the GPU| on the CPU.*)", backend)
    with pytest.raises(HTTPError, match="400") as exc_info:
        oversized_body = {"messages": [{"role": "user", "content": "7" * 9000}], "stream": True}
        call_api(f"{status.base_url}/chat/completions", status.api_key, oversized_body)
    assert b"context size of 8192" in exc_info.value.read()

    for index in (0, 1):  # The gateway, and then Ollama.
        processes = pids.get_process_tree(psutil.Process(running_instance.get_pid("llama")))
        processes[index].kill()
        wait_for(
            lambda old_processes=processes: (
                running_instance.get_pid("llama") not in (old_processes[0].pid, None)
            )
        )
        wait_for_state(running_instance, "ready")
        assert not any(map(pids.is_alive, processes))

    local_model.clear_request(running_instance.data_directory)
    assert local_model.get_status(running_instance.data_directory) is None
    wait_for(lambda: running_instance.get_pid("llama") is None)


@pytest.mark.parametrize(
    ("source", "expected_error"),
    [
        ("just some words", "Name the model as owner/repo"),
        ("acme/missing", "no public model named acme/missing"),
        (f"{REPO}:Q2_K", "name one of: Q8_0"),
        ("/no/such/model.gguf", "There is no file at /no/such/model.gguf"),
        (__file__, "is not a GGUF file"),
    ],
    ids=["name", "repository", "quant", "path", "format"],
)
def test_an_invalid_source_fails_with_its_cause(running_instance, source, expected_error):
    local_model.request_model(running_instance.data_directory, source)
    assert expected_error in wait_for_state(running_instance, "failed").detail


def test_a_corrupt_file_fails_instead_of_restarting(running_instance, tmp_path):
    with get_tiny_gguf().open("rb") as file:
        (tmp_path / "cut.gguf").write_bytes(file.read(5_000_000))
    local_model.request_model(running_instance.data_directory, str(tmp_path / "cut.gguf"))
    assert "corrupted or incomplete" in wait_for_state(running_instance, "failed").detail
    assert running_instance.get_pid("llama") is None


def test_a_split_model_runs_on_llama_cpp(running_instance, tmp_path):
    LLAMA_BUNDLE.install()
    split_command = [LLAMA_BUNDLE.get_executable("llama-gguf-split"), "--split-max-tensors", "200"]
    subprocess.run(
        [*split_command, get_tiny_gguf(), tmp_path / "tiny"], check=True, capture_output=True
    )
    local_model.request_model(
        running_instance.data_directory, str(tmp_path / "tiny-00001-of-00002.gguf")
    )
    assert (
        "slower runtime. Ollama cannot load a model that is split"
        in wait_for_state(running_instance, "ready").detail
    )


SHARD_FILES = ["BF16/M-BF16-00001-of-00002.gguf", "BF16/M-BF16-00002-of-00002.gguf"]
REPO_FILES = [
    "README.md",
    "mmproj-F16.gguf",
    "M-Q4_K_M.gguf",
    "M-UD-Q4_K_XL.gguf",
    *reversed(SHARD_FILES),
]


@pytest.mark.parametrize(
    ("files", "quantization", "expected_files"),
    [
        (REPO_FILES, None, ["M-Q4_K_M.gguf"]),
        (REPO_FILES, "UD-Q4_K_XL", ["M-UD-Q4_K_XL.gguf"]),
        (REPO_FILES, "bf16", SHARD_FILES),
        (["only.gguf"], None, ["only.gguf"]),
    ],
)
def test_the_model_file_is_selected_from_a_repository(files, quantization, expected_files):
    assert choose_files(REPO, files, quantization) == expected_files


@pytest.mark.parametrize("quantization", ["F16", "Q4_K"])
def test_a_projector_or_a_similar_name_is_no_match(quantization):
    with pytest.raises(StackError, match="name one of: BF16, Q4_K_M, Q4_K_XL"):
        choose_files(REPO, REPO_FILES, quantization)
