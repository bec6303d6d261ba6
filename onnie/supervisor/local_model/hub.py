"""Finds and downloads a GGUF model by its name on the Hugging Face hub."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from onnie.supervisor.errors import StackError, collapse_whitespace

DEFAULT_QUANTS = ("Q4_K_M", "Q4_0", "Q8_0")  # In order of preference, when none is named.

_MODEL_NAME_PATTERN = re.compile(r"(?P<repo>[\w.-]+/[\w.-]+)(:(?P<quant>[\w.-]+))?")
_GGUF_SUFFIX_PATTERN = re.compile(
    r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE
)  # Large models are sharded.


@dataclass(frozen=True)
class HubModel:
    repo: str
    revision: str | None
    sizes: dict[str, int]  # Bytes by shard file name, in order.

    def download_weights(
        self, models_directory: Path, on_progress: Callable[[int, int], None]
    ) -> Path:
        """Return the first shard's path; llama.cpp finds the others in the same directory."""
        for path in models_directory.rglob("*.incomplete"):  # The client never resumes these.
            path.unlink()
        target, total_bytes, done_bytes = models_directory / self.repo, sum(self.sizes.values()), 0
        missing_names = [name for name in self.sizes if not (target / name).exists()]
        missing_bytes = sum(self.sizes[name] for name in missing_names)
        if missing_bytes > (free_bytes := shutil.disk_usage(models_directory).free):
            raise StackError(
                f"The model needs {missing_bytes / 1e9:,.1f} GB, but the data directory's disk has "
                f"{free_bytes / 1e9:,.1f} GB free."
            )
        for name, size_bytes in self.sizes.items():
            on_progress(done_bytes, total_bytes)
            progress_bar = _create_progress_bar(on_progress, done_bytes, total_bytes)
            with _translate_hub_errors(self.repo):
                hf_hub_download(
                    self.repo,
                    name,
                    revision=self.revision,
                    local_dir=target,
                    tqdm_class=progress_bar,
                )
            done_bytes += size_bytes
        return target / next(iter(self.sizes))


def resolve_model(source: str) -> HubModel:
    if not (name := _MODEL_NAME_PATTERN.fullmatch(source)):
        raise StackError(
            "Name the model as owner/repo or owner/repo:QUANT, or give the path of a .gguf file."
        )
    repo = name["repo"]
    with _translate_hub_errors(repo):
        repo_info = HfApi().model_info(repo, files_metadata=True, timeout=30)
    bytes_by_file = {file.rfilename: file.size or 0 for file in repo_info.siblings or []}
    shard_names = choose_files(repo, list(bytes_by_file), name["quant"])
    return HubModel(repo, repo_info.sha, {part: bytes_by_file[part] for part in shard_names})


def choose_files(repo: str, names: list[str], quantization: str | None) -> list[str]:
    """Return the file name, or the shard names, of one quantisation."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if _GGUF_SUFFIX_PATTERN.search(name) and not re.search(
            "mmproj|imatrix", name, re.IGNORECASE
        ):
            models.setdefault(_GGUF_SUFFIX_PATTERN.sub("", name), []).append(name)
    if not models:
        raise StackError(f"{repo} has no GGUF files. Look for a repository that ends in -GGUF.")
    for candidate in [quantization] if quantization else DEFAULT_QUANTS:
        pattern = re.compile(rf"(^|[-._/]){re.escape(candidate)}$", re.IGNORECASE)
        if matches := [stem for stem in models if pattern.search(stem)]:
            return models[min(matches, key=len)]
    if quantization is None and len(models) == 1:
        return next(iter(models.values()))
    quants = ", ".join(sorted({re.split(r"[-./]", stem)[-1] for stem in models}))
    raise StackError(
        f"{repo} has no {quantization or DEFAULT_QUANTS[0]} file. "
        f"After a colon, name one of: {quants}."
    )


@contextmanager
def _translate_hub_errors(repo: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError as error:
        raise StackError(
            f"{repo} is gated. Accept its terms on the hub, and start Onnie with HF_TOKEN set."
        ) from error
    except RepositoryNotFoundError as error:
        raise StackError(f"The hub has no public model named {repo}.") from error
    except Exception as error:  # The client propagates HTTP, Xet and disk errors.
        cause = collapse_whitespace(error)[:300]
        raise StackError(f"Could not download {repo}: {cause}") from error


def _create_progress_bar(
    on_progress: Callable[[int, int], None], offset: int, total: int
) -> type[tqdm]:
    """huggingface_hub reports progress only to a tqdm class."""
    reported_at, max_bytes = 0.0, 0.0

    class ProgressBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            nonlocal reported_at, max_bytes
            self.n += n or 0
            max_bytes = max(max_bytes, self.n)  # One file can have two bars: received and written.
            if time.monotonic() - reported_at > 0.25:
                reported_at = time.monotonic()
                on_progress(offset + int(max_bytes), total)

    return ProgressBar
