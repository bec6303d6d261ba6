"""The workloads. Every product gets the same ones."""

import asyncio
import json
import math
import statistics
import time
import uuid
from itertools import pairwise

import psutil

from tests.bench.meters import (
    get_cpu_seconds,
    get_machine_cpu_seconds,
    get_pss_mb,
    get_rss_mb,
    list_process_trees,
    sum_metric,
    wait_for_idle_cpu,
)

WORKLOAD_METHODS = {
    "w1": "measure_first_token",
    "w2": "measure_tool_loop",
    "w4": "measure_long_thread",
    "idle": "measure_with_idle_tabs",
    "w3": "measure_concurrent_users",
    "privacy": "check_privacy",
    "reconnect": "check_reconnection",
    "crash": "check_crash_recovery",
    "start": "measure_startup",
}
WORKLOADS = list(WORKLOAD_METHODS)
TURN_TIMEOUT_SECONDS = 120


def add_workload_options(parser):
    parser.add_argument("--run", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--users", nargs="+", type=int, default=[100], help="for w3")
    parser.add_argument("--repeat", type=int, default=3)


def get_percentile(values, percentile):
    return sorted(values)[math.ceil(len(values) * percentile / 100) - 1]


def summarize_latency(name, seconds):
    return (
        {
            f"{name}_p{percentile}_ms": 1000 * get_percentile(seconds, percentile)
            for percentile in (50, 95)
        }
        if seconds
        else {}
    )


class Turn:
    """One scripted turn, as the client sees it."""

    def __init__(self, client, tokens=20, gap_ms=0, tools=0):
        self.client, self.id, self.chunks, self.first_token_seconds = (
            client,
            uuid.uuid4().hex[:12],
            [],
            None,
        )
        self.prompt = f"[bench id={self.id} tokens={tokens} gap_ms={gap_ms} tools={tools}]"
        self.expected_words = [f"w{index}" for index in range(tokens)]

    @property
    def words(self):
        return "".join(self.chunks).split()

    def on_text(self, text):
        if self.first_token_seconds is None:
            self.first_token_seconds = time.time() - self.sent_at
        self.chunks.append(text)

    async def run(self):
        self.client.on_text = self.on_text
        self.sent_at = time.time()
        await asyncio.wait_for(self.client.run_turn(self.prompt), TURN_TIMEOUT_SECONDS)
        self.elapsed_seconds = time.time() - self.sent_at
        if self.words != self.expected_words:
            raise RuntimeError(
                f"wrong reply: {len(self.words)} of {len(self.expected_words)} words"
            )
        return self


class BenchmarkRunner:
    def __init__(self, product, model, http, args):
        self.product, self.model, self.http, self.args = product, model, http, args
        self.clients = []

    def print_result(self, name, result):
        result = {
            metric_name: round(value, 3) if isinstance(value, float) else value
            for metric_name, value in result.items()
        }
        print(json.dumps({"run": name, **result}), flush=True)

    def list_server_processes(self):
        return list_process_trees([self.product.pid, *self.args.also_pid])

    async def fetch_model_requests(self, turn):
        async with self.http.get("/timings", params={"id": turn.id}) as response:
            return (await response.json())[turn.id]

    async def get_clients(self, client_count):
        while len(self.clients) < client_count:
            self.clients.append(await self.product.create_client())
        for client in self.clients[:client_count]:
            await client.start_thread()
        return self.clients[:client_count]

    async def measure_workload(self, name, turns, workload):
        """Run a workload and record it with its CPU, its memory and the machine's load."""
        busy_core_count = await wait_for_idle_cpu()
        product_processes = list_process_trees([self.product.pid])
        peak_rss_mb = get_rss_mb(product_processes)

        def read_counters():
            server = self.list_server_processes()
            harness_processes = [
                harness_process
                for harness_process in (psutil.Process(), self.model)
                if harness_process not in server
            ]
            return (
                time.time(),
                get_machine_cpu_seconds(),
                get_cpu_seconds(server),
                get_cpu_seconds(harness_processes),
            )

        initial_counters = read_counters()
        task = asyncio.create_task(workload())
        while not task.done():
            await asyncio.wait([task], timeout=0.2)
            peak_rss_mb = max(peak_rss_mb, get_rss_mb(product_processes))
        await asyncio.sleep(0.3)  # Include work that continues after the last reply.
        wall_seconds, machine_cpu_seconds, server, harness_cpu_seconds = (
            next_sample - previous_sample
            for previous_sample, next_sample in zip(initial_counters, read_counters(), strict=True)
        )
        peak_rss_mb = max(
            peak_rss_mb, get_rss_mb(list_process_trees([self.product.pid]))
        )  # Includes newly started processes.
        self.print_result(
            name,
            {
                **task.result(),
                "cpu_s_per_turn": server / turns,
                "peak_rss_mb": peak_rss_mb,
                "pss_mb": get_pss_mb(self.list_server_processes()),
                "busy_cores_before": busy_core_count,
                "harness_cores": harness_cpu_seconds / wall_seconds,
                "other_cores": max(machine_cpu_seconds - server - harness_cpu_seconds, 0)
                / wall_seconds,
            },
        )

    async def measure_first_token(self, name="w1", history_message_count=0):
        """30 turns in one thread, with a model that has no delay."""
        (client,) = await self.get_clients(1)
        for _ in range(history_message_count // 2):
            await Turn(client, tokens=100).run()

        async def run_turns():
            turns = []
            for _ in range(30):
                turns.append(await Turn(client).run())
                await asyncio.sleep(0.05)
            requests = [(await self.fetch_model_requests(turn))[0] for turn in turns]
            return {
                **summarize_latency("first", [turn.first_token_seconds for turn in turns]),
                **summarize_latency("done", [turn.elapsed_seconds for turn in turns]),
                **summarize_latency(
                    "to_model",
                    [
                        entry["arrived"] - turn.sent_at
                        for entry, turn in zip(requests, turns, strict=True)
                    ],
                ),
                "messages_in_first_request": requests[0]["messages"],
                "tools_offered": requests[0]["tools_offered"],
            }

        await self.measure_workload(name, 30, run_turns)

    async def measure_tool_loop(self):
        """10 turns of 10 tool calls; overhead is one model reply's end to the next request."""

        async def run_turns():
            mean_overhead_seconds, turn_seconds = [], []
            for _ in range(10):
                (client,) = await self.get_clients(1)
                turn = await Turn(client, tools=10).run()
                requests = await self.fetch_model_requests(turn)
                if len(requests) != 11:
                    raise RuntimeError(f"{len(requests)} model requests instead of 11")
                mean_overhead_seconds.append(
                    statistics.mean(
                        next_sample["arrived"] - previous_sample["ended"]
                        for previous_sample, next_sample in pairwise(requests)
                    )
                )
                turn_seconds.append(turn.elapsed_seconds)
            return {
                **summarize_latency("iteration", mean_overhead_seconds),
                **summarize_latency("done", turn_seconds),
            }

        await self.measure_workload("w2", 10, run_turns)

    async def measure_concurrent_users(self):
        """N users each start a thread at the same instant: 200 tokens, 20 ms apart."""
        for client_count in self.args.users:
            turns = [
                Turn(client, tokens=200, gap_ms=20)
                for client in await self.get_clients(client_count)
            ]

            async def run_turns(turns=turns):
                results = await asyncio.gather(
                    *(turn.run() for turn in turns), return_exceptions=True
                )
                successful_turns = [result for result in results if isinstance(result, Turn)]
                return {
                    **summarize_latency(
                        "first", [turn.first_token_seconds for turn in successful_turns]
                    ),
                    **summarize_latency(
                        "done", [turn.elapsed_seconds for turn in successful_turns]
                    ),
                    "failures": len(turns) - len(successful_turns),
                    "errors": sorted(
                        {
                            f"{type(entry).__name__}: {entry}"[:80]
                            for entry in results
                            if not isinstance(entry, Turn)
                        }
                    ),
                }

            await self.measure_workload(f"w3_{client_count}", client_count, run_turns)

    async def measure_long_thread(self):
        """W1 after 200 messages, made by 100 real turns with 100-word replies."""
        await self.measure_first_token("w4", history_message_count=200)

    async def measure_with_idle_tabs(self):
        """W1 while 1,000 other tabs are open. Only for products that can open one."""
        if not hasattr(self.product, "open_idle_tabs"):
            return
        async with self.product.open_idle_tabs(await self.get_clients(10), 1000):
            await self.measure_first_token("idle")

    async def measure_startup(self):
        """Restart on existing data: time to ready, then idle memory."""
        while self.clients:
            await self.clients.pop().disconnect()
        await self.product.stop()
        busy_core_count = await wait_for_idle_cpu()
        started_at = time.time()
        await self.product.start()
        ready_seconds = time.time() - started_at
        await asyncio.sleep(3)
        idle_memory_metrics = {
            "idle_rss_mb": get_rss_mb(list_process_trees([self.product.pid])),
            "pss_mb": get_pss_mb(self.list_server_processes()),
        }
        self.print_result(
            "start",
            {"ready_s": ready_seconds, **idle_memory_metrics, "busy_cores_before": busy_core_count},
        )

    async def stream_partial_reply(self):
        """Start a 10-second reply after one tool call; return when half has arrived."""
        (client,) = await self.get_clients(1)
        turn = Turn(client, tokens=200, gap_ms=50, tools=1)
        task = asyncio.create_task(turn.run())
        while len(turn.words) < 100 and not task.done():
            await asyncio.sleep(0.01)
        return client, turn, task

    async def reload_reply(self, client):
        reply = await client.fetch_last_reply()
        return {"words": len(reply.pop("text").split()), **reply}

    async def check_reconnection(self):
        """Disconnect the client for two seconds in the middle of a reply."""
        client, turn, task = await self.stream_partial_reply()
        await client.disconnect()
        result = {"words_before": len(turn.words)}
        await asyncio.sleep(2)
        await client.connect()
        result["reload_at_reconnect"] = await self.reload_reply(client)
        await asyncio.gather(task, return_exceptions=True)
        result["words_streamed"] = len(turn.words)
        result["reload_at_end"] = await self.reload_reply(client)
        self.print_result("reconnect", result)

    async def check_crash_recovery(self):
        """SIGKILL the server in the middle of a reply, restart it, and wait 15 seconds."""
        client, turn, task = await self.stream_partial_reply()
        sum_metric(list_process_trees([self.product.pid]), lambda process: process.kill() or 0)
        task.cancel()
        result = {"words_before": len(turn.words)}
        for other_client in self.clients:
            await other_client.disconnect()
        self.clients = [client]
        await self.product.stop()
        await self.product.start()
        await client.connect()
        await asyncio.sleep(15)
        result["reload"] = await self.reload_reply(client)
        result["model_requests_after_kill"] = len(await self.fetch_model_requests(turn)) - 2
        self.print_result("crash", result)

    async def check_privacy(self):
        (client,) = await self.get_clients(1)
        await Turn(client).run()
        self.print_result("privacy", {"admin_can_read": await self.product.can_admin_read(client)})

    async def run(self):
        for name in self.args.run:
            (client,) = await self.get_clients(1)
            for _ in range(3):  # Warm up.
                await Turn(client, tools=1).run()
            for _ in range(1 if name in ("reconnect", "crash", "privacy") else self.args.repeat):
                await getattr(self, WORKLOAD_METHODS[name])()
