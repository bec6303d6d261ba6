"""Chooses and installs the program that runs a model.

Ollama picks its CPU kernels at run time. conda-forge's llama.cpp uses SSE3 alone on x86, but it
has Metal, and loads more kinds of model.
"""

import os
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from onnie.supervisor.errors import StackError
from onnie.supervisor.local_model.metadata import read_metadata
from onnie.supervisor.local_model.state import Runtime
from onnie.supervisor.local_model.template import ChatTemplate, UnsupportedTemplateError
from onnie.supervisor.programs import LLAMA_BUNDLE, OLLAMA_BUNDLE, OLLAMA_CUDA_BUNDLE, Bundle

BUNDLES = {bundle.name: bundle for bundle in (OLLAMA_CUDA_BUNDLE, OLLAMA_BUNDLE, LLAMA_BUNDLE)}


def install_runtime(
    weights: Path, on_install: Callable[[Bundle], None], ollama_error: str = ""
) -> Runtime:
    """Return the fastest runtime that can run `weights` and can be installed."""

    def ensure_installed(bundle: Bundle) -> None:
        if not bundle.is_installed:
            on_install(bundle)
            bundle.install()

    is_ollama_preferred = _should_prefer_ollama()
    fallback_reason = (
        (ollama_error or _find_incompatibility(weights)) if is_ollama_preferred else ""
    )
    if is_ollama_preferred and not fallback_reason:
        for bundle in (
            (OLLAMA_CUDA_BUNDLE, OLLAMA_BUNDLE) if shutil.which("nvidia-smi") else (OLLAMA_BUNDLE,)
        ):
            try:
                ensure_installed(bundle)
            except StackError as error:
                fallback_reason = str(error)
            else:
                return Runtime(bundle.name, fallback_reason)
    ensure_installed(LLAMA_BUNDLE)  # After an upgrade without a network, it is already there.
    return Runtime(LLAMA_BUNDLE.name, fallback_reason)


def _should_prefer_ollama() -> bool:
    match os.environ.get("ONNIE_LOCAL_RUNTIME") or "auto":
        case "auto":
            return (sys.platform, platform.machine()) != ("darwin", "arm64")
        case "ollama" | "llama.cpp" as name:
            return name == "ollama"
        case name:
            raise StackError(f"ONNIE_LOCAL_RUNTIME is {name!r}, not auto, ollama or llama.cpp.")


def _find_incompatibility(weights: Path) -> str:
    """Return why Ollama cannot run `weights`, or "" if it may."""
    metadata = read_metadata(weights)
    if metadata.get("split.count", 1) > 1:
        return "Ollama cannot load a model that is split into several files."
    try:
        ChatTemplate(metadata)
    except UnsupportedTemplateError as error:
        return str(error)
    return ""
