"""Run the workloads against one product, and print a JSON line for each run.

python -m tests.bench.bench product_onnie:Onnie --work DIR --set format=html
"""

import argparse
import asyncio
import importlib
import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import psutil
import uvloop

from tests.bench.workloads import BenchmarkRunner, add_workload_options


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("product", help="module:Class")
    parser.add_argument(
        "--work", type=Path, required=True, help="a new directory for data and logs"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="product option"
    )
    add_workload_options(parser)
    parser.add_argument(
        "--also-pid", nargs="+", type=int, default=[], help="count these trees' CPU too"
    )
    parser.add_argument("--model-port", type=int, default=18400)
    args = parser.parse_args()
    args.work.mkdir(parents=True)

    origin = f"http://127.0.0.1:{args.model_port}"
    module, name = args.product.split(":")
    options = dict(option.split("=", 1) for option in args.set)
    adapter = getattr(importlib.import_module(f"tests.bench.{module}"), name)
    product = adapter(args.work.resolve(), f"{origin}/v1", options)
    script = Path(__file__).with_name("fixed_latency_model.py")
    tool = ["--tool-name", product.tool[0], "--tool-args", json.dumps(product.tool[1])]
    model = subprocess.Popen([sys.executable, script, "--port", str(args.model_port), *tool])
    try:
        await asyncio.sleep(1)
        if model.poll() is not None:
            sys.exit("the paced model did not start")
        async with aiohttp.ClientSession(origin) as http:
            benchmark_runner = BenchmarkRunner(product, psutil.Process(model.pid), http, args)
            try:
                await product.start()
                await benchmark_runner.run()
            finally:
                for client in benchmark_runner.clients:
                    await client.disconnect()
                await product.stop()
    finally:
        model.terminate()
        model.wait()


if __name__ == "__main__":
    uvloop.run(main())
