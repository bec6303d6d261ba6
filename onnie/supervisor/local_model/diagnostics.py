"""What `onnie doctor` reports about the running local model."""

import re
import subprocess

import httpx2

from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.local_model.state import Status
from onnie.supervisor.programs import LLAMA_BUNDLE

TIMEOUT_SECONDS = 300
BENCHMARK_REQUEST = {
    "messages": [{"role": "user", "content": "Write a long story about a lighthouse."}],
    "max_tokens": 32,
    "temperature": 0,
}


def describe_runtime(status: Status) -> str:
    """Return the backend, the window, and the speed of a short generation."""
    headers = {"Authorization": f"Bearer {status.api_key}"}
    root_url = status.base_url.removesuffix("/v1")
    try:
        with httpx2.Client(
            base_url=root_url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        ) as client:
            completion = client.post("/v1/chat/completions", json=BENCHMARK_REQUEST)
            tokens_per_second = completion.raise_for_status().json()["timings"][
                "predicted_per_second"
            ]
            context_tokens = (
                client.get("/v1/models").raise_for_status().json()["data"][0]["meta"]["n_ctx"]
            )
            backend = client.get("/props").raise_for_status().json().get("backend")
    except httpx2.HTTPError as error:
        raise StackError(f"The local model did not answer: {collapse_whitespace(error)}") from error
    backend = backend or _describe_llama_backend()
    return (
        f"{backend}: {tokens_per_second:.1f} tokens/s, with a window of {context_tokens:,} tokens."
    )


def _describe_llama_backend() -> str:
    command = [str(LLAMA_BUNDLE.get_executable("llama-server")), "--list-devices"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    devices = re.findall(r"^\s+(?!BLAS)(\w+: .+?) \(\d+ MiB", output, re.MULTILINE)
    return f"llama.cpp on {', '.join(devices) or 'the CPU'}"
