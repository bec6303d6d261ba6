"""Times every page, endpoint, tool and command, on a fresh workspace of each size."""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.bench.site import start_bench_instance, time_request

ROUND_COUNT, SECONDS_PER_CASE, SLOW_CASE_SECONDS = 9, 1, 3


def measure_median(time_case):
    """Discard the first round as warm-up, unless it takes longer than `SLOW_CASE_SECONDS`."""
    if (first_run_seconds := time_case()) > SLOW_CASE_SECONDS:
        return first_run_seconds
    samples_seconds = []
    while len(samples_seconds) < ROUND_COUNT and sum(samples_seconds) < SECONDS_PER_CASE:
        samples_seconds.append(time_case())
    return statistics.median(samples_seconds)


def time_cases(cases, pattern):
    for name, time_case in cases.build_all_cases().items():
        if re.search(pattern, name):
            print(name, file=sys.stderr)
            yield name, measure_median(time_case)


def run_benchmark(scale_factor, pattern):
    with start_bench_instance() as (user_client, model), tempfile.TemporaryDirectory() as directory:
        from tests.bench import seeding
        from tests.bench.cases import CaseBuilder

        def time_upload(path, data, **fields):
            return time_request(lambda: user_client.upload_file(path, data, **fields))

        user_client.api.timeout = 600
        ids, (initial_csv, appended_csv) = (
            seeding.seed_workspace(user_client, scale_factor),
            seeding.build_csv_batches(scale_factor),
        )
        elapsed_seconds, response = time_upload("tables/import", initial_csv)
        ids["tables"] = table = response.json()["id"]
        samples_seconds = {
            "Previewing half the records": time_upload("tables/import/preview", initial_csv)[0],
            "Importing them again by key": time_upload(
                "tables/import", initial_csv, table_id=table, key="Id"
            )[0],
            "Importing them again, skipping identical rows": time_upload(
                "tables/import", initial_csv, table_id=table
            )[0],
        }
        samples_seconds["Replacing them"], response = time_upload(
            "tables/import", initial_csv, table_id=table, mode="replace"
        )
        undo_path = (
            f"{user_client.workspace_path}/tables/import/{response.json()['import_id']}/undo/"
        )
        samples_seconds["Undoing that"] = time_request(
            lambda: user_client.post(undo_path).raise_for_status()
        )[0]
        samples_seconds["Importing all records"] = (
            elapsed_seconds
            + time_upload("tables/import", appended_csv, table_id=table, mode="append")[0]
        )
        seeding.vacuum_database()
        return samples_seconds | dict(
            time_cases(CaseBuilder(user_client, model, ids, Path(directory)), pattern)
        )


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.workspace", description=__doc__)
    parser.add_argument(
        "--scales", type=float, nargs="+", default=[1, 10], help="1 is 10,000 Tasks"
    )
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    args = parser.parse_args()
    # Django's settings hold one data directory, so each scale runs in its own process.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        columns = [
            pool.submit(run_benchmark, scale_factor, args.only).result()
            for scale_factor in args.scales
        ]
    print("| Median, ms |", *(f"{scale_factor:g}× |" for scale_factor in args.scales), "Growth |")
    print("| --- " * (len(columns) + 2) + "|")
    growth_ratios = {
        name: columns[-1][name] / elapsed_seconds for name, elapsed_seconds in columns[0].items()
    }
    for name in sorted(growth_ratios, key=growth_ratios.get, reverse=True):
        cells = (f"{1000 * column[name]:,.0f} |" for column in columns)
        print(f"| `{name}` |", *cells, f"{growth_ratios[name]:.1f} |")


if __name__ == "__main__":
    main()
