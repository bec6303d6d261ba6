"""CPU and memory of process trees, and the load on the machine."""

import asyncio
from contextlib import suppress

import psutil


def list_process_trees(pids):
    root_processes = [psutil.Process(pid) for pid in pids]
    return root_processes + [
        child for root_process in root_processes for child in root_process.children(recursive=True)
    ]


def sum_metric(processes, read_metric):
    result = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            result += read_metric(process)
    return result


def get_cpu_seconds(processes):
    return sum_metric(
        processes, lambda child_process: sum(child_process.cpu_times()[:4])
    )  # Includes reaped children.


def get_rss_mb(processes):
    return sum_metric(processes, lambda child_process: child_process.memory_info().rss) / 2**20


def get_pss_mb(processes):
    """Counts shared pages once, where RSS counts them in every Postgres backend. Slow to read."""
    return sum_metric(processes, lambda child_process: child_process.memory_full_info().pss) / 2**20


def get_heap_mb(processes):
    """RSS without mapped files and Postgres's shared buffers, whose share varies with load."""
    return (
        sum_metric(
            processes,
            lambda child_process: (
                (memory_info := child_process.memory_info()).rss - memory_info.shared
            ),
        )
        / 2**20
    )


def get_machine_cpu_seconds():
    cpu_times = psutil.cpu_times()
    return cpu_times.user + cpu_times.nice + cpu_times.system + cpu_times.steal


async def wait_for_idle_cpu(max_busy_core_count=0.25, max_attempts=20):
    """Wait up to `max_attempts` seconds for an idle machine; return the last busy core count."""
    for _ in range(max_attempts):
        initial_cpu_seconds = get_machine_cpu_seconds()
        await asyncio.sleep(1)
        busy_core_count = get_machine_cpu_seconds() - initial_cpu_seconds
        if busy_core_count < max_busy_core_count:
            break
    return busy_core_count
