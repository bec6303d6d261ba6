"""Nobody outside a private project finds its markers, by any route, socket, tool or table."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.privacy.projects.marker.agent_probes import probe_prompts, probe_tools
from tests.privacy.projects.marker.http_probes import probe_reads, probe_writes
from tests.privacy.projects.marker.scenario import ENTITY_KINDS, EXISTENCE_MARKER, Scenario
from tests.privacy.projects.marker.system_probes import (
    probe_functions,
    probe_mail,
    probe_sockets,
    probe_tables,
)

ITEM_MARKERS = {
    *ENTITY_KINDS,
    *("context", "body", "column", "record", "description", "comment", "content"),
    *("run", "output", "memory"),
}
ALL_MARKERS = ITEM_MARKERS | {"scope", "history", "import", "archive", "template", "trash"}
# What each probe must find for the project's member, which proves that it can detect a leak.
READ_PROBES = {
    probe_prompts: {*ENTITY_KINDS, "context", "scope", "memory"},
    probe_reads: ALL_MARKERS | {EXISTENCE_MARKER},
    probe_sockets: {"run", "output", EXISTENCE_MARKER},
    probe_mail: {"task", "run"},
    probe_tables: ALL_MARKERS,
    probe_functions: {*ENTITY_KINDS, "record", "comment"},
}
WRITE_PROBES = {
    probe_tools: ITEM_MARKERS | {"template", EXISTENCE_MARKER},
    probe_writes: {*ENTITY_KINDS, "history", "template", "trash", EXISTENCE_MARKER},
}


def collect_findings(scenario, probe, user_client):
    return [(label, findings) for label, findings in probe(scenario, user_client) if findings]


def list_undetected_markers(scenario, probes):
    undetected_markers = []
    for probe, expected_findings in probes.items():
        missing_markers = set(expected_findings)
        for _, findings in probe(scenario, scenario.project_member):
            missing_markers -= findings
            if (
                not missing_markers and probe in WRITE_PROBES
            ):  # Reads continue, to fill every cache.
                break
        undetected_markers += ((probe.__name__, kind) for kind in missing_markers)
    return undetected_markers


def list_leaks(scenario, probes):
    leaks, user_clients = [], scenario.non_members
    with ThreadPoolExecutor() as executor:
        for probe in probes:
            scenario.project_member.wait_for_indexing()  # Some responses show its progress.
            # The other probes share the model's script or the database connection.
            map_clients = executor.map if probe in (probe_reads, probe_writes) else map
            results = map_clients(partial(collect_findings, scenario, probe), user_clients.values())
            for role, findings in zip(user_clients, results, strict=True):
                leaks += ((role, probe.__name__, *finding) for finding in findings)
    return leaks


def dump_marked_rows(scenario):
    """Return the shared rows that have a marker, or a hidden id as a column's value."""
    rows, pattern = {}, f"{scenario.secret}|[(,]({'|'.join(scenario.hidden_ids.values())})[,)]"
    names = "SELECT DISTINCT tablename FROM pg_policies WHERE tablename ~ '^workspaces_|memory$'"
    for (name,) in scenario.project_member.run_sql(names):
        sql = f"SELECT line::text FROM {name} AS line WHERE line::text ~ %s ORDER BY 1"
        rows[name] = scenario.project_member.run_sql(sql, pattern)
    return rows


def test_only_a_member_finds_the_markers_of_a_private_project(alice, model, mailbox, web):
    scenario = Scenario(alice, model, mailbox, web)
    assert list_undetected_markers(scenario, READ_PROBES) == []  # This also fills the caches.

    assert list_leaks(scenario, READ_PROBES) == []
    rows = dump_marked_rows(scenario)
    assert list_leaks(scenario, WRITE_PROBES) == []
    assert dump_marked_rows(scenario) == rows

    assert list_undetected_markers(scenario, WRITE_PROBES) == []
