"""Run chats and Tasks under seeded faults, then check that nothing was lost or duplicated."""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.bench.charts import save_scatter_chart
from tests.bench.workloads import get_percentile
from tests.faults.run import FaultPlan, FaultRun, start_deployment


def build_soak_time_series(run):
    series = defaultdict(list)
    for timestamp, metrics in run.samples:
        for name, value in metrics.items():
            series[name].append(((timestamp - run.started_at) / 60, value))
    return series


def print_report(run, checker, violations):
    durations_seconds = [turn.duration_seconds for turn in checker.turns if turn.duration_seconds]
    print(f"{len(checker.turns):,} turns and {len(checker.tasks):,} Task runs")
    print(f"Faults: {len(checker.faults)}, {dict(Counter(fault.name for fault in checker.faults))}")
    print(
        "Seconds per turn, p50/p95/max:",
        *(f"{get_percentile(durations_seconds, percentile):.1f}" for percentile in (50, 95, 100)),
    )
    print(f"Visible failures: {dict(checker.count_failures())}")
    print(f"Billable model calls: {run.model.billable_counts.total():,}")
    [(row_count, estimated_count)] = checker.ledger_counts
    print(f"Ledger rows: {row_count:,}, of which {estimated_count} are estimates")
    for name, data_points in build_soak_time_series(run).items():
        print(f"{name}:", *(f"{value:.0f}" for _, value in data_points))
    print(f"Violations: {len(violations)}", *violations[:30], sep="\n")


def save_chart(path, run, checker):
    if series := build_soak_time_series(run):
        return save_scatter_chart(path, "The soak", "Minutes", series)
    turns = [turn for turn in checker.turns if turn.duration_seconds]
    series = {
        "Seconds that a turn took": [
            (turn.sent_at - run.started_at, turn.duration_seconds) for turn in turns
        ],
        "A fault": [(fault.started_at - run.started_at, 0) for fault in checker.faults],
    }
    return save_scatter_chart(path, "Every turn under faults", "Seconds into the run", series)


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=50, help="with 20 turns for each")
    parser.add_argument("--spread", action="store_true", help="two web processes and two workers")
    parser.add_argument("--lease", type=int, default=20, help="ONNIE_LEASE_SECONDS")
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="no faults; watch memory")
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    args = parser.parse_args()
    plan = FaultPlan(args.seed, turns=20 * args.faults, faults=args.faults)
    if args.soak:
        plan = FaultPlan(
            args.seed, turns=0, faults=0, duration_minutes=args.soak, max_think_time_seconds=30
        )
    with (
        tempfile.TemporaryDirectory() as directory,
        start_deployment(
            Path(directory), is_replicated=args.spread, lease_seconds=args.lease
        ) as environment,
    ):
        checker, violations = (run := FaultRun(environment, plan)).execute_plan()
    print_report(run, checker, violations)
    if args.chart:
        save_chart(args.chart, run, checker)
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
