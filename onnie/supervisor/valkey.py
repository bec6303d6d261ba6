"""The embedded Valkey. Persistence is off, because Postgres is the only source of truth."""

import socket

from onnie.supervisor.child import ChildProcess
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.programs import SERVICES_BUNDLE


class Valkey(ChildProcess):
    def __init__(self, directory: DataDirectory) -> None:
        settings = {
            "port": "0",
            "unixsocket": str(directory.valkey_socket),
            "unixsocketperm": "600",
            "save": "",
            "appendonly": "no",
            "maxmemory-policy": "noeviction",
        }
        options = [arg for name, value in settings.items() for arg in (f"--{name}", value)]
        command = [str(SERVICES_BUNDLE.get_executable("valkey-server")), *options]
        super().__init__(
            directory, "valkey", command, has_log_file=True, cwd=directory.path, env={}
        )

    def wait_until_ready(self) -> None:
        self.wait_until(self._is_accepting_connections)

    def _is_accepting_connections(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.directory.valkey_socket)) == 0
