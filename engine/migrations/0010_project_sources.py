"""Projects as sources of the audience check, and the restriction of a Task run's reads."""

import uuid
from typing import Any

from django.db import migrations, models

from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    create_definer_function,
    grant_definer_access,
)

AUDIENCE_ID = "NULLIF(current_setting('onnie.audience_id', true), '')::uuid"
OWN_PROJECTS = (
    f"SELECT project_id FROM workspaces_project_members WHERE user_id = {CURRENT_USER_ID}"
)
PRIVATE_PROJECTS = f"""
    SELECT project.id FROM workspaces_members AS me
    JOIN workspaces_projects AS project USING (workspace_id)
    WHERE me.user_id = {CURRENT_USER_ID} AND visibility = 'private'
"""
# The caller's projects that have every member of the audience, if that is a private project.
AUDIENCE_PROJECTS = f"""
    WITH audience AS (
        SELECT user_id FROM workspaces_project_members JOIN workspaces_projects AS project
        ON project.id = project_id AND visibility = 'private' WHERE project_id = {AUDIENCE_ID}
    ) SELECT project_id FROM workspaces_project_members JOIN audience USING (user_id)
    GROUP BY project_id
    HAVING count(*) = (SELECT count(*) FROM audience) AND bool_or(user_id = {CURRENT_USER_ID})
"""


def replace_project_function(name: str, query: str, restricted_query: str) -> migrations.RunSQL:
    return migrations.RunSQL(
        [
            f"""
            CREATE OR REPLACE FUNCTION onnie.{name}() RETURNS SETOF uuid
            LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
            SECURITY DEFINER SET search_path = public, pg_temp AS $$ BEGIN
                IF {AUDIENCE_ID} IS NULL THEN RETURN QUERY {query};
                ELSE RETURN QUERY {restricted_query}; END IF;
            END $$
            """
        ]
    )


RESTRICT_READS = [
    replace_project_function("my_projects", OWN_PROJECTS, AUDIENCE_PROJECTS),
    replace_project_function(
        "hidden_projects",
        f"{PRIVATE_PROJECTS} AND project.id NOT IN ({OWN_PROJECTS})",
        f"{PRIVATE_PROJECTS} AND project.id NOT IN (SELECT onnie.my_projects())",
    ),
]

RENEW_ACCESS_REVISION = [
    # The trigger's argument says whether only a move from or to a private project counts.
    create_definer_function(
        "renew_access_revision()",
        "trigger",
        """
        IF TG_ARGV[0] = 'move' THEN
            PERFORM FROM workspaces_projects
            WHERE id IN (OLD.project_id, NEW.project_id) AND visibility = 'private';
            IF NOT FOUND THEN RETURN NULL; END IF;
        END IF;
        UPDATE engine_config_revisions
        SET token = gen_random_uuid(), access_revision = gen_random_uuid()
        WHERE workspace_id = OLD.workspace_id;
        RETURN NULL
        """,
        writes=True,
    ),
    # Deferred, so that it is the last lock that a transaction takes.
    *(
        migrations.RunSQL(f"""
            CREATE CONSTRAINT TRIGGER renew_access_revision AFTER {event} ON workspaces_{table}
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ({condition})
            EXECUTE FUNCTION onnie.renew_access_revision('{argument}')
        """)
        for table, event, condition, argument in [
            ("project_members", "DELETE", "true", ""),
            ("projects", "UPDATE OF visibility", "OLD.visibility <> NEW.visibility", ""),
            *(
                (
                    table,
                    "UPDATE OF project_id",
                    "OLD.project_id IS DISTINCT FROM NEW.project_id",
                    "move",
                )
                for table in ("pages", "tables", "tasks", "files")
            ),
        ]
    ),
]

# The audience check takes a project that it cannot find for a private one.
DELETE_SOURCES = [
    grant_definer_access("engine_chat_sources", "SELECT (kind, audience), DELETE"),
    create_definer_function(
        "delete_project_sources()",
        "trigger",
        """
        DELETE FROM engine_chat_sources WHERE kind = 'project' AND audience = 'project:' || OLD.id;
        RETURN NULL
        """,
        writes=True,
    ),
    migrations.RunSQL("""
        CREATE TRIGGER delete_project_sources AFTER DELETE ON workspaces_projects FOR EACH ROW
        WHEN (OLD.visibility = 'workspace') EXECUTE FUNCTION onnie.delete_project_sources()
    """),
]

# Each chat's project, and the project of each item whose id is in a tool call, a result or a note.
ITEM_PROJECTS = " UNION ALL ".join(
    f"SELECT id, project_id FROM workspaces_{table}"
    for table in ("pages", "tables", "tasks", "files")
)
READ_PROJECTS = f"""
    SELECT id, project_id FROM engine_chats WHERE user_id = %(user)s AND project_id IS NOT NULL
    UNION SELECT chat_id, item.project_id FROM engine_messages, regexp_matches(
        concat(CASE role WHEN 'tool' THEN content END, ' ', encoded_calls, ' ', note),
        '[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}', 'g'
    ) AS match, ({ITEM_PROJECTS} UNION ALL SELECT id, id FROM workspaces_projects) AS item
    WHERE user_id = %(user)s AND item.id = match[1]::uuid AND item.project_id IS NOT NULL
"""
INSERT_SOURCE = """
    INSERT INTO engine_chat_sources
        (id, created_at, chat_id, user_id, kind, name, audience, match_text, approved_audiences)
    VALUES (%s, now(), %s, %s, 'project', '', %s, '', '{}')
"""


def record_read_projects(apps: Any, schema_editor: Any) -> None:
    """A project that an existing chat has read may be made private later."""
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # Pending checks would block later DDL.
        cursor.execute("SELECT id FROM workspaces_users")
        for (user_id,) in cursor.fetchall():
            # Policies bind an owner that is no superuser, so act as each user in turn.
            cursor.execute("SELECT set_config('onnie.user_id', %s, true)", [str(user_id)])
            cursor.execute(READ_PROJECTS, {"user": user_id})
            for chat_id, project_id in cursor.fetchall():
                key = f"project:{project_id}"
                cursor.execute(INSERT_SOURCE, [uuid.uuid5(chat_id, key), chat_id, user_id, key])
        cursor.execute("SELECT set_config('onnie.user_id', '', true)")


class Migration(migrations.Migration):
    dependencies = [("engine", "0009_viewer_policies")]

    operations = [
        migrations.AddField(
            model_name="chat",
            name="access_revision",
            field=models.UUIDField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="configrevision",
            name="access_revision",
            field=models.UUIDField(null=True),
        ),
        migrations.AlterField(
            model_name="chatsource",
            name="kind",
            field=models.CharField(
                choices=[
                    ("file", "Private file"),
                    ("memory", "Personal memory"),
                    ("project", "Private project"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddIndex(
            model_name="chatsource",
            index=models.Index(
                condition=models.Q(("kind", "project")), fields=["audience"], name="project_sources"
            ),
        ),
        *RESTRICT_READS,
        *RENEW_ACCESS_REVISION,
        *DELETE_SOURCES,
        migrations.RunPython(record_read_projects),
    ]
