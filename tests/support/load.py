"""Bounded load on an instance on loopback, and probes of its latency and memory."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import psycopg
from django.db import connections


@contextmanager
def run_concurrently(function, worker_count):
    """Yield the futures of `function(index)`, and wait for them after the block."""
    with ThreadPoolExecutor(worker_count) as executor:
        yield [executor.submit(function, index) for index in range(worker_count)]


@contextmanager
def occupy_cpus(max_seconds):
    busy_loop_source = (
        f"import time\nend = time.time() + {max_seconds}\nwhile time.time() < end: pass"
    )
    worker_count = min(os.process_cpu_count(), 4)
    processes = [
        subprocess.Popen([sys.executable, "-c", busy_loop_source]) for _ in range(worker_count)
    ]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


@contextmanager
def run_unresponsive_server():
    """Yield the port of a server that never responds, and the connections it has accepted."""
    accepted_connections = []

    def accept_connections():
        with suppress(OSError):
            while True:
                accepted_connections.append(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        try:
            yield listener.getsockname()[1], accepted_connections
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for connection in accepted_connections:
                connection.close()


def send_request_head(site, method, path, headers):
    """Return a socket on which only the request line and `headers` were sent."""
    connection = socket.create_connection((site.host, site.port), timeout=60)
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", *map(": ".join, headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


@contextmanager
def measure_rss_growth(site):
    """Yield a function that returns the web process's peak growth in MB so far."""
    process, is_done = psutil.Process(site.get_pid("web")), threading.Event()
    samples = [process.memory_info().rss]

    def sample_rss():
        while not is_done.is_set():
            samples.append(process.memory_info().rss)
            time.sleep(0.01)

    threading.Thread(target=sample_rss, daemon=True).start()
    try:
        yield lambda: (max(*samples, process.memory_info().rss) - samples[0]) / 2**20
    finally:
        is_done.set()


@contextmanager
def hold_row_lock(table_name, row_id):
    with psycopg.connect(**connections["owner"].get_connection_params()) as owner:
        assert owner.execute(
            f"SELECT FROM {table_name} WHERE id = %s FOR UPDATE", [row_id]
        ).rowcount
        yield
