import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
import pgvector.django.bit
import pgvector.django.halfvec
from django.conf import settings
from django.db import migrations, models

from memory.migrations._sql_0001 import MEMORY


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Contribution",
            fields=[
                ("memory_id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_memory_contributions",
            },
        ),
        migrations.CreateModel(
            name="Memory",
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
                ("version", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[("workspace", "Workspace"), ("user", "User")], max_length=10
                    ),
                ),
                (
                    "owner_id",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.comparison.Coalesce(
                            "user", "workspace", output_field=models.UUIDField()
                        ),
                        output_field=models.UUIDField(),
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("correction", "Correction"),
                            ("fact", "Fact"),
                            ("preference", "Preference"),
                            ("pattern", "Pattern"),
                        ],
                        max_length=10,
                    ),
                ),
                ("content", models.TextField()),
                ("replaced_by", models.UUIDField(blank=True, null=True)),
                (
                    "terms",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "embedded_by",
                    models.TextField(blank=True, help_text="The model behind the next three."),
                ),
                ("embedding", pgvector.django.halfvec.HalfVectorField(blank=True, null=True)),
                ("sketch", models.BinaryField(blank=True, null=True)),
                ("token_signs", models.BinaryField(blank=True, default=bytes)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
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
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "memories",
                "db_table": "engine_memory",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("scope", "workspace"), ("user", None)),
                            models.Q(("scope", "user"), ("user__isnull", False)),
                            _connector="OR",
                        ),
                        name="personal_memory_has_owner",
                    )
                ],
            },
        ),
        *MEMORY,
    ]
