"""Prometheus counters and histograms, aggregated in Valkey so that any process can report all."""

import threading
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import cast

from django.conf import settings
from django.utils import timezone
from redis import RedisError

from workspaces.realtime.event_loop import valkey

VALKEY_KEY = "metrics"
HISTOGRAM_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, float("inf"))
METRIC_FAMILIES = {
    "queue_wait_seconds": ("histogram", "Seconds from a run's start until a worker claims it."),
    "first_token_seconds": (
        "histogram",
        "From a run's start to the first text of its first reply.",
    ),
    "tokens_total": ("counter", "Tokens, by type. Input includes cached."),
    "executions_total": ("counter", "Runs that have ended or paused."),
    "model_failures_total": ("counter", "Calls to a model that failed, retried ones included."),
    "tool_calls_total": ("counter", "Tool calls, by outcome."),
}
_pending_increments: defaultdict[str, float] = defaultdict(float)
_lock = threading.Lock()


def increment_counter(name: str, amount: int = 1, **labels: str) -> None:
    """Add `amount` to the counter `name`. Values of `labels` must never be user input."""
    label_text = ",".join(f'{label_name}="{value}"' for label_name, value in labels.items())
    _buffer_increments({f"{name}_total{{{label_text}}}": amount})


def observe_duration(name: str, start_time: datetime, end_time: datetime | None = None) -> None:
    duration_seconds = max(0, ((end_time or timezone.now()) - start_time).total_seconds())
    bucket_flags = {
        f"{bucket_bound:g}".replace("inf", "+Inf"): duration_seconds <= bucket_bound
        for bucket_bound in HISTOGRAM_BUCKETS
    }
    buckets = {
        f'{name}_seconds_bucket{{le="{upper_bound}"}}': bucket_count
        for upper_bound, bucket_count in bucket_flags.items()
    }
    _buffer_increments(
        {**buckets, f"{name}_seconds_sum": duration_seconds, f"{name}_seconds_count": 1}
    )


def _buffer_increments(amounts: dict[str, float]) -> None:
    if settings.ONNIE_METRICS_TOKEN:
        with _lock:
            for series, amount in amounts.items():
                _pending_increments[series] += amount


def flush_increments() -> None:
    with _lock:
        amounts = dict(_pending_increments)
        _pending_increments.clear()
    with suppress(RedisError), valkey.pipeline() as pipeline:
        for series, amount in amounts.items():
            pipeline.hincrbyfloat(VALKEY_KEY, series, amount)
        pipeline.execute()


def render_exposition() -> str:
    flush_increments()
    fields = cast(dict[bytes, bytes], valkey.hgetall(VALKEY_KEY))
    stored_series = {series.decode(): value.decode() for series, value in fields.items()}
    lines = []
    for family, (kind, help_text) in METRIC_FAMILIES.items():
        lines += [f"# HELP onnie_{family} {help_text}", f"# TYPE onnie_{family} {kind}"]
        family_series = (series for series in stored_series if series.startswith(family))
        lines += [
            f"onnie_{name} {stored_series[name]}"
            for name in sorted(family_series, key=_get_sort_key)
        ]
    return "\n".join([*lines, ""])


def _get_sort_key(series: str) -> tuple[str, float]:
    name, _, bucket_bound = series.partition('{le="')
    return name, float(bucket_bound.removesuffix('"}') or 0)
