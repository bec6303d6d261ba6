"""Chat files record what was not read. Existing files become due to be read again."""

from django.db import migrations, models
from django.utils import timezone

from workspaces.migrations._operations import OPERATOR, create_definer_function

# Returns a user who can write the file. A claim expires, so that a crash loses no work.
CLAIM_SQL = f"""
    IF ({OPERATOR}) IS NOT TRUE THEN RETURN; END IF;
    RETURN QUERY UPDATE engine_chat_files AS file SET reread_at = now() + interval '1 hour'
    WHERE file.id = (
        SELECT id FROM engine_chat_files WHERE reread_at <= now()
        ORDER BY reread_at DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING file.id, file.user_id, true;
    RETURN QUERY UPDATE workspaces_files AS file SET reread_at = now() + interval '1 hour'
    WHERE file.id = (
        SELECT id FROM workspaces_files WHERE reread_at <= now()
        ORDER BY reread_at DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING file.id, (
        SELECT member.user_id FROM workspaces_members AS member
        WHERE member.workspace_id = file.workspace_id AND member.role <> 'viewer' AND (
            NOT EXISTS (
                SELECT FROM workspaces_projects WHERE id = file.project_id AND visibility = 'private'
            )
            OR member.user_id IN (
                SELECT user_id FROM workspaces_project_members WHERE project_id = file.project_id
            )
        )
        LIMIT 1
    ), false
"""


class Migration(migrations.Migration):
    dependencies = [("engine", "0011_chat_passages"), ("workspaces", "0011_file_warnings")]

    operations = [
        migrations.AddField(
            "chatfile",
            "warning",
            models.TextField(
                blank=True, db_default="", default="", help_text="What was not read, and why."
            ),
        ),
        # The default reaches every existing row, whatever the policies hide.
        migrations.AddField(
            "chatfile",
            "reread_at",
            models.DateTimeField(blank=True, null=True, default=timezone.now),
            preserve_default=False,
        ),
        migrations.AddIndex(
            "chatfile",
            models.Index(
                fields=["reread_at"],
                name="chat_files_to_reread",
                condition=models.Q(reread_at__isnull=False),
            ),
        ),
        migrations.RunSQL("""
            GRANT SELECT (id, reread_at), UPDATE (reread_at) ON workspaces_files TO onnie_functions;
            GRANT SELECT (id, user_id, reread_at), UPDATE (reread_at) ON engine_chat_files
            TO onnie_functions;
            CREATE POLICY rereading ON engine_chat_files TO onnie_functions USING (reread_at IS NOT NULL);
        """),
        create_definer_function(
            "claim_file_to_reread()",
            "TABLE (file_id uuid, writer_id uuid, is_chat_file boolean)",
            CLAIM_SQL,
            writes=True,
        ),
    ]
