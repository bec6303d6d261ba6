import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from workspaces.migrations._operations import OPERATOR, add_foreign_key, create_policy
from workspaces.migrations._viewer_policies import deny_viewer_writes

RUNS, RESULTS = "engine_evaluations", "engine_evaluation_results"
EDITOR_WORKSPACE_IDS = (
    "ANY ((SELECT onnie.my_workspaces_as('editor') || onnie.my_workspaces_as('admin'))::uuid[])"
)

KEYS = [
    add_foreign_key(RUNS, "workspace_id", "workspaces_workspaces"),
    add_foreign_key(RUNS, "bot_id", "engine_bots", matching_column="workspace_id"),
    add_foreign_key(RUNS, "user_id", "workspaces_users", on_delete="SET NULL"),
    add_foreign_key(RESULTS, "evaluation_id", RUNS),
]

# The worker runs evaluations as the operator, since a run can belong to no workspace.
POLICIES = [
    create_policy(RUNS, f"{OPERATOR} OR workspace_id = {EDITOR_WORKSPACE_IDS}"),
    deny_viewer_writes(RUNS, exemption=OPERATOR),
    create_policy(
        RESULTS, f"EXISTS (SELECT FROM {RUNS} AS run WHERE run.id = evaluation_id)", check=OPERATOR
    ),
]


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0012_file_rereading"),
        ("workspaces", "0012_evaluation_users"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Evaluation",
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
                ("instructions", models.TextField(blank=True)),
                (
                    "is_draft",
                    models.BooleanField(default=False, help_text="The bot has other instructions."),
                ),
                (
                    "tier",
                    models.CharField(choices=[("fast", "Fast"), ("pro", "Pro")], max_length=10),
                ),
                (
                    "variant",
                    models.CharField(
                        choices=[("standard", "Standard"), ("high", "High")], max_length=10
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=200)),
                ("timeout_seconds", models.PositiveIntegerField(help_text="For each case.")),
                ("encoded_suite", models.TextField(blank=True)),
                ("case_count", models.PositiveIntegerField()),
                ("done_count", models.PositiveIntegerField(default=0)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("is_stop_requested", models.BooleanField(default=False)),
                ("lease_expires_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("case_started_at", models.DateTimeField(null=True)),
                ("encoded_state", models.TextField(blank=True)),
                (
                    "bot",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="engine.bot",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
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
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "db_table": "engine_evaluations",
            },
        ),
        migrations.CreateModel(
            name="CaseResult",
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
                ("position", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=200)),
                ("category", models.CharField(max_length=50)),
                (
                    "digest",
                    models.CharField(
                        help_text="Equal for equal cases with equal data.", max_length=64
                    ),
                ),
                (
                    "is_passed_by_inaction",
                    models.BooleanField(default=False, help_text="Doing nothing passes it."),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("correct", "Correct"),
                            ("unchanged", "Unchanged"),
                            ("harmful", "Harmful"),
                        ],
                        max_length=10,
                    ),
                ),
                ("failures", models.JSONField(default=list)),
                ("error", models.TextField(blank=True, help_text="Why its work did not finish.")),
                ("trace", models.JSONField(default=list)),
                ("seconds", models.FloatField(default=0)),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("cached_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                ("credits", models.DecimalField(decimal_places=10, default=0, max_digits=24)),
                (
                    "evaluation",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="results",
                        to="engine.evaluation",
                    ),
                ),
            ],
            options={
                "db_table": "engine_evaluation_results",
                "ordering": ["position"],
            },
        ),
        migrations.AddConstraint(
            model_name="evaluation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "running")),
                fields=("workspace",),
                name="one_running_evaluation",
            ),
        ),
        migrations.AddConstraint(
            model_name="caseresult",
            constraint=models.UniqueConstraint(
                fields=("evaluation", "position"), name="case_scored_once"
            ),
        ),
        *KEYS,
        *POLICIES,
    ]
