"""Pages get a parent page, and pages and Tasks get a column with the pages that they link to."""

import django.db.models.deletion
from django.db import migrations, models
from django.db.migrations import RunSQL

# Key checks bypass the policies. Because this key includes the project, a hidden parent fails it
# as a missing one does. `scope_ids` is an array because a key with a NULL column is not checked,
# and so that a check cannot be planned on an index of the workspace, which makes it quadratic.
PARENT_KEY = RunSQL(
    [
        """
        ALTER TABLE workspaces_pages
        ADD scope_ids uuid[] GENERATED ALWAYS AS (ARRAY[workspace_id, project_id]) STORED,
        ADD linked_page_ids uuid[] GENERATED ALWAYS AS (onnie.find_page_ids(body)) STORED,
        ADD CONSTRAINT page_in_scope UNIQUE (id, scope_ids),
        ADD CONSTRAINT page_is_not_its_parent CHECK (parent_id <> id)
        """,
        """
        ALTER TABLE workspaces_pages ADD CONSTRAINT parent_in_same_project
        FOREIGN KEY (parent_id, scope_ids) REFERENCES workspaces_pages (id, scope_ids)
        ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
        """,
        # If most pages have one parent, the real statistic makes each key check scan the table.
        "ALTER TABLE workspaces_pages ALTER parent_id SET (n_distinct = -0.2)",
    ]
)

SUBPAGES_FOLLOW_PARENT = RunSQL(
    [
        """
        CREATE FUNCTION onnie.move_subpages() RETURNS trigger
        LANGUAGE plpgsql SET search_path = public, pg_temp SET plan_cache_mode = force_custom_plan
        AS $$
        DECLARE level_ids uuid[] := ARRAY[NEW.id];
        BEGIN
            WHILE level_ids IS NOT NULL LOOP
                WITH moved_pages AS (
                    UPDATE workspaces_pages SET project_id = NEW.project_id
                    WHERE parent_id = ANY (level_ids) AND project_id IS DISTINCT FROM NEW.project_id
                    RETURNING id
                ) SELECT array_agg(id) INTO level_ids FROM moved_pages;
            END LOOP;
            RETURN NULL;
        END $$
        """,
        # One call moves the whole subtree, so its own updates do not fire the trigger again.
        """
        CREATE TRIGGER move_subpages AFTER UPDATE OF project_id ON workspaces_pages FOR EACH ROW
        WHEN (OLD.project_id IS DISTINCT FROM NEW.project_id AND pg_trigger_depth() = 0)
        EXECUTE FUNCTION onnie.move_subpages()
        """,
    ]
)

# Matches `ref:page:UUID` and a page's URL. Returns NULL for a text with neither.
FIND_PAGE_IDS = RunSQL(
    [
        """
        CREATE FUNCTION onnie.find_page_ids(markdown text) RETURNS uuid[]
        LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$ BEGIN
            IF strpos(markdown, 'ref:page:') = 0 AND strpos(markdown, '/pages/') = 0 THEN
                RETURN NULL;
            END IF;
            RETURN (
                SELECT array_agg(DISTINCT left(suffix, 36)::uuid)
                FROM string_to_table(replace(markdown, '/pages/', 'ref:page:'), 'ref:page:')
                    WITH ORDINALITY AS parts (suffix, part_number)
                WHERE part_number > 1
                AND left(suffix, 36) ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
            );
        END $$
        """
    ]
)

# Under row-level security Postgres would not use a GIN index, so these list the rows with links.
LINK_INDEXES = RunSQL(
    [
        """
        ALTER TABLE workspaces_tasks
        ADD linked_page_ids uuid[] GENERATED ALWAYS AS (onnie.find_page_ids(description)) STORED
        """,
        *(
            f"CREATE INDEX {name}_with_links ON workspaces_{name} (workspace_id)"
            " WHERE linked_page_ids IS NOT NULL AND trashed_at IS NULL"
            for name in ("pages", "tasks")
        ),
    ]
)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0008_audit_log")]

    operations = [
        migrations.AddField(
            model_name="page",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="subpages",
                to="workspaces.page",
            ),
        ),
        migrations.AddField(
            model_name="historicalpage",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="workspaces.page",
            ),
        ),
        FIND_PAGE_IDS,
        PARENT_KEY,
        SUBPAGES_FOLLOW_PARENT,
        LINK_INDEXES,
    ]
