"""Markdown tables from `results`: each product's title, and the runs that it recorded."""

import os
import platform
import statistics

# A row is (label, run name, metric keys). The ratio uses the first key.
FIRST_TOKEN_KEYS, COMPLETION_LATENCY_KEYS = (
    ("first_p50_ms", "first_p95_ms"),
    ("done_p50_ms", "done_p95_ms"),
)
SINGLE_USER_ROWS = [
    ("W1 first token, ms", "w1", FIRST_TOKEN_KEYS),
    ("W1 done, ms", "w1", COMPLETION_LATENCY_KEYS),
    ("W2 per tool iteration, ms", "w2", ("iteration_p50_ms", "iteration_p95_ms")),
    ("W4 first token, ms", "w4", FIRST_TOKEN_KEYS),
    ("W1 beside 1,000 idle sockets, ms", "idle", FIRST_TOKEN_KEYS),
    ("Restart, s", "start", ("ready_s",)),
    ("Idle memory, MB", "start", ("pss_mb",)),
]
CONCURRENT_ROWS = [
    ("First token, ms", FIRST_TOKEN_KEYS),
    ("Done, ms", COMPLETION_LATENCY_KEYS),
    ("CPU per turn, s", ("cpu_s_per_turn",)),
    ("Memory, MB", ("pss_mb",)),
]
LOAD_ROWS = [
    ("Busy cores before a run", "busy_cores_before"),
    ("Cores used by other work", "other_cores"),
    ("Cores used by the harness", "harness_cores"),
]
REPORT_LEGEND = """\
Figures are medians over the runs; pairs are p50/p95. A ratio is Open WebUI's figure over Onnie's,
so above 1 Onnie is ahead. Each takes the better Open WebUI setup that lost no turn in that
workload. CPU and memory (PSS, after the run) include the database."""


def format_report(results, unfinished_titles):
    ratios = [f"Ratio: {title}" for title in list_onnie_titles(results)]
    machine_description = (
        f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}."
    )
    parts = [
        f"{machine_description}\n{REPORT_LEGEND}",
        *(
            f"**{title} stopped with an error: its figures are incomplete.**"
            for title in unfinished_titles
        ),
        format_table(
            ["One person", *results, *ratios],
            [build_metric_row(results, *row) for row in SINGLE_USER_ROWS],
        ),
        *(
            format_table(
                [f"W3, {run[3:]} people", *results, *ratios], build_concurrent_rows(results, run)
            )
            for run in dict.fromkeys(
                run_result["run"] for runs in results.values() for run_result in runs
            )
            if run.startswith("w3_")
        ),
        format_table(["Tried once", *results], build_behaviour_rows(results)),
        format_table(["Highest load", *results], build_load_rows(results)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def format_table(header, rows):
    rows = [row for row in rows if any(row[1:])]
    lines = [
        header,
        ["---"] * len(header),
        *(row + [""] * (len(header) - len(row)) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def filter_runs(runs, name):
    return [run for run in runs if run["run"] == name]


def get_median(runs, metric_name):
    values = [run[metric_name] for run in runs if metric_name in run]
    return statistics.median(values) if values else None


def count_failures(runs):
    return sum(run.get("failures", 0) for run in runs)


def list_peer_titles(results):
    return [title for title in results if title.startswith("Open WebUI")]


def list_onnie_titles(results):
    return (
        [title for title in results if title.startswith("Onnie")]
        if list_peer_titles(results)
        else []
    )


def build_metric_row(results, label, name, metric_names):
    runs = {title: filter_runs(product_runs, name) for title, product_runs in results.items()}
    medians = {
        title: [get_median(runs[title], metric_name) for metric_name in metric_names]
        for title in runs
    }
    cells = [
        "" if None in values else "/".join(map(format_number, values))
        for values in medians.values()
    ]
    valid_medians = {
        title: medians[title][0]
        for title in runs
        if runs[title] and not count_failures(runs[title])
    }
    min_peer_value = min(
        (valid_medians[title] for title in list_peer_titles(results) if title in valid_medians),
        default=None,
    )
    ratios = [
        f"{min_peer_value / valid_medians[product_title]:.2f}×"
        if min_peer_value and valid_medians.get(product_title)
        else ""
        for product_title in list_onnie_titles(results)
    ]
    return [label, *cells, *ratios]


def build_concurrent_rows(results, name):
    def format_failures(runs):
        return f"{count_failures(runs)} of {int(name[3:]) * len(runs)}" if runs else ""

    rows = [
        build_metric_row(results, label, name, metric_names)
        for label, metric_names in CONCURRENT_ROWS
    ]
    return [
        *rows,
        ["Failed turns", *(format_failures(filter_runs(runs, name)) for runs in results.values())],
    ]


def build_behaviour_rows(results):
    def format_reply(state):
        return f"{state['words']} of 200 words, {'finished' if state['done'] else 'unfinished'}"

    rows = [
        (
            "An admin can read a member's chat",
            "privacy",
            lambda run_result: "yes" if run_result["admin_can_read"] else "no",
        ),
        (
            "Streamed across a dropped connection",
            "reconnect",
            lambda run_result: f"{run_result['words_streamed']} of 200 words",
        ),
        (
            "Stored after a dropped connection",
            "reconnect",
            lambda run_result: format_reply(run_result["reload_at_end"]),
        ),
        (
            "15 s after kill -9 and a restart",
            "crash",
            lambda run_result: format_reply(run_result["reload"]),
        ),
    ]
    return [
        [
            label,
            *("; ".join(map(format_cell, filter_runs(runs, name))) for runs in results.values()),
        ]
        for label, name, format_cell in rows
    ]


def build_load_rows(results):
    def format_maximum(runs, metric_name):
        values = [run[metric_name] for run in runs if metric_name in run]
        return f"{max(values):.2f}" if values else ""

    return [
        [label, *(format_maximum(runs, metric_name) for runs in results.values())]
        for label, metric_name in LOAD_ROWS
    ]
