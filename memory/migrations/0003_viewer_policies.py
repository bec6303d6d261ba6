from django.db import migrations

from workspaces.migrations._operations import CURRENT_USER_ID, create_definer_function
from workspaces.migrations._viewer_policies import deny_viewer_writes

TABLES = (
    "engine_memory",
    "engine_workspace_memory",
    "engine_user_memory",
    "engine_memory_terms",
    "engine_memory_sketches",
)


class Migration(migrations.Migration):
    dependencies = [("memory", "0002_sketch_index"), ("workspaces", "0007_viewer_role")]

    operations = [
        *(deny_viewer_writes(table, exemption=f"owner_id = {CURRENT_USER_ID}") for table in TABLES),
        migrations.RunSQL("DROP FUNCTION onnie.unembedded"),
        # A viewer cannot store the embedding of a shared memory.
        create_definer_function(
            "unembedded(model text)",
            "TABLE (workspace uuid, reader uuid)",
            """
            RETURN QUERY SELECT DISTINCT ON (waiting.workspace_id, waiting.user_id)
                member.workspace_id, member.user_id
            FROM (
                SELECT DISTINCT workspace_id, user_id FROM engine_memory
                WHERE embedded_by < model OR embedded_by > model
            ) AS waiting JOIN workspaces_members AS member USING (workspace_id)
            WHERE coalesce(waiting.user_id = member.user_id, member.role <> 'viewer')
            """,
        ),
    ]
