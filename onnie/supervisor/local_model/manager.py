"""The supervisor's state machine that turns a request into a running model server."""

import os
from pathlib import Path

from onnie.supervisor.address import PortInUseError
from onnie.supervisor.application import create_python_child
from onnie.supervisor.child import ChildProcess, print_progress, stop_children
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.local_model import state
from onnie.supervisor.programs import LLAMA_BUNDLE

# Environment variables, because a flag would override the operator's own LLAMA_ARG_* value.
LLAMA_DEFAULTS = {"LLAMA_ARG_CTX_SIZE": "32768", "LLAMA_ARG_CACHE_RAM": "1024"}


class LocalModelManager:
    def __init__(self, directory: DataDirectory) -> None:
        self.directory = directory
        self._request: state.Request | None = None
        self._fetcher: ChildProcess | None = None
        self._server: ChildProcess | None = None
        self._runtime = state.Runtime(LLAMA_BUNDLE.name)
        self._has_served = False
        self._is_ready = False

    def reconcile_state(self) -> None:
        """Advance one step, without blocking. A failure persists until the next request."""
        request = state.read_request(self.directory)
        is_changed = request != self._request
        if is_changed:
            self.stop()
            self._request = request
        if request is None:
            return
        try:
            if is_changed:
                self._start_fetcher(request)
            elif self._fetcher and not self._fetcher.is_running:
                self._finish_fetching(request, self._fetcher)
            elif self._server:
                self._monitor_server(request, self._server)
        except StackError as error:
            self.stop()
            state.set_progress(self.directory, request, "failed", str(error))
            print_progress(f"The local model did not start. {error}")

    def stop(self) -> None:
        stop_children([child for child in (self._fetcher, self._server) if child])
        self._fetcher = self._server = None
        self._has_served = self._is_ready = False

    def _start_fetcher(self, request: state.Request, *fetch_arguments: str) -> None:
        state.set_progress(self.directory, request, "starting", "Getting ready…")
        module = ["onnie.supervisor.local_model.fetch", *fetch_arguments]
        self._fetcher = create_python_child(
            self.directory, "model-download", module, has_log_file=True
        )
        self._fetcher.start()

    def _finish_fetching(self, request: state.Request, fetcher: ChildProcess) -> None:
        progress = state.read_progress(self.directory, request)
        if progress and progress.state == "failed":
            raise StackError(progress.detail)
        weights = state.read_weights(self.directory, request)
        runtime = state.read_runtime(self.directory)
        if fetcher.exit_code or weights is None or runtime is None:
            raise StackError(f"The download was interrupted (see {fetcher.log_path}).")
        self.stop()
        self._runtime = runtime
        self._start_server(request, weights)

    def _start_server(self, request: state.Request, weights: Path) -> None:
        endpoint = state.get_endpoint(self.directory)
        try:
            endpoint.address.check_port_free()
        except PortInUseError:
            raise StackError(f"Another program is using its port, {endpoint.port}.") from None
        if self._runtime.bundle_name == LLAMA_BUNDLE.name:
            command = [
                str(LLAMA_BUNDLE.get_executable("llama-server")),
                *("--model", str(weights), "--alias", request.model),
                *("--host", endpoint.address.host, "--port", str(endpoint.port)),
                *("--jinja", "--no-ui", "--no-slots"),
            ]
            # Other users can read a command line, but not an environment.
            env = {**LLAMA_DEFAULTS, **os.environ, "LLAMA_API_KEY": endpoint.api_key}
            self._server = ChildProcess(
                self.directory, "llama", command, has_log_file=True, env=env
            )
        else:
            arguments = [self._runtime.bundle_name, str(weights), request.model]
            module = ["onnie.supervisor.local_model.gateway", *arguments]
            self._server = create_python_child(self.directory, "llama", module, has_log_file=True)
            self._server.should_kill_process_group = True
        state.set_progress(self.directory, request, "starting", "Loading the model…")
        self._server.start()

    def _monitor_server(self, request: state.Request, server: ChildProcess) -> None:
        if not server.is_running:
            if not self._has_served:
                self._handle_load_failure(request, server)
                return
            if self._is_ready:
                self._is_ready = False
                state.set_progress(self.directory, request, "starting", "Restarting the model…")
            server.restart_if_exited()
        elif not self._is_ready and state.get_endpoint(self.directory).address.is_responding(
            "/health", timeout=1
        ):
            self._is_ready = self._has_served = True
            detail = "The model is ready."
            if reason := self._runtime.fallback_reason:
                detail = f"The model is ready, on a slower runtime. {reason}"
                print_progress(detail)
            state.set_progress(self.directory, request, "ready", detail)

    def _handle_load_failure(self, request: state.Request, server: ChildProcess) -> None:
        if self._runtime.bundle_name == LLAMA_BUNDLE.name:
            raise StackError(f"llama.cpp could not run this model: {server.read_log_error()}")
        log = server.log_path.read_text(errors="replace") if server.log_path else ""
        cause = collapse_whitespace(log.rstrip().rpartition("\n")[2])[:300]
        self.stop()
        self._start_fetcher(request, f"Ollama could not load this model: {cause}")
