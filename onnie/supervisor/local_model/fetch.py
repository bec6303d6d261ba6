"""A subprocess that downloads the requested weights and a runtime, and records its progress.

Its optional argument is the error with which Ollama failed to load these weights.
"""

import signal
import sys
from pathlib import Path

from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError
from onnie.supervisor.local_model import hub, state
from onnie.supervisor.local_model.runtime import install_runtime
from onnie.supervisor.programs import Bundle


def fetch_weights(directory: DataDirectory, request: state.Request) -> Path:
    def report_download(downloaded_bytes: int, total_bytes: int) -> None:
        detail = (
            f"Downloading the model: {downloaded_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB"
        )
        state.set_progress(
            directory, request, "downloading", detail, min(downloaded_bytes / (total_bytes or 1), 1)
        )

    if request.is_file:
        return _validate_weights(Path(request.source))
    model = hub.resolve_model(request.source)
    weights = model.download_weights(directory.ensure_subdirectory("models"), report_download)
    return _validate_weights(weights)


def _validate_weights(weights: Path) -> Path:
    try:
        if not weights.is_file():
            raise StackError(f"There is no file at {weights}.")
        with weights.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise StackError(f"{weights} is not a GGUF file.")
    except OSError as error:
        raise StackError(f"Cannot read {weights}: {error.strerror}.") from error
    return weights


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding ends the installer too.
    directory = DataDirectory.from_environment()
    if (request := state.read_request(directory)) is None:
        return

    def report_install(bundle: Bundle) -> None:
        state.set_progress(directory, request, "installing", f"Installing {bundle.title}…")

    try:
        weights = state.read_weights(directory, request) or fetch_weights(directory, request)
        state.set_weights(directory, request, weights)
        state.set_runtime(directory, install_runtime(weights, report_install, *sys.argv[1:]))
    except StackError as error:
        state.set_progress(directory, request, "failed", str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
