"""What Postgres itself enforces, tested as the application's role."""

import json
import subprocess
import sys
from uuid import uuid4

import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import IntegrityError, ProgrammingError, connection, connections, transaction
from django.utils import timezone

from tests.support.instance import REPO_ROOT, TIMEOUT_SECONDS, find_free_port
from workspaces.db.transactions import (
    execute_query,
    open_user_transaction,
    require_unprivileged_role,
)

# Name prefixes of the tables that have no row-level security policy, each with its reason.
TABLES_WITHOUT_POLICY = {
    "workspaces_users": "Log-in reads it before anyone is known. Passwords are hashed.",
    "account_email": "Log-in reads these too.",
    "socialaccount_": "So does a log-in through a provider. No token or secret is stored there.",
    "django_session": "Says who the caller is, so it is read before that is known.",
    "django_migrations": "Describes the schema.",
    "django_content_type": "Describes the schema.",
    "auth_": "Django's groups and permissions, which Onnie's roles do not use.",
    "django_celery_beat_": "The instance's schedule. It names tasks, and nobody's rows.",
}
OWNER_SCOPED_TABLES = [
    "engine_chats",
    "engine_messages",
    "engine_executions",
    "engine_execution_events",
    "engine_token_ledger",
    "engine_changes",
]


def list_tables():
    """Return each table's name and whether it has a forced row-level security policy."""
    return execute_query("""
        SELECT relname, relrowsecurity AND relforcerowsecurity
            AND EXISTS (SELECT FROM pg_policy WHERE polrelid = class.oid)
        FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'm', 'f') AND nspname !~ '^(pg_|information_schema)'
    """)


def find_tables_containing(text):
    search_sql = "SELECT FROM {} AS line WHERE strpos(line::text, %s) > 0"
    return {name for name, _ in list_tables() if execute_query(search_sql.format(name), text)}


def test_every_table_has_a_forced_policy_or_a_reason(site):
    unprotected_tables = [name for name, is_forced in list_tables() if not is_forced]

    assert [
        name for name in unprotected_tables if not name.startswith(tuple(TABLES_WITHOUT_POLICY))
    ] == []
    assert [
        prefix for prefix in TABLES_WITHOUT_POLICY if prefix not in " ".join(unprotected_tables)
    ] == []


def test_no_view_reads_with_the_permissions_of_its_owner(site):
    assert not execute_query("""
        SELECT relname FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
        WHERE relkind = 'v' AND nspname IN ('public', 'onnie')
        AND reloptions::text IS DISTINCT FROM '{security_invoker=true}'
    """)


def test_security_definer_functions_return_only_ids_and_numbers(site):
    functions = execute_query("""
        SELECT proowner::regrole::text, ARRAY(
            SELECT type::regtype::text
            FROM unnest(proallargtypes, proargmodes, proargnames) AS _(type, mode, name)
            WHERE mode <> 'i' AND name <> 'model_id'  -- A provider's id for a model is a word.
        ) || prorettype::regtype::text FROM pg_proc
        WHERE prosecdef AND prorettype <> 'trigger'::regtype
    """)

    assert {owner for owner, _ in functions} == {"onnie_functions"}
    return_types = {type for _, types in functions for type in types}
    number_types = {"integer", "bigint", "numeric", "double precision", "double precision[]"}
    assert return_types <= {"uuid", "uuid[]", "boolean", "record", *number_types}
    for table, column in [
        ("engine_messages", "content"),
        ("engine_passages", "text"),
        ("engine_executions", "error"),
    ]:
        privilege_sql = "SELECT has_column_privilege('onnie_functions', %s, %s, 'SELECT')"
        assert execute_query(privilege_sql, table, column) == [(False,)]


def test_the_owner_can_read_the_chat(private_chat):
    assert private_chat.owner.list("search", "type", q=private_chat.secret) == ["chat"]
    with open_user_transaction(private_chat.owner.user.id):
        assert find_tables_containing(private_chat.secret) - {"engine_passage_terms"} == {
            "engine_passages",
            "engine_chats",
            "engine_messages",
            "engine_execution_events",
        }
        assert all(execute_query(f"SELECT FROM {table}") for table in OWNER_SCOPED_TABLES)


def test_another_user_reads_and_changes_nothing(private_chat, other_user):
    initial_messages = private_chat.chat.list_messages()

    with open_user_transaction(other_user.user.id):
        for text in (private_chat.secret, private_chat.chat.id, private_chat.execution["id"]):
            assert find_tables_containing(text) == set()
        for table in OWNER_SCOPED_TABLES:
            assert (
                execute_query(f"UPDATE {table} SET user_id = %s RETURNING 1", other_user.user.id)
                == []
            )
            assert execute_query(f"DELETE FROM {table} RETURNING 1") == []

    assert private_chat.chat.list_messages() == initial_messages


@pytest.mark.parametrize("table", OWNER_SCOPED_TABLES)
def test_a_user_cannot_insert_a_row_as_another_user(private_chat, team, table):
    [(row,)] = private_chat.owner.run_sql(
        f"SELECT to_json(line)::text FROM {table} AS line LIMIT 1"
    )
    names = ", ".join(f'"{name}"' for name in json.loads(row))
    record_sql = f"json_populate_record(NULL::{table}, %s)"
    insert_sql = f"INSERT INTO {table} ({names}) SELECT {names} FROM {record_sql} RETURNING 1"

    for other_user in (team.admin, team.superuser, team.outsider):
        with pytest.raises(ProgrammingError, match="row-level security"):
            other_user.run_sql(insert_sql, row)
    with pytest.raises(ProgrammingError, match="row-level security"):
        execute_query(insert_sql, row)
    with pytest.raises(ProgrammingError, match="row-level security"):
        private_chat.owner.run_sql(
            f"UPDATE {table} SET user_id = %s RETURNING 1", team.admin.user.id
        )


@pytest.mark.parametrize(
    ("name", "fields"),
    [("Message", {"role": "user", "position": 999}), ("Event", {"seq": 999}), ("Execution", {})],
)
def test_a_user_cannot_attach_a_row_to_another_users_chat(private_chat, team, name, fields):
    if name != "Execution":
        fields = {**fields, "execution_id": private_chat.execution["id"]}

    with (
        pytest.raises(IntegrityError, match="foreign key"),
        open_user_transaction(team.admin.user.id),
    ):
        rows = apps.get_model("engine", name).objects
        rows.create(chat_id=private_chat.chat.id, user=team.admin.user, **fields)


def test_with_no_identity_no_protected_table_returns_a_row(private_chat):
    with transaction.atomic():
        private_chat.owner.run_sql("SELECT 1")  # Must not leave `onnie.user_id` set.
        assert [
            name
            for name, is_forced in list_tables()
            if is_forced and execute_query(f"SELECT FROM {name}")
        ] == []
        assert find_tables_containing(private_chat.secret) == set()
        assert not any(
            execute_query(f"DELETE FROM {table} RETURNING 1") for table in OWNER_SCOPED_TABLES
        )


def test_the_outer_identity_is_restored_after_a_nested_one(team):
    with open_user_transaction(team.admin.user.id):
        team.member.run_sql("SELECT 1")
        with pytest.raises(ProgrammingError):
            team.member.run_sql("SELECT nonsense")
        assert execute_query("SELECT current_setting('onnie.user_id')") == [
            (str(team.admin.user.id),)
        ]


def test_a_non_member_reads_nothing_of_a_workspace_and_cannot_join_it(team):
    with open_user_transaction(team.outsider.user.id):
        assert find_tables_containing(team.admin.workspace_id) == set()
    with pytest.raises(ProgrammingError, match="row-level security"):
        team.outsider.run_sql(
            "INSERT INTO workspaces_members (id, created_at, compact_at, role, user_id,"
            " workspace_id) VALUES (%s, now(), now(), 'admin', %s, %s) RETURNING 1",
            *(uuid4(), team.outsider.user.id, team.admin.workspace_id),
        )


def test_only_admins_can_read_usage_totals(private_chat, team):
    def get_input_tokens(user_client):
        month_start = timezone.now().date().replace(day=1)
        total_sql = "SELECT coalesce(sum(input), 0) FROM onnie.usage_in(%s, %s)"
        return user_client.run_sql(total_sql, team.admin.workspace_id, month_start)

    assert get_input_tokens(team.admin) == [(200,)]
    assert get_input_tokens(team.editor) == get_input_tokens(team.outsider) == [(0,)]


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE engine_messages DISABLE ROW LEVEL SECURITY",
        "TRUNCATE engine_messages",
        "SET ROLE onnie_functions",
        "CREATE TABLE mine ()",
    ],
)
def test_the_application_role_cannot_bypass_row_level_security(site, statement):
    with pytest.raises(ProgrammingError, match=r"denied|must be owner"), transaction.atomic():
        execute_query(statement)


@pytest.mark.parametrize(
    ("grant_sql", "revoke_sql"),
    [
        ("GRANT onnie_functions TO {}", "REVOKE onnie_functions FROM {}"),
        ("ALTER ROLE {} BYPASSRLS", "ALTER ROLE {} NOBYPASSRLS"),
        ("CREATE TABLE mine (); ALTER TABLE mine OWNER TO {}", "DROP TABLE mine"),
    ],
)
def test_a_role_that_can_bypass_the_policies_is_rejected(site, grant_sql, revoke_sql):
    role = connection.settings_dict["USER"]
    require_unprivileged_role()
    with connections["owner"].cursor() as cursor:
        cursor.execute(grant_sql.format(role))
        try:
            with pytest.raises(ImproperlyConfigured):
                require_unprivileged_role()
        finally:
            cursor.execute(revoke_sql.format(role))


@pytest.mark.parametrize(
    "command", ["daphne --port {} onnie.asgi:application", "celery --app=onnie worker"]
)
def test_web_and_worker_reject_the_owner_role(site, command):
    result = subprocess.run(
        [sys.executable, "-m", *command.format(find_free_port()).split()],
        cwd=REPO_ROOT,
        env={**site.env, "DATABASE_URL": site.data_directory.owner_url},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )

    assert result.returncode != 0
    assert "can get past row-level security" in result.stderr
