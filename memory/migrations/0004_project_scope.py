"""Adds a partition for the memories of projects. The `owner_id` of such a memory is its project."""

from django.db import migrations, models
from django.db.migrations import RunSQL
from django.db.models.functions import Coalesce

from workspaces.migrations import _operations as schema
from workspaces.migrations._operations import CURRENT_USER_ID, MEMBER_WORKSPACE_IDS
from workspaces.migrations._viewer_policies import deny_viewer_writes

# The last operand is a hashed subplan, which runs only if a statement meets a project's row.
VISIBLE = (
    f"owner_id = {CURRENT_USER_ID} OR owner_id = {MEMBER_WORKSPACE_IDS}"
    " OR owner_id IN (SELECT onnie.readable_projects())"
)
WRITABLE = f"({VISIBLE}) AND workspace_id = {MEMBER_WORKSPACE_IDS}"
INDEX_TABLES = ("engine_memory_terms", "engine_memory_sketches")

# Postgres before 17 cannot change the expression of a generated column, so a trigger replaces it.
GENERATE_OWNER_ID = (
    "ALTER TABLE engine_memory ALTER owner_id DROP EXPRESSION",
    """
    CREATE FUNCTION onnie.set_memory_owner() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.owner_id = coalesce(NEW.user_id, NEW.project_id, NEW.workspace_id);
        RETURN NEW;
    END $$
    """,
    """
    CREATE TRIGGER set_memory_owner BEFORE INSERT OR UPDATE ON engine_memory
    FOR EACH ROW EXECUTE FUNCTION onnie.set_memory_owner()
    """,
)

PARTITION = [
    RunSQL(
        [
            "CREATE TABLE engine_project_memory PARTITION OF engine_memory"
            " FOR VALUES IN ('project')",
            "CREATE INDEX ON engine_memory (workspace_id, project_id) WHERE project_id IS NOT NULL",
            """
            CREATE OR REPLACE TRIGGER index_terms
            AFTER INSERT OR DELETE OR UPDATE OF terms, replaced_by, project_id
            ON engine_memory FOR EACH ROW EXECUTE FUNCTION onnie.index_terms()
            """,
            """
            CREATE OR REPLACE TRIGGER index_sketch
            AFTER INSERT OR DELETE OR UPDATE OF sketch, embedded_by, kind, replaced_by, project_id
            ON engine_memory FOR EACH ROW EXECUTE FUNCTION onnie.index_sketch()
            """,
        ]
    ),
    schema.add_foreign_key(
        "engine_memory", "project_id", "workspaces_projects", matching_column="workspace_id"
    ),
]

POLICIES = [
    schema.create_definer_function(
        "readable_projects()",
        "SETOF uuid",
        f"""
        RETURN QUERY SELECT project.id FROM workspaces_members AS me
        JOIN workspaces_projects AS project USING (workspace_id)
        WHERE me.user_id = {CURRENT_USER_ID}
        AND (visibility = 'workspace' OR project.id IN (SELECT onnie.my_projects()))
        """,
    ),
    RunSQL("ALTER FUNCTION onnie.readable_projects PARALLEL SAFE ROWS 100"),
    schema.create_policy("engine_project_memory", VISIBLE, WRITABLE),
    deny_viewer_writes("engine_project_memory"),
    *(
        RunSQL(f"ALTER POLICY access ON {table} USING ({VISIBLE}) WITH CHECK ({WRITABLE})")
        for table in ("engine_memory", *INDEX_TABLES)
    ),
]

# When the cascade deletes the memories, their project is gone, so policies hide these rows.
DELETE_INDEX_ROWS = [
    *(
        schema.grant_definer_access(table, "SELECT (workspace_id, owner_id), DELETE")
        for table in INDEX_TABLES
    ),
    schema.create_definer_function(
        "unindex_project_memory()",
        "trigger",
        "".join(
            f"DELETE FROM {table} WHERE workspace_id = OLD.workspace_id AND owner_id = OLD.id; "
            for table in INDEX_TABLES
        )
        + "RETURN NULL",
        writes=True,
    ),
    RunSQL("""
        CREATE TRIGGER unindex_project_memory AFTER DELETE ON workspaces_projects
        FOR EACH ROW EXECUTE FUNCTION onnie.unindex_project_memory()
    """),
]

ITEM_TABLES = ("projects", "pages", "tables", "records", "tasks", "comments", "templates", "files")
FUNCTIONS = [
    RunSQL("GRANT SELECT (id, project_id) ON engine_memory TO onnie_functions"),
    RunSQL("DROP FUNCTION onnie.unembedded, onnie.any_item_exists"),
    # For each owner, one user who may write its memories.
    schema.create_definer_function(
        "unembedded(model text)",
        "TABLE (workspace uuid, reader uuid)",
        """
        RETURN QUERY SELECT DISTINCT ON (waiting.workspace_id, waiting.user_id, waiting.project_id)
            member.workspace_id, member.user_id
        FROM (
            SELECT DISTINCT workspace_id, user_id, project_id FROM engine_memory
            WHERE embedded_by < model OR embedded_by > model
        ) AS waiting JOIN workspaces_members AS member USING (workspace_id)
        LEFT JOIN workspaces_projects AS project ON project.id = waiting.project_id
        WHERE coalesce(waiting.user_id = member.user_id, member.role <> 'viewer')
        AND (visibility IS DISTINCT FROM 'private' OR EXISTS (
            SELECT FROM workspaces_project_members
            WHERE project_id = project.id AND user_id = member.user_id
        ))
        """,
    ),
    schema.create_definer_function(
        "any_item_exists(ids uuid[])",
        "boolean",
        "RETURN "
        + " OR ".join(
            f"EXISTS (SELECT FROM {table} WHERE id = ANY (ids) AND {condition}"
            f" AND workspace_id = {MEMBER_WORKSPACE_IDS})"
            for table, condition in [
                *((f"workspaces_{name}", "true") for name in ITEM_TABLES),
                ("engine_memory", "project_id IS NOT NULL"),
            ]
        ),
    ),
]


class Migration(migrations.Migration):
    dependencies = [("memory", "0003_viewer_policies"), ("workspaces", "0006_private_projects")]

    operations = [
        migrations.AddField(
            model_name="memory",
            name="project",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=models.DO_NOTHING,
                related_name="+",
                to="workspaces.project",
            ),
        ),
        migrations.AlterField(
            model_name="memory",
            name="scope",
            field=models.CharField(
                choices=[("workspace", "Workspace"), ("project", "Project"), ("user", "User")],
                max_length=10,
            ),
        ),
        RunSQL(
            GENERATE_OWNER_ID,
            state_operations=[
                migrations.AlterField(
                    model_name="memory",
                    name="owner_id",
                    field=models.GeneratedField(
                        db_persist=True,
                        expression=Coalesce(
                            "user", "project", "workspace", output_field=models.UUIDField()
                        ),
                        output_field=models.UUIDField(),
                    ),
                )
            ],
        ),
        migrations.RemoveConstraint(model_name="memory", name="personal_memory_has_owner"),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.CheckConstraint(
                condition=models.Q(scope="workspace", user=None, project=None)
                | models.Q(scope="project", user=None, project__isnull=False)
                | models.Q(scope="user", user__isnull=False, project=None),
                name="memory_owner_matches_scope",
            ),
        ),
        *PARTITION,
        *POLICIES,
        *DELETE_INDEX_ROWS,
        *FUNCTIONS,
    ]
