import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from workspaces.migrations import _operations as schema
from workspaces.migrations._operations import CURRENT_USER_ID, MEMBER_WORKSPACE_IDS

TABLE = "workspaces_table_imports"


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0002_user_time_zone"),
    ]

    operations = [
        migrations.CreateModel(
            name="TableImport",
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
                ("file_name", models.CharField(max_length=200)),
                ("created_table", models.BooleanField()),
                ("counts", models.JSONField()),
                ("writes", models.BinaryField()),
                (
                    "table",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.table",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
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
            ],
            options={
                "db_table": "workspaces_table_imports",
            },
        ),
        schema.add_foreign_key(
            TABLE, "table_id", "workspaces_tables", matching_column="workspace_id"
        ),
        schema.add_foreign_key(TABLE, "user_id", "workspaces_users"),
        schema.create_policy(
            TABLE, f"user_id = {CURRENT_USER_ID} AND workspace_id = {MEMBER_WORKSPACE_IDS}"
        ),
    ]
