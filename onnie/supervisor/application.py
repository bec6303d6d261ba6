"""The three application processes: web, worker and beat."""

import asyncio
import gc
import os
import sys
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import uvloop
from django.conf import settings

import onnie
from onnie.supervisor.address import Address
from onnie.supervisor.child import ChildProcess, ForkedChildProcess
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.programs import get_cache_directory

PROCESS_TYPES = ("web", "worker", "beat")
MAX_SOCKET_MESSAGE_BYTES = 4 * 1024 * 1024
# Modules that at least two of the processes need. Imported before the fork, so they are shared.
SHARED_MODULES = (
    *("celery.apps.worker", "celery.apps.beat", "kombu.transport.redis"),
    *("engine.tasks", "engine.tools", "onnie.diagnostics.health"),
)
_PROCESS_TITLES = {
    "web": "daphne onnie.asgi",
    "worker": "celery onnie worker",
    "beat": "celery onnie beat",
}


def create_application_children(directory: DataDirectory, address: Address) -> list[ChildProcess]:
    for name in SHARED_MODULES:
        import_module(name)
    gc.freeze()  # Otherwise each child's first collection would trigger copy-on-write.
    return [
        ForkedChildProcess(directory, process_type, partial(run_process, process_type, address))
        for process_type in PROCESS_TYPES
    ]


def run_process(process_type: str, address: Address) -> None:
    """Run the process `process_type` until it receives a stop signal."""
    os.environ["SPT_NOENV"] = "1"  # Otherwise the title overwrites the environment.
    import_module("setproctitle").setproctitle(_PROCESS_TITLES[process_type])
    sys.argv = _PROCESS_TITLES[process_type].split()  # Celery builds its process title from argv.
    if not settings.PUBLIC_URL.netloc:
        settings.ONNIE_URL = f"http://localhost:{address.port}"
        if not address.is_loopback:  # Without ONNIE_URL, the host names are unknown.
            settings.ALLOWED_HOSTS = ["*"]
    if process_type == "web":
        return _run_daphne(address)
    # The warning recommends --uid, which Onnie's operator cannot pass.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    # Bypass Celery's CLI, which imports an interactive shell.
    app = import_module("onnie.celery").app
    if process_type == "beat":
        return app.Beat(quiet=True, loglevel="WARNING").run()  # type: ignore[no-any-return]
    options = dict.fromkeys(["without_gossip", "without_mingle", "without_heartbeat"], True)
    (worker := app.Worker(quiet=True, loglevel="WARNING", **options)).start()
    sys.exit(worker.exitcode)


def _run_daphne(address: Address) -> None:
    import_module("onnie.web.subprocesses").fork_server.start()
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # Daphne makes its loop on import.
    import_module("onnie.web.server").DaphneCommand().run(
        [
            f"--endpoint={address.twisted_endpoint}",
            "--websocket_connect_timeout=60",  # Under load, a handshake exceeds the default 5 s.
            "--verbosity=0",  # No access log: URLs hold one-time tokens.
            f"--websocket-max-message-size={MAX_SOCKET_MESSAGE_BYTES}",
            f"--websocket-max-frame-size={MAX_SOCKET_MESSAGE_BYTES}",
            "onnie.asgi:application",
        ]
    )


def create_python_child(
    directory: DataDirectory,
    name: str,
    module_and_arguments: list[str],
    environment: dict[str, str] | None = None,
    *,
    has_log_file: bool = False,
) -> ChildProcess:
    cache_path = get_cache_directory()
    path_variables = {"ONNIE_DATA_DIR": str(directory.path), "ONNIE_CACHE_DIR": str(cache_path)}
    return ChildProcess(
        directory,
        name,
        [sys.executable, "-m", *module_and_arguments],
        has_log_file=has_log_file,
        env={**os.environ, **path_variables, **(environment or {})},
        # Python imports from the working directory first: make that this copy of Onnie.
        cwd=Path(onnie.__file__).parents[1],
    )
