"""Times the activity feed of a workspace that has very many events."""

import argparse
import time
from functools import partial
from uuid import uuid4

from tests.bench.site import (
    add_data_directory_option,
    print_row,
    seed_once,
    start_bench_instance,
    time_request,
    time_tool_call,
)

ROUND_COUNT = 20
PROJECT_COUNT, PAGES_PER_PROJECT = 10, 100
# Spreads the events evenly over the pages, and over the last two years.
SEED_SQL = """
    WITH pages AS (
        SELECT id, workspace_id, project_id, row_number() OVER (ORDER BY id) AS page_number
        FROM workspaces_pages
    ) INSERT INTO workspaces_activity_events (
        id, created_at, workspace_id, item_type, project_id, page_id, action, actor_id,
        field_names, status, version, record_count, recent_record_ids
    ) SELECT
        gen_random_uuid(), now() - interval '730 days' * (1 - number::float / %s), workspace_id,
        'page', project_id, id, 'updated', %s, '{body}', '', gen_random_uuid(), 0, '{}'
    FROM generate_series(1, %s) AS number JOIN pages ON page_number = 1 + mod(number, %s)
"""


def seed_events(admin, event_count):
    """Return the admin, and a member from whom all projects but the first are hidden."""
    for index in range(PROJECT_COUNT):
        visibility = "private" if index else "workspace"
        project = admin.create("projects", name=f"P{index}", visibility=visibility)
        for _ in range(PAGES_PER_PROJECT):
            admin.create("pages", title="Notes", project_id=project.id)
    page_count = PROJECT_COUNT * PAGES_PER_PROJECT
    admin.run_sql(SEED_SQL, event_count, admin.user.id, event_count, page_count)
    return admin.member, admin.add_member("member").member


def time_in_transaction(member, function):
    from workspaces.db.transactions import open_user_transaction

    with open_user_transaction(member.user_id):
        started_at = time.perf_counter()
        function()
        return time.perf_counter() - started_at


def build_cases(admin, other_member, model):
    from workspaces.actions.activity import purge_activity, record_table_activity
    from workspaces.models import ActivityAction

    def time_get(client, path):
        return time_request(partial(client.get, path))[0]

    api_path = f"{admin.workspace_path}/activity/"
    [(old_time,)] = admin.run_sql("SELECT now() - interval '700 days'")
    cursor = f"{old_time:%Y%m%dT%H%M%S.%fZ}_{uuid4().hex}"
    project_id, table = admin.list("projects", "id")[0], admin.create("tables", name="Fees")
    event_arguments = (admin.member, table.id, ActivityAction.RECORDS_ADDED, 100_000, uuid4())
    reverted_versions = [str(uuid4()) for _ in range(100_000)]
    return {
        "The page": partial(time_get, admin.web_client, f"/w/{admin.workspace_id}/activity/"),
        "`activity/`, 200 events": partial(time_get, admin.api, api_path),
        "… 700 days back": partial(time_get, admin.api, f"{api_path}?before={cursor}"),
        "… of one project": partial(time_get, admin.api, f"{api_path}?project_id={project_id}"),
        "… with 90% of them hidden": partial(time_get, other_member.api, api_path),
        "`explore_activity`": partial(time_tool_call, admin, model, "explore_activity", {}),
        "Added to a write of any number of records": partial(
            time_in_transaction, admin.member, partial(record_table_activity, *event_arguments)
        ),
        "Added to an Undo of 100,000 records": partial(
            time_in_transaction, admin.member, partial(purge_activity, reverted_versions)
        ),
    }


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.activity", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    add_data_directory_option(parser)
    args = parser.parse_args()
    with start_bench_instance(args.data_dir, ONNIE_LEARN_AFTER_SECONDS="86400") as (admin, model):
        from tests.support.clients import UserClient

        seed_database = partial(seed_events, admin, args.events)
        members = seed_once(admin.site, f"activity-{args.events}", seed_database)
        cases = build_cases(*(UserClient(admin.site, member) for member in members), model)
        print("| | p50, ms | p95, ms |\n| --- | --- | --- |")
        for name, run_case in cases.items():
            print_row(name, [run_case() for _ in range(ROUND_COUNT)])


if __name__ == "__main__":
    main()
