"""Runs chats and bot Tasks while faults are injected, then checks the results."""

import asyncio
import random
import time
from contextlib import contextmanager
from dataclasses import dataclass

import aiohttp
import psycopg

from onnie.supervisor import pids
from onnie.supervisor.data_directory import DATABASE_NAME, OWNER_ROLE, POSTGRES_PORT
from tests.bench.meters import get_heap_mb
from tests.faults.checker import InvariantChecker
from tests.faults.injector import FaultInjector
from tests.faults.model import FaultyModel
from tests.faults.users import TIMEOUT_SECONDS, SimulatedUser
from tests.support.deployment import ComposeDeployment
from tests.support.instance import Instance
from tests.support.scripted_model import ScriptedModel

TURNS_PER_CHAT, TURNS_PER_TASK = 8, 8
DISABLE_FENCING_SQL = """
    CREATE FUNCTION same_fence() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.fence := 1; RETURN NEW; END';
    CREATE TRIGGER same_fence BEFORE UPDATE ON engine_executions
    FOR EACH ROW EXECUTE FUNCTION same_fence();
"""
UNFINISHED_WORK_SQL = """
    SELECT FROM engine_executions WHERE status = 'running'
    UNION ALL SELECT FROM engine_task_runs WHERE state <> 'ended'
"""


@dataclass
class FaultPlan:
    """A run continues until `turns`, `faults` and `duration_minutes` are all reached."""

    seed: int = 1
    user_count: int = 50
    turns: int = 1000
    faults: int = 50
    duration_minutes: float = 0
    fault_interval_seconds: float = 3  # Between one fault and the next.
    max_think_time_seconds: float = 4  # The maximum delay between a user's turns.
    fault_names: list | None = None
    is_fencing_enabled: bool = True


@contextmanager
def start_deployment(directory, *, is_replicated, lease_seconds, **extra_environment):
    """Start `onnie up`, or with `is_replicated`, two web processes and two workers."""
    with ScriptedModel() as server:
        env = {"OPENAI_BASE_URL": server.url, "ONNIE_MODEL": "scripted", **extra_environment}
        env["ONNIE_MODEL_PRICES"] = "1,2"
        env["ONNIE_LEASE_SECONDS"] = str(lease_seconds)
        env["ONNIE_MODEL_SILENCE_SECONDS"] = str(lease_seconds + 10)  # Longer than a freeze.
        with (
            ComposeDeployment(directory, env, replica_count=2)
            if is_replicated
            else Instance(directory, env) as site
        ):
            yield site, FaultyModel(server), lease_seconds


class FaultRun:
    def __init__(self, environment, plan):
        self.site, self.model, lease_seconds = environment
        self.plan, self.rng, self.simulated_users = plan, random.Random(plan.seed), []
        self.injector = FaultInjector(
            self.site, self.model, self.simulated_users, lease_seconds, self._create_rng()
        )
        self.samples = []  # (timestamp, metrics) pairs.

    def execute_plan(self):
        if not self.plan.is_fencing_enabled:
            self._execute_sql(DISABLE_FENCING_SQL)
        asyncio.run(self._run_workload())
        deadline = time.time() + TIMEOUT_SECONDS
        while self._execute_sql(UNFINISHED_WORK_SQL) and time.time() < deadline:
            time.sleep(0.5)
        if self.plan.is_fencing_enabled:  # Without it, two workers can corrupt one history.
            assert not self.model.validation_errors, self.model.validation_errors
        with self._connect_as_owner() as database:
            checker = InvariantChecker(
                database, self.simulated_users, self.model, self.injector.injected_faults
            )
            return checker, checker.find_violations()

    async def _run_workload(self):
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            raise_for_status=True,
        ) as http:
            await self._create_users(http)
            self.started_at = time.time()
            await asyncio.gather(
                self._inject_faults(),
                self._sample_metrics(),
                *map(self._simulate_user, self.simulated_users),
            )
            for user in self.simulated_users:
                user.close_chat()

    async def _create_users(self, http):
        account = ["--email", f"admin{self.plan.seed}@example.com", "--role", "admin"]
        result = self.site.run("adduser", *account, "--workspace", f"Run {self.plan.seed}")
        headers = {"Authorization": f"Bearer {result.stdout.splitlines()[-1]}"}
        urls = [
            f"http://127.0.0.1:{port}" for port in getattr(self.site, "ports", [self.site.port])
        ]
        admin = SimulatedUser(http, urls, headers, self._create_rng())
        self.workspace_path = f"workspaces/{(await admin.get('workspaces/'))['results'][0]['id']}"
        self.bot = await admin.post(
            f"{self.workspace_path}/bots/", name="Scribe", accept_delegated_work=True
        )
        # So that Task runs reserve credits, and turns take the path without a budget.
        await admin.post(
            f"{self.workspace_path}/budgets/", bot_id=self.bot["id"], credits=1_000_000
        )
        for _ in range(self.plan.user_count):
            self.simulated_users.append(
                await admin.invite_member(self.workspace_path, self._create_rng())
            )

    @property
    def _is_finished(self):
        return (
            sum(len(user.turns) for user in self.simulated_users) >= self.plan.turns
            and len(self.injector.injected_faults) >= self.plan.faults
            and time.time() - self.started_at >= 60 * self.plan.duration_minutes
        )

    async def _simulate_user(self, user):
        while not self._is_finished:
            await asyncio.sleep(user.rng.uniform(0, self.plan.max_think_time_seconds))
            if len(user.turns) % TURNS_PER_CHAT == 0:
                await user.open_chat(self.workspace_path)
            if user.rng.randrange(TURNS_PER_TASK) == 0:
                await user.assign_task(self.workspace_path, self.bot["id"])
            await user.run_turn()

    async def _inject_faults(self):
        names = self.injector.cycle_fault_names(self.plan.fault_names)
        while self.plan.faults and not self._is_finished:
            await asyncio.sleep(self.plan.fault_interval_seconds)
            await self.injector.inject_fault(next(names))

    async def _sample_metrics(self):
        while self.plan.duration_minutes and not self._is_finished:
            await asyncio.sleep(30)
            connections = self._execute_sql(
                "SELECT FROM pg_stat_activity WHERE usename IS NOT NULL"
            )
            metrics = {
                f"{name.capitalize()}, MB": get_heap_mb(pids.get_process_tree(process))
                for name, process in sorted(
                    pids.find_processes(self.injector.data_directory).items()
                )
                if name != pids.SUPERVISOR_NAME
            }
            self.samples.append((time.time(), metrics | {"Connections": connections}))

    def _create_rng(self):
        return random.Random(self.rng.random())

    def _execute_sql(self, sql):
        with self._connect_as_owner() as database:
            return database.execute(sql).rowcount

    def _connect_as_owner(self):
        """Connect as the owner role, which sees every row. Retry while Postgres restarts."""
        host = self.injector.data_directory.postgres_socket_dir
        parameters = {
            "host": str(host),
            "port": POSTGRES_PORT,
            "user": OWNER_ROLE,
            "dbname": DATABASE_NAME,
        }
        for _ in range(2 * TIMEOUT_SECONDS):
            try:
                return psycopg.connect(**parameters, autocommit=True)
            except psycopg.OperationalError:
                time.sleep(0.5)
        raise AssertionError(f"Timed out connecting to Postgres. {self.site.output}")
