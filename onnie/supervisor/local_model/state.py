"""The local model's request and progress, stored as files in the data directory."""

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from onnie.supervisor import files, pids
from onnie.supervisor.address import Address, PortInUseError
from onnie.supervisor.data_directory import DataDirectory

State = Literal["installing", "downloading", "starting", "ready", "failed"]

# Below the ephemeral port range, so no outgoing connection takes the port while Onnie is down.
_PORT_RANGE = range(20000, 32000)


@dataclass(frozen=True)
class Request:
    id: str  # Unique per request, so that repeating a request retries it.
    source: str

    @property
    def is_file(self) -> bool:
        return self.source.startswith("/")

    @property
    def model(self) -> str:
        name = Path(self.source).stem if self.is_file else self.source.rpartition("/")[2]
        return name.replace(",", "-")  # llama-server reads a comma as the start of another name.


@dataclass(frozen=True)
class Progress:
    request_id: str
    state: State
    detail: str
    fraction: float | None = None


@dataclass(frozen=True)
class Runtime:
    bundle_name: str
    fallback_reason: str = ""  # Why a faster runtime is not in use.


@dataclass(frozen=True)
class Endpoint:
    """Generated once per data directory, because model connections store it."""

    port: int
    api_key: str

    @property
    def address(self) -> Address:
        return Address("127.0.0.1", self.port)


@dataclass(frozen=True)
class Status:
    source: str
    state: State
    detail: str
    fraction: float | None
    base_url: str
    api_key: str
    model: str


def request_model(directory: DataDirectory, source: str) -> None:
    """Request `owner/repo`, `owner/repo:QUANT` or a .gguf file. `get_status` reports errors."""
    source = source.strip()
    if source.lower().endswith(".gguf") or source.startswith(("/", "~", ".")):
        source = os.path.abspath(os.path.expanduser(source))  # noqa: PTH100, PTH111 (never raise)
    _write_state(directory, "request", Request(secrets.token_hex(8), source))


def get_status(directory: DataDirectory) -> Status | None:
    """Return the status of the requested model, or None if none is requested."""
    if (model_request := read_request(directory)) is None:
        return None
    progress = read_progress(directory, model_request)
    has_failed = progress and progress.state == "failed"
    if not has_failed and not pids.find_process(directory, pids.SUPERVISOR_NAME):
        progress = Progress(model_request.id, "starting", "Waiting for “onnie up” to run.")
    progress = progress or Progress(model_request.id, "starting", "Getting ready…")
    server = get_endpoint(directory)
    return Status(
        source=model_request.source,
        state=progress.state,
        detail=progress.detail,
        fraction=progress.fraction,
        base_url=f"{server.address.url}/v1",
        api_key=server.api_key,
        model=model_request.model,
    )


def clear_request(directory: DataDirectory) -> None:
    """Stop running a model. Downloaded files stay."""
    _get_state_path(directory, "request").unlink(missing_ok=True)


def read_request(directory: DataDirectory) -> Request | None:
    fields = _read_state(directory, "request")
    return Request(**fields) if fields else None


def read_progress(directory: DataDirectory, model_request: Request) -> Progress | None:
    fields = _read_state(directory, "progress")
    return Progress(**fields) if fields.get("request_id") == model_request.id else None


def set_progress(
    directory: DataDirectory,
    model_request: Request,
    state: State,
    detail: str,
    fraction: float | None = None,
) -> None:
    _write_state(directory, "progress", Progress(model_request.id, state, detail, fraction))


def read_weights(directory: DataDirectory, model_request: Request) -> Path | None:
    """Return the path of the downloaded weights, if any. Later starts then need no network."""
    fields = _read_state(directory, "weights")
    if fields.get("request_id") != model_request.id:
        return None
    path: Path = directory.path / fields["path"]
    return path if path.is_file() else None


def set_weights(directory: DataDirectory, model_request: Request, path: Path) -> None:
    if path.is_relative_to(directory.path):
        path = path.relative_to(directory.path)  # The data directory may move.
    fields = {"request_id": model_request.id, "path": str(path)}
    files.write_atomically(_get_state_path(directory, "weights"), json.dumps(fields))


def read_runtime(directory: DataDirectory) -> Runtime | None:
    fields = _read_state(directory, "runtime")
    return Runtime(**fields) if fields else None


def set_runtime(directory: DataDirectory, runtime: Runtime) -> None:
    _write_state(directory, "runtime", runtime)


def get_endpoint(directory: DataDirectory) -> Endpoint:
    if fields := _read_state(directory, "endpoint"):
        return Endpoint(**fields)
    candidate = json.dumps(asdict(Endpoint(_find_unused_port(), secrets.token_urlsafe(32))))
    stored_endpoint = files.read_or_create(_get_state_path(directory, "endpoint"), candidate)
    return Endpoint(**json.loads(stored_endpoint))


def _find_unused_port() -> int:
    while True:
        port = secrets.choice(_PORT_RANGE)
        with suppress(PortInUseError):
            Address("127.0.0.1", port).check_port_free()
            return port


def _get_state_path(directory: DataDirectory, name: str) -> Path:
    return directory.ensure_subdirectory("local-model") / f"{name}.json"


def _read_state(directory: DataDirectory, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_get_state_path(directory, name).read_text()))
    except FileNotFoundError:
        return {}


def _write_state(directory: DataDirectory, name: str, value: Request | Progress | Runtime) -> None:
    files.write_atomically(_get_state_path(directory, name), json.dumps(asdict(value)))
