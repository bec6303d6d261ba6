"""A real `onnie up` with a scripted model, whose database this process shares."""

import os
import pickle
import time
from contextlib import contextmanager
from pathlib import Path

import django

from tests.bench.workloads import get_percentile
from tests.support.instance import Instance
from tests.support.scripted_model import Call, ScriptedModel

API_PATH, WORKSPACE_PATH = (
    "/api/v1/",
    "/api/v1/workspaces/*/",
)  # `*` is a placeholder for a sample id.


@contextmanager
def start_bench_instance(data_directory=None, **extra_environment):
    """Without `data_directory`, the instance's data is temporary."""
    os.environ["ONNIE_BENCH_DATA_DIR"] = str(data_directory.resolve()) if data_directory else ""
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings

    from onnie.supervisor.services import close_connections
    from tests.support.clients import UserClient

    with ScriptedModel() as model:
        environment = {"OPENAI_BASE_URL": model.url, "ONNIE_MODEL": "scripted"}
        environment |= {"ONNIE_MODEL_PRICES": "1,1", "ONNIE_METRICS_TOKEN": "bench"}
        with Instance(settings.DATA_DIRECTORY.path, environment | extra_environment) as site:
            yield UserClient.create_with_workspace(site), model
            close_connections()


def add_data_directory_option(parser):
    parser.add_argument(
        "--data-dir", type=Path, help="keeps the seeded data, and reuses it in later runs"
    )


def seed_once(site, name, seed_database):
    """Return the result of `seed_database()`, which runs once per data directory and `name`."""
    from tests.bench.seeding import vacuum_database

    path = site.data_directory.path / f"{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(seed_database()))
    vacuum_database()
    return pickle.loads(path.read_bytes())


def time_request(send_request):
    started_at = time.perf_counter()
    response = send_request().raise_for_status()
    return time.perf_counter() - started_at, response


def time_tool_call(user_client, model, name, arguments, chat=None):
    """Return the seconds from the stored tool call to its stored result or input request."""
    model.queue_steps(Call(name, arguments))
    execution_id = (chat or user_client.create_chat()).run_turn("Go")["id"]
    [(run_duration, is_successful)] = user_client.run_sql(
        "SELECT max(created_at) - min(created_at), bool_and((data -> 'ok')::boolean)"
        " FROM engine_execution_events WHERE execution_id = %s AND type ~ '^tool|_request$'",
        execution_id,
    )
    assert is_successful is not False, model.requests[-1]["messages"][-1]
    return run_duration.total_seconds()


def print_row(name, samples_seconds):
    p50_ms, p95_ms = (1000 * get_percentile(samples_seconds, percentile) for percentile in (50, 95))
    print(f"| {name} | {p50_ms:.0f} | {p95_ms:.0f} |")
