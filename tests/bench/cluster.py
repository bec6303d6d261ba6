"""A temporary Postgres for a peer, with the same binary, settings and socket type as Onnie's."""

from contextlib import contextmanager

from onnie.supervisor import pids
from onnie.supervisor.child import stop_children
from onnie.supervisor.data_directory import DATABASE_NAME, OWNER_ROLE, DataDirectory
from onnie.supervisor.postgres import Postgres
from onnie.supervisor.programs import SERVICES_BUNDLE


class BenchmarkPostgres(Postgres):
    def __init__(self, data_directory):
        super().__init__(data_directory)
        self._command = [*self._command, "--max_connections=600"]  # For Open WebUI's pool of 500.


@contextmanager
def run_cluster(path):
    """Yield the database's URL and the server's pid."""
    if not SERVICES_BUNDLE.is_installed:
        SERVICES_BUNDLE.install()
    data_directory = DataDirectory(path)
    server = BenchmarkPostgres(data_directory)
    data_directory.link_sockets()
    try:
        server.start()
        server.wait_until_ready()
        url = (
            f"postgresql://{OWNER_ROLE}@/{DATABASE_NAME}?host={data_directory.postgres_socket_dir}"
        )
        yield url, pids.find_process(data_directory, "postgres").pid
    finally:
        stop_children([server])
        data_directory.unlink_sockets()
