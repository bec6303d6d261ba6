"""Row-level security for private projects. Existing projects have the visibility `workspace`."""

import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from django.db.migrations import RunSQL

from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    MEMBER_WORKSPACE_IDS,
    add_foreign_key,
    create_definer_function,
    create_policy,
    grant_definer_access,
)

IN_WORKSPACE = f"workspace_id = {MEMBER_WORKSPACE_IDS}"
# A hashed subplan: built at most once per statement, and only if a row has a project.
NOT_HIDDEN = "NOT IN (SELECT onnie.hidden_projects())"
READABLE = f"{IN_WORKSPACE} AND (project_id IS NULL OR project_id {NOT_HIDDEN})"


def build_parent_check(table: str, column: str, parent: str, condition: str = "true") -> str:
    """Return SQL for whether the caller can read the row of `parent` that `column` refers to."""
    return (
        f"EXISTS (SELECT FROM workspaces_{parent} AS parent"
        f" WHERE parent.id = workspaces_{table}.{column} AND {condition})"
    )


def build_project_check(table: str) -> str:
    """A hidden project and a missing one fail this check alike, before the foreign key is read."""
    is_readable = build_parent_check(table, "project_id", "projects")
    return f"{IN_WORKSPACE} AND (project_id IS NULL OR {is_readable})"


def alter_policy(table: str, using: str, check: str | None = None) -> RunSQL:
    return RunSQL(
        f"ALTER POLICY access ON workspaces_{table} USING ({using}) WITH CHECK ({check or using})"
    )


KEYS = [
    add_foreign_key(
        "workspaces_project_members",
        "project_id",
        "workspaces_projects",
        matching_column="workspace_id",
    ),
    RunSQL("""
        ALTER TABLE workspaces_project_members ADD FOREIGN KEY (workspace_id, user_id)
        REFERENCES workspaces_members (workspace_id, user_id) ON DELETE CASCADE
    """),
    add_foreign_key("workspaces_access_events", "project_id", "workspaces_projects"),
    add_foreign_key(
        "workspaces_notices", "project_id", "workspaces_projects", matching_column="workspace_id"
    ),
]

FUNCTIONS = [
    grant_definer_access("workspaces_project_members", "SELECT"),
    grant_definer_access("workspaces_notices", "SELECT (user_id, task_id, project_id), DELETE"),
    RunSQL("GRANT SELECT (visibility) ON workspaces_projects TO onnie_functions"),
    *(
        RunSQL(f"GRANT SELECT (workspace_id, project_id) ON workspaces_{table} TO onnie_functions")
        for table in ("pages", "tables", "tasks", "templates", "files")
    ),
    create_definer_function(
        "my_projects()",
        "SETOF uuid",
        f"RETURN QUERY SELECT project_id FROM workspaces_project_members WHERE user_id = {CURRENT_USER_ID}",
    ),
    create_definer_function(
        "hidden_projects()",
        "SETOF uuid",
        f"""
        RETURN QUERY SELECT project.id FROM workspaces_members AS me
        JOIN workspaces_projects AS project USING (workspace_id)
        WHERE me.user_id = {CURRENT_USER_ID} AND visibility = 'private' AND project.id NOT IN (
            SELECT project_id FROM workspaces_project_members WHERE user_id = {CURRENT_USER_ID}
        )
        """,
    ),
    create_definer_function(
        "hidden_tables()",
        "SETOF uuid",
        f"""
        RETURN QUERY SELECT id FROM workspaces_tables
        WHERE {IN_WORKSPACE} AND NOT project_id {NOT_HIDDEN} AND project_id IS NOT NULL
        """,
    ),
    *(
        RunSQL(f"ALTER FUNCTION onnie.{name} PARALLEL SAFE ROWS 100")
        for name in ("my_projects", "hidden_projects", "hidden_tables")
    ),
    # Runs as the caller, so the setting can name only a table that their policy lets them read.
    RunSQL("""
        CREATE FUNCTION onnie.scanned_table() RETURNS uuid
        LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$ BEGIN
            RETURN (
                SELECT id FROM public.workspaces_tables
                WHERE id = NULLIF(current_setting('onnie.scanned_table_id', true), '')::uuid
            );
        END $$
    """),
    create_definer_function(
        "orphaned_projects(workspace uuid)",
        "SETOF uuid",
        f"""
        RETURN QUERY SELECT project.id FROM workspaces_members AS me
        JOIN workspaces_projects AS project USING (workspace_id)
        WHERE workspace_id = workspace AND me.user_id = {CURRENT_USER_ID} AND role = 'admin'
        AND visibility = 'private'
        AND NOT EXISTS (SELECT FROM workspaces_project_members WHERE project_id = project.id)
        ORDER BY project.id
        """,
    ),
    # Returns the users whose Inbox changed.
    create_definer_function(
        "delete_stale_notices(project uuid)",
        "SETOF uuid",
        f"""
        RETURN QUERY DELETE FROM workspaces_notices WHERE project_id = project
        AND EXISTS (SELECT FROM workspaces_project_members WHERE project_id = project)
        RETURNING user_id;
        RETURN QUERY DELETE FROM workspaces_notices
        WHERE task_id IN (SELECT id FROM workspaces_tasks WHERE project_id = project)
        AND user_id NOT IN (
            SELECT user_id FROM workspaces_project_members WHERE project_id = project
        )
        AND EXISTS (
            SELECT FROM workspaces_projects
            WHERE id = project AND visibility = 'private' AND {IN_WORKSPACE}
        )
        RETURNING user_id
        """,
        writes=True,
    ),
    # For Undo, which must not report success for an item that it can no longer reach.
    create_definer_function(
        "any_item_exists(ids uuid[])",
        "boolean",
        "RETURN "
        + " OR ".join(
            f"EXISTS (SELECT FROM workspaces_{table} WHERE id = ANY (ids) AND {IN_WORKSPACE})"
            for table in (
                *("projects", "pages", "tables", "records"),
                *("tasks", "comments", "templates", "files"),
            )
        ),
    ),
]

FILES_FOLLOW_TASKS = RunSQL(
    [
        # A Task used to move without its files. A trashed project cannot take a file.
        """
        UPDATE workspaces_files AS file SET
            project_id = CASE WHEN project.trashed_at IS NULL
                THEN task.project_id ELSE file.project_id END,
            task_id = CASE WHEN project.trashed_at IS NULL THEN task.id END
        FROM workspaces_tasks AS task
        LEFT JOIN workspaces_projects AS project ON project.id = task.project_id
        WHERE task.id = file.task_id AND file.project_id IS DISTINCT FROM task.project_id
        """,
        "SET CONSTRAINTS ALL IMMEDIATE",  # Pending key checks would block the DDL that follows.
        """
        CREATE FUNCTION onnie.move_task_files() RETURNS trigger
        LANGUAGE plpgsql SET search_path = public, pg_temp AS $$ BEGIN
            UPDATE workspaces_files SET project_id = NEW.project_id WHERE task_id = NEW.id;
            RETURN NULL;
        END $$
        """,
        """
        CREATE TRIGGER move_task_files AFTER UPDATE OF project_id ON workspaces_tasks FOR EACH ROW
        WHEN (OLD.project_id IS DISTINCT FROM NEW.project_id)
        EXECUTE FUNCTION onnie.move_task_files()
        """,
    ]
)

_IS_IN_TASK_PROJECT = build_parent_check(
    "files",
    "task_id",
    "tasks",
    "parent.project_id IS NOT DISTINCT FROM workspaces_files.project_id",
)
_HAS_READABLE_TASK = f"(task_id IS NULL OR {build_parent_check('notices', 'task_id', 'tasks')})"
_HAS_READABLE_PROJECT = build_parent_check("access_events", "project_id", "projects")

POLICIES = [
    alter_policy(
        "projects",
        f"{IN_WORKSPACE} AND (visibility = 'workspace' OR id IN (SELECT onnie.my_projects()))",
    ),
    # The creator of a private project inserts their membership first, when it is not yet hidden.
    create_policy(
        "workspaces_project_members",
        f"{IN_WORKSPACE} AND project_id {NOT_HIDDEN}",
        check=f"{IN_WORKSPACE} AND (project_id {NOT_HIDDEN} OR user_id = {CURRENT_USER_ID}"
        " AND project_id IN (SELECT onnie.orphaned_projects(workspace_id)))",
    ),
    RunSQL(f"""
        ALTER TABLE workspaces_access_events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY read ON workspaces_access_events FOR SELECT USING ({_HAS_READABLE_PROJECT});
        CREATE POLICY append ON workspaces_access_events FOR INSERT
        WITH CHECK (actor_id = {CURRENT_USER_ID} AND {_HAS_READABLE_PROJECT})
    """),
    *(
        alter_policy(table, READABLE, build_project_check(table))
        for table in ("pages", "tables", "tasks", "templates")
    ),
    alter_policy(
        "files",
        READABLE,
        f"{build_project_check('files')} AND (task_id IS NULL OR {_IS_IN_TASK_PROJECT})",
    ),
    # Not a parent check, which the planner may run per row of a table that has no statistics yet.
    alter_policy(
        "records",
        "table_id = (SELECT onnie.scanned_table())"
        f" OR {IN_WORKSPACE} AND table_id NOT IN (SELECT onnie.hidden_tables())",
    ),
    # A history row goes by its item's current project, and not by the one that it recorded.
    *(
        alter_policy(table, f"{IN_WORKSPACE} AND {build_parent_check(table, column, parent)}")
        for table, column, parent in [
            ("project_history", "id", "projects"),
            ("page_history", "id", "pages"),
            ("task_history", "id", "tasks"),
            ("comments", "task_id", "tasks"),
        ]
    ),
    alter_policy(
        "table_imports",
        f"user_id = {CURRENT_USER_ID} AND {build_parent_check('table_imports', 'table_id', 'tables')}",
    ),
    alter_policy(
        "notices",
        f"user_id = {CURRENT_USER_ID} AND {_HAS_READABLE_TASK}",
        f"{IN_WORKSPACE} AND {_HAS_READABLE_TASK}",
    ),
]

_IS_VISIBLE = "(project_id IS NULL OR project_id NOT IN (SELECT unnest(hidden)))"
# In the order of `workspaces.search`.
_SEARCH_CONDITIONS = {
    "projects": "id NOT IN (SELECT unnest(hidden))",
    "pages": _IS_VISIBLE,
    "tables": _IS_VISIBLE,
    "tasks": _IS_VISIBLE,
    "comments": "task_id IN"
    f" (SELECT id FROM workspaces_tasks WHERE trashed_at IS NULL AND {_IS_VISIBLE})",
    "files": _IS_VISIBLE,
}
_MATCHES = "".join(
    f"""
    RETURN QUERY SELECT {kind}, id, name_words @@ wanted FROM workspaces_{table}
    WHERE workspace_id = workspace AND trashed_at IS NULL AND words @@ wanted AND {condition}
    ORDER BY 3 DESC, updated_at DESC LIMIT most;
    """
    for kind, (table, condition) in enumerate(_SEARCH_CONDITIONS.items())
)

SEARCH = [
    RunSQL("DROP FUNCTION onnie.search"),
    create_definer_function(
        "search(workspace uuid, written text, most integer)",
        "TABLE (kind integer, hit uuid, by_name boolean)",
        f"""
        IF NOT workspace = {MEMBER_WORKSPACE_IDS} THEN RETURN; END IF;
        DECLARE
            wanted tsquery := onnie.wanted(written);
            loosely tsquery := onnie.wanted(written, ':*');
            hidden uuid[] := ARRAY(SELECT onnie.hidden_projects());
        BEGIN
            {_MATCHES}
            RETURN QUERY WITH matching AS MATERIALIZED (
                SELECT id, table_id, trashed_at FROM workspaces_records
                WHERE onnie.cell_words(cells) @@ loosely
            ) SELECT {len(_SEARCH_CONDITIONS)}, id, false FROM matching
            WHERE trashed_at IS NULL AND table_id = ANY (ARRAY(
                SELECT id FROM workspaces_tables
                WHERE workspace_id = workspace AND trashed_at IS NULL AND {_IS_VISIBLE}
            )) LIMIT most;
        END
        """,
    ),
    # A generic plan, or a sequential scan for a common word, would read every row's words.
    RunSQL("ALTER FUNCTION onnie.search SET plan_cache_mode = force_custom_plan"),
    RunSQL("ALTER FUNCTION onnie.search SET enable_seqscan = off"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0005_login_backend_path"),
    ]

    operations = [
        migrations.CreateModel(
            name="AccessEvent",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("made_private", "made the project private"),
                            ("made_visible", "made the project visible to the workspace"),
                            ("added", "added"),
                            ("removed", "removed"),
                            ("left", "left the project"),
                            ("took_over", "took over the project, which had no members"),
                        ],
                        max_length=20,
                    ),
                ),
                ("actor_id", models.UUIDField()),
                ("user_id", models.UUIDField(help_text="Who was added or removed.", null=True)),
            ],
            options={
                "db_table": "workspaces_access_events",
            },
        ),
        migrations.CreateModel(
            name="ProjectMember",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
            options={
                "db_table": "workspaces_project_members",
            },
        ),
        migrations.RemoveIndex(
            model_name="file",
            name="recent_files",
        ),
        migrations.RemoveIndex(
            model_name="page",
            name="recent_pages",
        ),
        migrations.RemoveIndex(
            model_name="task",
            name="recent_tasks",
        ),
        migrations.AddField(
            model_name="historicalproject",
            name="visibility",
            field=models.CharField(
                choices=[("workspace", "Workspace"), ("private", "Private")],
                db_default="workspace",
                default="workspace",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="project",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="workspaces.project",
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="visibility",
            field=models.CharField(
                choices=[("workspace", "Workspace"), ("private", "Private")],
                db_default="workspace",
                default="workspace",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="notice",
            name="reason",
            field=models.CharField(
                choices=[
                    ("assigned", "Assigned to you"),
                    ("needs_input", "Needs your answer"),
                    ("finished", "Finished"),
                    ("failed", "Failed"),
                    ("unassigned", "Unassigned, since its bot was deleted"),
                    ("commented", "New comment"),
                    ("orphaned", "A private project has no members"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="notice",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                to="workspaces.task",
            ),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                include=("project",),
                name="recent_files",
            ),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                include=("project",),
                name="recent_pages",
            ),
        ),
        migrations.AddIndex(
            model_name="project",
            index=models.Index(
                condition=models.Q(("visibility", "private")),
                fields=["workspace", "id"],
                name="private_projects",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                include=("project",),
                name="recent_tasks",
            ),
        ),
        migrations.AddField(
            model_name="accessevent",
            name="project",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="access_events",
                to="workspaces.project",
            ),
        ),
        migrations.AddField(
            model_name="projectmember",
            name="project",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="members",
                to="workspaces.project",
            ),
        ),
        migrations.AddField(
            model_name="projectmember",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="projectmember",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddConstraint(
            model_name="projectmember",
            constraint=models.UniqueConstraint(
                fields=("user", "project"), name="project_member_once"
            ),
        ),
        FILES_FOLLOW_TASKS,
        *KEYS,
        *FUNCTIONS,
        *POLICIES,
        *SEARCH,
    ]
