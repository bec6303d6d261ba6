"""What Postgres enforces for a private project, tested as the application's role."""

from uuid import uuid4

import pytest
from django.db import ProgrammingError

from tests.privacy.projects.steps import add_project_member, get_status, get_user_id
from tests.privacy.test_database import find_tables_containing
from tests.support.instance import wait_for
from workspaces.db.transactions import execute_query, open_user_transaction

CONTENT_TABLES = {
    f"workspaces_{name}"
    for name in (
        *("projects", "pages", "tables", "records", "tasks", "comments", "files", "templates"),
        *("project_history", "page_history", "task_history", "table_imports"),
    )
}
INDEX_TABLES = {"engine_passages", "engine_passage_terms"}  # Filled in the background.
SEARCH_SQL = """
    SELECT onnie.match_passages(
        %s, '{project,page,table,record,task,comment,file}', NULL, '[]', %s::uuid[],
        '{}/1000000000', 100, 100
    )
"""
SCORES_SQL = "SELECT onnie.score_passages(%s, '{page}', NULL, %s::uuid[], '{}', '', NULL)"
INSERT_MEMBER_SQL = (
    "INSERT INTO workspaces_project_members (id, created_at, workspace_id, project_id, user_id)"
    " VALUES (%s, now(), %s, %s, %s) RETURNING 1"
)


def find_visible_tables(user_client, *texts):
    """Wait first, because the index follows an edit in the background, if anyone may index it."""
    queued_sql = "SELECT FROM onnie.list_indexing_scopes('words') WHERE workspace = %s"
    wait_for(lambda: not user_client.run_sql(queued_sql, user_client.workspace_id))
    with open_user_transaction(user_client.user.id):
        return set().union(*map(find_tables_containing, texts))


def test_only_members_read_a_private_project(team, private_content):
    owner, former_member = team.member, team.editor
    entry = add_project_member(owner, private_content.project, former_member)
    owner.update(
        private_content.task, assignee_user_id=get_user_id(former_member)
    ).raise_for_status()
    assert former_member.list("inbox", "title") == [private_content.marker]
    owner.delete(entry).raise_for_status()

    assert len(set(owner.list("passages", "type", q=private_content.marker, limit=50))) == 7
    owner.wait_for_indexing()
    assert find_visible_tables(owner, private_content.marker) - {"engine_passage_terms"} == {
        *CONTENT_TABLES,
        "engine_passages",
    }
    assert owner.run_sql(SEARCH_SQL, owner.workspace_id, [private_content.page.id])
    passage_ids = owner.list("passages", "passage_id", q=private_content.marker, limit=50)
    assert owner.run_sql(SCORES_SQL, owner.workspace_id, passage_ids)
    for user_client in (team.admin, team.superuser, former_member):
        ids = [
            item.id
            for item in (
                private_content.project,
                private_content.task,
                private_content.table,
                private_content.page,
            )
        ]
        assert find_visible_tables(user_client, private_content.marker, *ids) == set()
        assert user_client.run_sql(SEARCH_SQL, owner.workspace_id, ids) == []
        assert user_client.run_sql(SCORES_SQL, owner.workspace_id, passage_ids) == []
        assert user_client.list("passages", q=private_content.marker) == []
        with open_user_transaction(user_client.user.id):
            execute_query(
                "SELECT set_config('onnie.scanned_table_id', %s, true)", private_content.table.id
            )
            assert execute_query("SELECT FROM workspaces_records") == []
        for item in private_content.items:
            assert get_status(user_client, item.path) == 404
            assert (
                user_client.update(item).status_code == user_client.delete(item).status_code == 404
            )
        for collection in ("projects", "pages", "tables", "tasks", "files", "trash", "inbox"):
            assert user_client.list(collection) == []


def test_a_non_member_writes_nothing_into_a_private_project(team, private_content):
    admin, workspace_id = team.admin, team.admin.workspace_id
    for table in CONTENT_TABLES | {"workspaces_project_members"}:
        [(row,)] = team.member.run_sql(f"SELECT to_json(line)::text FROM {table} AS line LIMIT 1")
        [(names,)] = admin.run_sql(
            "SELECT string_agg(quote_ident(column_name), ', ') FROM information_schema.columns"
            " WHERE table_name = %s AND is_generated = 'NEVER'",
            table,
        )
        source = f"json_populate_record(NULL::{table}, %s)"
        with pytest.raises(ProgrammingError, match="row-level security"):
            admin.run_sql(f"INSERT INTO {table} ({names}) SELECT {names} FROM {source}", row)
        assert admin.run_sql(f"DELETE FROM {table} RETURNING 1") == []

    page, file = (
        admin.create("pages", title="Shared"),
        admin.upload_file("files", b"a", "a.txt").json(),
    )
    for statement, *parameters in [
        ("UPDATE workspaces_pages SET project_id = %s", private_content.project.id),
        ("UPDATE workspaces_pages SET project_id = %s", uuid4()),
        ("UPDATE workspaces_files SET task_id = %s", private_content.task.id),
        (INSERT_MEMBER_SQL, uuid4(), workspace_id, private_content.project.id, admin.user.id),
    ]:
        with pytest.raises(ProgrammingError, match="row-level security"):
            admin.run_sql(statement, *parameters)

    def list_errors(project_id, task_id):
        responses = [
            admin.update(page, project_id=project_id),
            admin.patch(f"{admin.workspace_path}/files/{file['id']}/", task_id=task_id),
            admin.post(f"{admin.workspace_path}/chats/", project_id=project_id),
            admin.post(
                f"{admin.workspace_path}/tasks/",
                title="New",
                project_id=project_id,
                assignee_user_id=get_user_id(admin),
            ),
            admin.post(
                f"{admin.workspace_path}/projects/{project_id}/members/", user_id=get_user_id(admin)
            ),
            admin.post(f"{admin.workspace_path}/orphaned-projects/{project_id}/take-over/"),
            admin.api.delete(f"{admin.workspace_path}/orphaned-projects/{project_id}/"),
            admin.api.get(
                f"{admin.workspace_path}/{page.path}access-preview/?project_id={project_id}"
            ),
        ]
        assert all(response.is_client_error for response in responses)
        return [(response.status_code, response.text) for response in responses]

    assert list_errors(private_content.project.id, private_content.task.id) == list_errors(
        *[str(uuid4())] * 2
    )


def test_trashing_restoring_and_purging_a_private_project_disclose_nothing(team, private_content):
    owner = team.editor
    add_project_member(team.member, private_content.project, owner)
    trash_path = f"{owner.workspace_path}/trash/{private_content.project.id}/"

    for step in (
        lambda: owner.delete(private_content.project),
        lambda: owner.post(f"{trash_path}restore/"),
        lambda: owner.delete(private_content.project),
        lambda: owner.api.delete(trash_path),
    ):
        step().raise_for_status()
        assert find_visible_tables(team.admin, private_content.marker) == set()
        assert team.admin.api.delete(trash_path).status_code == 404

    assert find_visible_tables(owner, private_content.marker) == set()


def test_moving_an_item_preserves_its_history_and_children(team, private_content):
    owner, movable_items = (
        team.member,
        (
            private_content.page,
            private_content.table,
            private_content.task,
            private_content.template,
        ),
    )

    for item in movable_items:
        owner.update(item, project_id=None).raise_for_status()
    assert find_visible_tables(
        team.admin, private_content.marker
    ) - INDEX_TABLES == CONTENT_TABLES - {
        f"workspaces_{name}" for name in ("projects", "project_history", "table_imports")
    }
    assert len(team.admin.list(f"{private_content.page.path}versions")) == 2
    team.admin.delete(private_content.file).raise_for_status()

    for item in movable_items:
        owner.update(item, project_id=private_content.project.id).raise_for_status()
    owner.wait_for_indexing()
    assert find_visible_tables(team.admin, private_content.marker) == set()
