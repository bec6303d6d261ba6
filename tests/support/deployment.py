"""Runs Onnie with the commands and roles of docker-compose.yml, on external services."""

import os
import shutil
import subprocess
import sys
import threading

import yaml

from onnie.supervisor import pids, postgres
from onnie.supervisor.address import Address
from onnie.supervisor.child import ChildProcess, stop_children
from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.programs import SERVICES_BUNDLE
from onnie.supervisor.valkey import Valkey
from tests.support.cluster import ensure_template
from tests.support.instance import REPO_ROOT, Instance, find_free_port, wait_for

COMPOSE_SERVICES = yaml.safe_load((REPO_ROOT / "docker-compose.yml").read_text())["services"]


class DeploymentDatabase(postgres.Postgres):
    def _create_database(self):
        """Create the database and run deploy/roles.sql, as the Postgres image does."""
        psql_command = [SERVICES_BUNDLE.get_executable("psql"), "--quiet", "--set=ON_ERROR_STOP=1"]
        subprocess.run(
            [*psql_command, self._build_conninfo("postgres"), "-c", "CREATE DATABASE onnie"],
            check=True,
        )
        script_command = [
            *psql_command,
            self._build_conninfo("onnie"),
            "-f",
            REPO_ROOT / "deploy/roles.sql",
        ]
        subprocess.run(script_command, env=os.environ | {"ONNIE_APP_PASSWORD": "p'w"}, check=True)


class ComposeDeployment(Instance):
    """Restarts processes that exit, as Docker would."""

    def __init__(self, path, env=None, *, replica_count=1):
        self.services = services = DataDirectory(path / "services")
        urls = {"DATABASE_URL": services.database_url, "REDIS_URL": services.redis_url}
        super().__init__(path / "data", urls | (env or {}))
        self.ports = [self.port, *(find_free_port() for _ in range(replica_count - 1))]
        self.children, self._stop_event = [], threading.Event()
        self._restart_thread = threading.Thread(target=self._restart_exited_children, daemon=True)

    def start_external_services(self, database_class):
        if not SERVICES_BUNDLE.is_installed:
            SERVICES_BUNDLE.install()
        self.services.create()
        self.services.link_sockets()
        for service in (Valkey(self.services), database_class(self.services)):
            self._start_child(service).wait_until_ready()

    def start(self):
        template = ensure_template(migrate_deployment_cluster)
        self.services.create()
        shutil.copytree(template / "services/postgres", self.services.path / "postgres")
        self.start_external_services(postgres.Postgres)
        for index, port in enumerate(self.ports):
            self._start_service(f"web{index}", "web", "--host", "127.0.0.1", "--port", str(port))
            self._start_service(f"worker{index}", "worker")
        self._start_service("beat", "beat")
        self._restart_thread.start()
        wait_for(
            lambda: all(
                Address(self.host, web_port).is_responding("/healthz", 5) for web_port in self.ports
            ),
            lambda: self.output,
        )
        return self

    def stop(self):
        self._stop_event.set()
        if self._restart_thread.is_alive():
            self._restart_thread.join()
        stop_children(self.children[2:])
        stop_children(self.children[:2])

    def run_as_owner(self, *arguments):
        owner = Instance(
            self.data_directory.path, self.env | {"DATABASE_OWNER_URL": self.services.owner_url}
        )
        return owner.run(*arguments)

    @property
    def output(self):
        log_paths = sorted((self.services.path / "logs").glob("[wb]*.log"))
        return "".join(log_path.read_text(errors="replace") for log_path in log_paths)

    def get_pid(self, name):
        process = pids.find_process(self.services, name)
        return process and process.pid

    def list_processes(self):
        return [
            descendant
            for child in pids.find_processes(self.services).values()
            for descendant in pids.get_process_tree(child)
        ]

    def _start_service(self, name, service, *extra_arguments):
        command = [
            sys.executable,
            "-m",
            "onnie",
            *COMPOSE_SERVICES[service]["command"],
            *extra_arguments,
        ]
        self._start_child(
            ChildProcess(
                self.services, name, command, has_log_file=True, env=self.env, cwd=REPO_ROOT
            )
        )

    def _start_child(self, child):
        self.children.append(child)
        child.start()
        return child

    def _restart_exited_children(self):
        while not self._stop_event.wait(0.2):
            for child in self.children:
                child.restart_if_exited()


def migrate_deployment_cluster(directory):
    """Create the roles and run the `migrate` service, as a first `docker compose up` does."""
    deployment = ComposeDeployment(directory)
    try:
        deployment.start_external_services(DeploymentDatabase)
        migration = deployment.run_as_owner(*COMPOSE_SERVICES["migrate"]["command"])
        assert migration.returncode == 0, migration.stderr
    finally:
        deployment.stop()
