"""Measure Onnie and its peers one after the other, and print the tables in Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.charts import save_ratio_chart
from tests.bench.cluster import run_cluster
from tests.bench.report import format_report
from tests.bench.targets import compute_ratios, format_targets
from tests.bench.workloads import WORKLOADS, add_workload_options
from tests.support.instance import REPO_ROOT, find_free_port


@dataclass
class ProductConfig:
    title: str
    adapter: str
    options: dict = field(default_factory=dict)
    database_option: str | None = None  # The option that receives a dedicated Postgres's URL.
    python: Path | str = sys.executable
    workloads: tuple = tuple(WORKLOADS)


def list_product_configs(args):
    configs = {
        "onnie": ProductConfig("Onnie", "product_onnie:Onnie"),
        "onnie-html": ProductConfig("Onnie, HTML", "product_onnie:Onnie", {"format": "html"}),
    }
    if args.open_webui:
        adapter = "peer_open_webui:OpenWebUI"
        options = {"exe": args.open_webui.absolute(), "port": find_free_port()}
        configs["open-webui-sqlite"] = ProductConfig("Open WebUI, SQLite", adapter, options)
        configs["open-webui-postgres"] = ProductConfig(
            "Open WebUI, PostgreSQL",
            adapter,
            {**options, "DATABASE_POOL_SIZE": 500},
            "DATABASE_URL",
        )
    if args.langgraph:
        configs["langgraph"] = ProductConfig(
            "LangGraph",
            "peer_langgraph:LangGraph",
            database_option="database",
            python=args.langgraph.absolute(),
            workloads=("w1", "w2", "w3", "w4"),
        )
    return configs


def measure_product(config, output_directory, args):
    """Run one product in a subprocess. Return its runs, and whether it exited with status 0."""
    workloads = [name for name in args.run if name in config.workloads]
    if not workloads:
        return [], True
    command = [config.python, "-m", "tests.bench.bench", config.adapter, "--work", output_directory]
    command += ["--run", *workloads, "--users", *args.users, "--repeat", args.repeat]
    command += ["--model-port", find_free_port()]
    command += [f"--set={option_name}={value}" for option_name, value in config.options.items()]
    results_path = output_directory.with_suffix(".jsonl")
    with ExitStack() as exit_stack:
        if config.database_option:
            url, pid = exit_stack.enter_context(run_cluster(output_directory.with_suffix(".db")))
            command += [f"--set={config.database_option}={url}", "--also-pid", pid]
        print(f"Measuring {config.title} into {results_path} …", file=sys.stderr)
        output = exit_stack.enter_context(results_path.open("w"))
        process = subprocess.run(list(map(str, command)), cwd=REPO_ROOT, stdout=output)
    return [
        json.loads(line) for line in results_path.read_text().splitlines()
    ], process.returncode == 0


def main():
    parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
    parser.add_argument("--work", type=Path, help="a new directory for data and results")
    parser.add_argument("--open-webui", type=Path, metavar="EXE", help="its open-webui program")
    parser.add_argument("--langgraph", type=Path, metavar="PYTHON", help="a Python that has it")
    parser.add_argument(
        "--products",
        nargs="+",
        help="onnie, onnie-html, open-webui-sqlite, open-webui-postgres, langgraph (default: all "
        "that are at hand)",
    )
    add_workload_options(parser)
    args = parser.parse_args()
    configs = list_product_configs(args)
    output_directory = (
        args.work or Path(tempfile.mkdtemp(prefix="onnie-bench-"), "work")
    ).resolve()
    names = list(dict.fromkeys(args.products or configs))
    if missing_names := [name for name in names if name not in configs]:
        parser.error(f"cannot run {', '.join(missing_names)}; at hand are {', '.join(configs)}")
    if output_directory.exists():
        parser.error(f"{output_directory} exists; name a new directory")
    output_directory.mkdir(parents=True)

    results, unfinished_products = {}, []
    for name in names:
        config = configs[name]
        results[config.title], is_finished = measure_product(config, output_directory / name, args)
        if not is_finished:
            unfinished_products.append(config.title)
    tables = f"{format_report(results, unfinished_products)}\n{format_targets(results)}\n"
    if measured_ratios := {
        f"{label} ({peer_name})": ratio for label, peer_name, _, ratio in compute_ratios(results)
    }:
        save_ratio_chart(
            output_directory / "chart.png", "The peer's figure over Onnie's", measured_ratios
        )
    (output_directory / "report.md").write_text(tables)
    print(tables, end="")
    return 1 if unfinished_products else 0


if __name__ == "__main__":
    sys.exit(main())
