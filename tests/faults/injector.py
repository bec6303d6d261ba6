"""Injects faults. Each targets a process that this run started."""

import asyncio
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import redis

from onnie.supervisor import pids
from tests.faults.model import MODEL_FAULTS
from tests.support.deployment import ComposeDeployment

REQUESTS_PER_MODEL_FAULT = 5


@dataclass
class Fault:
    name: str
    started_at: float
    ended_at: float


class FaultInjector:
    def __init__(self, site, model, simulated_users, lease_seconds, rng):
        self.site, self.model, self.simulated_users, self.rng = site, model, simulated_users, rng
        self.lease_seconds, self.injected_faults = lease_seconds, []
        self.data_directory = (
            site.services if isinstance(site, ComposeDeployment) else site.data_directory
        )
        services = ("worker", "web", "beat", "valkey", "postgres")
        self.faults = {
            **{
                f"kill {service}": partial(self._send_signal, service, signal.SIGKILL)
                for service in services
            },
            "kill everything": self._kill_all_processes,
            "terminate worker": partial(self._send_signal, "worker", signal.SIGTERM),
            "freeze worker": self._suspend_worker,
            "empty valkey": self._flush_valkey,
            "drop sockets": self._drop_sockets,
            **{name: partial(self._queue_model_fault, name) for name in MODEL_FAULTS},
        }

    def cycle_fault_names(self, names=None):
        """Yield each fault name once per cycle, reshuffled for every cycle."""
        while True:
            yield from self.rng.sample(names := names or list(self.faults), len(names))

    async def inject_fault(self, name):
        started_at = time.time()
        await self.faults[name]()
        self.injected_faults.append(Fault(name, started_at, time.time()))

    async def _wait_for_pid(self, service):
        while not (
            names := sorted(
                process_name
                for process_name in pids.find_processes(self.data_directory)
                if process_name.startswith(service)
            )
        ):
            await asyncio.sleep(0.1)
        return self.site.get_pid(self.rng.choice(names)) or await self._wait_for_pid(service)

    async def _send_signal(self, service, signal_number):
        os.kill(await self._wait_for_pid(service), signal_number)

    async def _kill_all_processes(self):
        if isinstance(self.site, ComposeDeployment):
            return await asyncio.to_thread(pids.kill_processes, self.site.list_processes())
        await asyncio.to_thread(self.site.kill_all_processes)
        return await asyncio.to_thread(self.site.start)

    async def _suspend_worker(self):
        os.kill(worker := await self._wait_for_pid("worker"), signal.SIGSTOP)
        try:
            await asyncio.sleep(self.lease_seconds + 5)
        finally:
            os.kill(worker, signal.SIGCONT)

    async def _flush_valkey(self):
        while True:
            with (
                suppress(redis.RedisError),
                redis.from_url(self.data_directory.redis_url) as valkey,
            ):
                return valkey.flushall()
            await asyncio.sleep(0.1)

    async def _drop_sockets(self):
        for user in self.simulated_users:
            user.drop_socket()

    async def _queue_model_fault(self, name):
        self.model.pending_faults.extend([name] * REQUESTS_PER_MODEL_FAULT)
