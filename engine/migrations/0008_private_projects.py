"""Hides the runs and the usage of Tasks in private projects."""

from django.db import migrations

from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    MEMBER_WORKSPACE_IDS,
    create_definer_function,
)

# A run's owner keeps access to its row, so that dispatch can stop it after they lose the Task.
_IS_READABLE_RUN = f"""workspace_id = {MEMBER_WORKSPACE_IDS} AND (user_id = {CURRENT_USER_ID}
    OR EXISTS (SELECT FROM workspaces_tasks AS task WHERE task.id = engine_task_runs.task_id))"""


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0007_standard_names"),
        ("workspaces", "0006_private_projects"),
    ]

    operations = [
        migrations.RunSQL(f"""
            ALTER POLICY access ON engine_task_runs
            USING ({_IS_READABLE_RUN}) WITH CHECK ({_IS_READABLE_RUN});
            CREATE POLICY readable_task ON engine_task_runs AS RESTRICTIVE FOR INSERT
            WITH CHECK (task_id IS NULL OR EXISTS (
                SELECT FROM workspaces_tasks AS task WHERE task.id = engine_task_runs.task_id
            ))
        """),
        migrations.RunSQL("""
            CREATE CONSTRAINT TRIGGER renew_config_revision
            AFTER INSERT OR UPDATE OR DELETE ON workspaces_project_members
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION onnie.renew_config_revision()
        """),
        create_definer_function(
            "count_running_runs(workspace uuid)",
            "bigint",
            f"""RETURN (
                SELECT count(*) FROM engine_task_runs
                WHERE workspace_id = workspace AND state = 'running' AND workspace = {MEMBER_WORKSPACE_IDS}
            )""",
        ),
        # One member of each hidden project in which `bot` has an open Task.
        create_definer_function(
            "hidden_task_readers(bot uuid)",
            "SETOF uuid",
            """
            RETURN QUERY SELECT DISTINCT ON (reader.project_id) reader.user_id
            FROM workspaces_project_members AS reader
            JOIN workspaces_members AS member USING (workspace_id, user_id)
            WHERE reader.project_id IN (SELECT onnie.hidden_projects())
            AND member.role IN ('member', 'editor', 'admin')
            AND reader.project_id IN (
                SELECT project_id FROM workspaces_tasks WHERE assignee_bot_id = bot
                AND trashed_at IS NULL AND status IN ('todo', 'in_progress', 'needs_input')
            )
            ORDER BY reader.project_id, reader.created_at
            """,
        ),
        migrations.RunSQL("DROP FUNCTION onnie.usage_in"),
        # The usage of a hidden Task counts in every total, with no Task.
        create_definer_function(
            "usage_in(workspace uuid, month date)",
            "TABLE (day integer, bot uuid, model_id text, task uuid, person uuid,"
            " input bigint, output bigint, spent numeric)",
            f"""
            RETURN QUERY SELECT
                (created_at AT TIME ZONE 'UTC')::date - month + 1, bot_id, model::text,
                CASE WHEN task_id NOT IN (
                    SELECT id FROM workspaces_tasks
                    WHERE project_id = ANY (ARRAY(SELECT onnie.hidden_projects()))
                ) THEN task_id END,
                user_id, sum(input_tokens), sum(output_tokens), sum(credits)
            FROM engine_token_ledger
            WHERE workspace_id = workspace AND created_at >= month::timestamp AT TIME ZONE 'UTC'
            AND created_at < (month + interval '1 month') AT TIME ZONE 'UTC'
            AND EXISTS (
                SELECT FROM workspaces_members
                WHERE workspace_id = workspace AND user_id = {CURRENT_USER_ID} AND role = 'admin'
            )
            GROUP BY 1, 2, 3, 4, 5 ORDER BY 1
            """,
        ),
    ]
