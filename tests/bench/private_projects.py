"""Times pages, tools and W1 in four workspaces that differ only in 200 additional projects.

Hidden projects are compared with no projects. A member of all 200 reads more rows, so that
workspace is compared with one in which the same projects are visible to everyone.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import batched
from pathlib import Path

from tests.bench.site import add_data_directory_option, seed_once, start_bench_instance

PROJECT_COUNT = 200
CASE_NAMES = [
    *(f"GET /w/*/{path}" for path in ("board/", "inbox/", "projects/", "projects/*/", "pages/")),
    *(f"GET /w/*/{path}" for path in ("pages/*/", "tasks/*/", "tables/*/", "search/?q=ka")),
    *("GET /w/*/mentions/?q=k", "GET /chats/*/"),
    *("explore_workspace", "explore_search", "explore_tasks", "explore_page", "explore_records"),
    *("create_task", "W1"),
]


def add_projects(owner, visibility):
    """Each gets 5 pages, 5 Tasks and a table."""
    from workspaces.actions import pages, projects, tables, tasks
    from workspaces.db.transactions import open_user_transaction

    actor = owner.member
    for project_index in range(PROJECT_COUNT):
        with open_user_transaction(actor.user_id):
            project = projects.create_project(
                actor=actor, name=f"P{project_index}", visibility=visibility
            )
            tables.create_table(actor=actor, name="Private", project_id=project.id)
            for create_item in (pages.create_page, tasks.create_task) * 5:
                create_item(actor=actor, title="Private", project_id=project.id)


def seed_workspaces(site, scale_factor):
    """Return each workspace's admin and sample ids, in the order of the printed columns."""
    from tests.bench import seeding
    from tests.support.clients import UserClient
    from tests.support.database import get_owner_connection

    admins, sample_ids = [UserClient.create_with_workspace(site) for _ in range(4)], []
    for admin in admins:
        seeding.rng.seed(0)
        admin.api.timeout = 600
        ids = seeding.seed_workspace(admin, scale_factor)
        records = seeding.build_csv(range(seeding.RECORD_COUNT))
        sample_ids.append(
            ids | {"tables": admin.upload_file("tables/import", records).json()["id"]}
        )
    # Embedding 400,000 records would take an hour.
    get_owner_connection().execute("DELETE FROM engine_indexing_queue WHERE source_type = 'record'")
    other_members = [admin.add_member("member") for admin in admins]
    add_projects(other_members[1], "private")
    add_projects(admins[2], "workspace")
    add_projects(admins[3], "private")
    return [(admin.member, ids) for admin, ids in zip(admins, sample_ids, strict=True)]


def time_first_token(chat, socket):
    started_at = time.perf_counter()
    chat.send("Go")
    socket.read_until("delta")
    duration = time.perf_counter() - started_at
    socket.read_until("execution_end")
    return duration


def build_cases(site, model, member, ids, stack):
    from tests.bench.cases import CaseBuilder
    from tests.bench.passages import wait_for_indexing
    from tests.support.clients import UserClient

    admin, directory = UserClient(site, member), stack.enter_context(tempfile.TemporaryDirectory())
    cases, chat = CaseBuilder(admin, model, ids, Path(directory)), admin.create_chat()
    wait_for_indexing(admin)
    socket = stack.enter_context(chat.open_socket())
    return cases.build_all_cases() | {"W1": partial(time_first_token, chat, socket)}


def measure_medians(cases, round_count):
    """Return the median ms of each of `cases`. Interleaving evens out the background load."""
    durations = [[] for _ in cases]
    for _ in range(round_count):
        for index in random.sample(range(len(cases)), len(cases)):
            durations[index].append(cases[index]())
    return [1000 * statistics.median(values) for values in durations]


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.private_projects", description=__doc__)
    parser.add_argument("--scale", type=float, default=0.1, help="1 is 10,000 Tasks")
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--only", default="", metavar="REGEX", help="selects cases by name")
    add_data_directory_option(parser)
    args = parser.parse_args()
    # Learning would consume the model's scripted steps.
    instance = start_bench_instance(args.data_dir, ONNIE_LEARN_AFTER_SECONDS="86400")
    with instance as (user_client, model), ExitStack() as stack:
        site = user_client.site
        seed_database = partial(seed_workspaces, site, args.scale)
        workspaces = seed_once(site, f"private-projects-{args.scale}", seed_database)
        case_sets = [build_cases(site, model, member, ids, stack) for member, ids in workspaces]
        print("| Median, ms | None | 200 hidden | Change | 200 visible | Member of 200 | Change |")
        print("| --- " * 7 + "|")
        for name in filter(re.compile(args.only).search, CASE_NAMES):
            medians = measure_medians([cases[name] for cases in case_sets], args.rounds)
            cells = (
                f"{base_ms:.1f} | {new_ms:.1f} | {new_ms / base_ms - 1:+.0%}"
                for base_ms, new_ms in batched(medians, 2, strict=True)
            )
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
