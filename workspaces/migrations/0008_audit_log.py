import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    MEMBER_WORKSPACE_IDS,
    OPERATOR,
    add_foreign_key,
)
from workspaces.migrations._viewer_policies import build_writer_condition, create_restrictive_policy

TABLE = "workspaces_audit_entries"
IS_ACCOUNT_ACTION = "action ~ '^(sign_in|token)[.]' OR action = 'invitation.accepted'"

# With no policy for UPDATE or DELETE, the application's role can do neither.
POLICIES = migrations.RunSQL(
    [
        f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        f"""
        CREATE POLICY read_by_admins ON {TABLE} FOR SELECT
        USING (workspace_id = ANY ((SELECT onnie.my_workspaces_as('admin'))::uuid[]))
        """,
        f"""
        CREATE POLICY inserted_by_actor ON {TABLE} FOR INSERT
        WITH CHECK (workspace_id = {MEMBER_WORKSPACE_IDS} AND (actor_id = {CURRENT_USER_ID} OR {OPERATOR}))
        """,
        create_restrictive_policy(
            TABLE, "INSERT", f"WITH CHECK ({build_writer_condition(exemption=IS_ACCOUNT_ACTION)})"
        ),
    ]
)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0007_viewer_role")]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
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
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
                ("action", models.CharField(max_length=40)),
                ("actor_id", models.UUIDField(null=True)),
                ("actor", models.CharField(max_length=254)),
                ("via_bot_id", models.UUIDField(null=True)),
                ("target_id", models.UUIDField(null=True)),
                ("target", models.CharField(blank=True, max_length=254)),
                ("details", models.TextField(blank=True)),
            ],
            options={
                "db_table": TABLE,
                "indexes": [
                    models.Index(fields=["workspace", "created_at", "id"], name="audit_by_time"),
                    models.Index(
                        fields=["workspace", "actor", "created_at", "id"], name="audit_by_actor"
                    ),
                    models.Index(
                        fields=["workspace", "action", "created_at", "id"], name="audit_by_action"
                    ),
                ],
            },
        ),
        add_foreign_key(TABLE, "workspace_id", "workspaces_workspaces"),
        POLICIES,
    ]
