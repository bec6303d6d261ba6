"""A private `ollama serve` that loads one GGUF file and completes pre-rendered prompts."""

import asyncio
import hashlib
import json
import os
import shutil
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from onnie.supervisor.errors import StackError
from onnie.supervisor.local_model.metadata import Metadata
from onnie.supervisor.local_model.parser import Json
from onnie.supervisor.programs import OLLAMA_CUDA_BUNDLE, Bundle

DEFAULT_CONTEXT_TOKENS = 32768
MODEL_NAME = "local"
# Other OLLAMA_* variables could expose the server or log prompts, and are not passed on.
TUNING_VARIABLES = ("OLLAMA_FLASH_ATTENTION", "OLLAMA_KV_CACHE_TYPE", "OLLAMA_GPU_OVERHEAD")
OPTION_VARIABLES = {
    "num_ctx": "LLAMA_ARG_CTX_SIZE",
    "num_thread": "LLAMA_ARG_THREADS",
    "num_gpu": "LLAMA_ARG_N_GPU_LAYERS",
    "num_predict": "LLAMA_ARG_N_PREDICT",
    "top_k": "LLAMA_ARG_TOP_K",
}
# llama-server's defaults, by Ollama's option name, with the GGUF key that overrides each.
SAMPLING_DEFAULTS = {
    "temperature": ("temp", 0.8),
    "top_k": ("top_k", 40),
    "top_p": ("top_p", 0.95),
    "min_p": ("min_p", 0.05),
    "repeat_penalty": ("penalty_repeat", 1.0),
}


class OllamaError(Exception):
    pass


class OllamaServer:
    def __init__(
        self, bundle: Bundle, home_directory: Path, weights: Path, metadata: Metadata
    ) -> None:
        self._bundle, self._home_directory, self._weights, self._metadata = (
            bundle,
            home_directory,
            weights,
            metadata,
        )
        self._options = build_options(metadata)
        self.context_tokens: int = self._options["num_ctx"]

    async def start(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            host = f"127.0.0.1:{probe.getsockname()[1]}"
        self._link_model()
        self.process = await asyncio.create_subprocess_exec(
            self._bundle.get_executable("ollama"), "serve", env=self._build_environment(host)
        )
        self._session = aiohttp.ClientSession(f"http://{host}", timeout=aiohttp.ClientTimeout())

    async def stop(self) -> None:
        await self._session.close()
        with suppress(ProcessLookupError):
            self.process.terminate()
        await self.process.wait()

    async def load_model(self) -> None:
        """Raise OllamaError unless the model loads and generates a token."""
        while self.process.returncode is None:
            try:
                async for _ in self.generate_completion("Hello", {"num_predict": 1}):
                    pass
            except aiohttp.ClientConnectorError:
                await asyncio.sleep(0.05)
            else:
                self.context_tokens = (await self._get_json("/api/ps"))["models"][0][
                    "context_length"
                ]
                return
        raise OllamaError(f"it exited with status {self.process.returncode}")

    async def generate_completion(self, prompt: str, options: Json) -> AsyncGenerator[Json]:
        body = {
            "model": MODEL_NAME,
            "prompt": prompt,
            "raw": True,
            # By default, Ollama silently drops the tokens that exceed the window.
            "truncate": False,
            "shift": False,
            "options": self._options | options,
        }
        async with self._session.post("/api/generate", json=body) as response:
            async for line in response.content:
                event = json.loads(line)
                if "error" in event:
                    raise OllamaError(event["error"])
                yield event

    async def describe_backend(self) -> str:
        version = (await self._get_json("/api/version"))["version"]
        models = (await self._get_json("/api/ps"))["models"]
        if any(model["size_vram"] for model in models):
            gpu_fraction = models[0]["size_vram"] / models[0]["size"]
            return f"Ollama {version}, {gpu_fraction:.0%} on the GPU"
        runners = psutil.Process(self.process.pid).children() if psutil.LINUX else []
        libraries = (Path(mmap.path).stem for runner in runners for mmap in runner.memory_maps())
        cpu_library = next((name for name in libraries if name.startswith("libggml-cpu-")), "")
        detail = f" ({cpu_library.removeprefix('libggml-cpu-')} kernels)" if cpu_library else ""
        return f"Ollama {version} on the CPU{detail}"

    async def _get_json(self, path: str) -> Json:
        async with self._session.get(path) as response:
            return dict(await response.json())

    def _link_model(self) -> None:
        """Write a model store that links to the weights.

        `ollama create` would copy them, and /api/create needs write access to the file.
        """
        shutil.rmtree(self._home_directory, ignore_errors=True)
        blobs = self._home_directory / "models/blobs"
        manifest = (
            self._home_directory
            / f"models/manifests/registry.ollama.ai/library/{MODEL_NAME}/latest"
        )
        blobs.mkdir(parents=True)
        manifest.parent.mkdir(parents=True)
        model_architecture = self._metadata.get("general.architecture")
        config = json.dumps({"model_format": "gguf", "model_family": model_architecture}).encode()
        config_digest = hashlib.sha256(config).hexdigest()
        # Ollama verifies digests only when it transfers a blob, so the weights are not read.
        weights_digest = hashlib.sha256(bytes(self._weights)).hexdigest()
        (blobs / f"sha256-{config_digest}").write_bytes(config)
        (blobs / f"sha256-{weights_digest}").symlink_to(self._weights)
        layer = {
            "mediaType": "application/vnd.ollama.image.model",
            "digest": f"sha256:{weights_digest}",
            "size": self._weights.stat().st_size,
        }
        config_layer = {"digest": f"sha256:{config_digest}", "size": len(config)}
        content = {"schemaVersion": 2, "config": config_layer, "layers": [layer]}
        manifest.write_text(json.dumps(content))

    def _build_environment(self, host: str) -> dict[str, str]:
        inherited_env = {
            name: value
            for name, value in os.environ.items()
            if name in TUNING_VARIABLES or not name.startswith("OLLAMA_")
        }
        if self._bundle != OLLAMA_CUDA_BUNDLE:
            # On the CPU, flash attention halves the speed of a prompt of 3,000 tokens.
            inherited_env.setdefault("OLLAMA_FLASH_ATTENTION", "0")
        return inherited_env | {
            "HOME": str(self._home_directory),  # Keeps it out of the operator's ~/.ollama.
            "OLLAMA_MODELS": str(self._home_directory / "models"),
            "OLLAMA_HOST": host,
            "OLLAMA_CONTEXT_LENGTH": str(self.context_tokens),
            # Each slot allocates a whole window. OLLAMA_MULTIUSER_CACHE, which would keep a prompt
            # cached in each, crashes the runner when two prompts share only a prefix.
            "OLLAMA_NUM_PARALLEL": str(max(read_integer("LLAMA_ARG_N_PARALLEL") or 1, 1)),
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_LOAD_TIMEOUT": "-1",
            "OLLAMA_NO_CLOUD": "1",
        }


def build_options(metadata: Metadata) -> Json:
    options = {
        name: metadata.get(f"general.sampling.{metadata_key}", default_value)
        for name, (metadata_key, default_value) in SAMPLING_DEFAULTS.items()
    }
    for name, variable in OPTION_VARIABLES.items():
        if (value := read_integer(variable)) is not None and value >= 0:
            options[name] = value
    architecture = metadata.get("general.architecture")
    trained_context_tokens = (
        metadata.get(f"{architecture}.context_length") or DEFAULT_CONTEXT_TOKENS
    )
    # As in llama-server, 0 means the window that the model was trained with.
    context_tokens = min(
        options.get("num_ctx", DEFAULT_CONTEXT_TOKENS) or trained_context_tokens,
        trained_context_tokens,
    )
    return options | {"num_ctx": context_tokens}


def read_integer(variable: str) -> int | None:
    if (value := os.environ.get(variable, "")) in ("", "auto", "all"):
        return None
    try:
        return int(value)
    except ValueError:
        raise StackError(f"{variable} must be an integer, not {value!r}.") from None
