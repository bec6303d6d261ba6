"""The target and the measured speedup of Onnie over each peer."""

from tests.bench.report import count_failures, filter_runs, format_table, get_median

# (label, run name, metric key, lower bound to subtract, peer, target ratio)
TARGETS = [
    ("W1 first token, p50", "w1", "first_p50_ms", 0, "Open WebUI", 4),
    ("W2 per tool iteration", "w2", "iteration_p50_ms", 0, "LangGraph", 2),
    ("W4 first token, p50", "w4", "first_p50_ms", 0, "Open WebUI", 4),
    ("W3 first token, p95", "w3_100", "first_p95_ms", 0, "Open WebUI", 8),
    ("W3 finish beyond 4 s, p95", "w3_100", "done_p95_ms", 4000, "LangGraph", 2),
    ("W3 CPU per turn", "w3_100", "cpu_s_per_turn", 0, "Open WebUI", 2.5),
    ("Restart", "start", "ready_s", 0, "Open WebUI", 4),
    ("Idle memory", "start", "pss_mb", 0, "Open WebUI", 2),
]


def compute_ratios(results):
    for label, name, metric_name, lower_bound, peer_name, target_ratio in TARGETS:
        runs = {title: filter_runs(product_runs, name) for title, product_runs in results.items()}
        valid_medians = {
            product_title: get_median(product_results, metric_name) - lower_bound
            for product_title, product_results in runs.items()
            if product_results and not count_failures(product_results)
        }
        peer_values = [
            value for title, value in valid_medians.items() if title.startswith(peer_name)
        ]
        if peer_values and "Onnie" in valid_medians:
            yield label, peer_name, target_ratio, min(peer_values) / valid_medians["Onnie"]


def format_targets(results):
    rows = [
        [label, peer_name, f"{target_ratio}×", f"{ratio:.2f}×"]
        for label, peer_name, target_ratio, ratio in compute_ratios(results)
    ]
    return format_table(["Goals; W3 with 100 people", "Against", "Goal", "Measured"], rows)
