"""Times the preview, the approval and the Undo of a change to every record of a large table."""

import argparse
import time

from tests.bench.site import start_bench_instance, time_tool_call
from tests.support.scripted_model import Call

EVERY_RECORD_FILTERS = [{"column": "record_id", "op": "not_empty"}]
CALLS = {
    "update_records": {"filters": EVERY_RECORD_FILTERS, "values": {"Region": "x", "Note": None}},
    "delete_records": {"filters": EVERY_RECORD_FILTERS},
    "update_table": {"change_columns": [{"name": "Units", "type": "text"}]},
}
READ_CALLS = {
    "explore_table": {},
    "explore_records": {"filters": [{"column": "Customer", "value": "nobody at all"}]},
}
DIGEST_SQL = """
    SELECT md5(string_agg(md5(record::text), '' ORDER BY number))
    FROM workspaces_records AS record WHERE table_id = %s
"""


def time_write(user_client, model, table_id, name):
    """Return the seconds of the preview, the approved call and Undo. Undo must restore each row."""
    initial_digest, chat = user_client.run_sql(DIGEST_SQL, table_id), user_client.create_chat()
    model.queue_steps(Call(name, {"table_id": table_id, **CALLS[name]}))
    timestamps = [time.perf_counter()]
    execution = chat.run_turn("Go")
    assert execution["reason"] == "awaiting_approval", model.requests[-1]["messages"][-1]
    timestamps.append(time.perf_counter())
    chat.wait_for_execution(chat.post_action(execution["id"], "approve"))
    timestamps.append(time.perf_counter())
    assert user_client.run_sql(DIGEST_SQL, table_id) != initial_digest
    undo_started_at = time.perf_counter()
    user_client.post(f"executions/{execution['id']}/undo/").raise_for_status()
    undo_seconds = time.perf_counter() - undo_started_at
    assert user_client.run_sql(DIGEST_SQL, table_id) == initial_digest
    return timestamps[1] - timestamps[0], timestamps[2] - timestamps[1], undo_seconds


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.bulk_records", description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--tools", nargs="+", choices=CALLS, default=list(CALLS))
    options = parser.parse_args()
    with start_bench_instance() as (user_client, model):
        from tests.bench.seeding import build_csv

        response = user_client.upload_file("tables/import", build_csv(range(options.records)))
        table_id = response.raise_for_status().json()["id"]
        for name, arguments in READ_CALLS.items():
            seconds = time_tool_call(user_client, model, name, {"table_id": table_id, **arguments})
            print(f"{name}: {seconds:.2f} s", flush=True)
        print(f"| {options.records:,} records, in seconds | Preview | After approval | Undo |")
        print("| --- " * 4 + "|")
        for name in options.tools:
            durations = time_write(user_client, model, table_id, name)
            print(f"| `{name}` | {' | '.join(f'{value:.1f}' for value in durations)} |", flush=True)


if __name__ == "__main__":
    main()
