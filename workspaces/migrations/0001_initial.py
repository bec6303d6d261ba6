import uuid

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
import simple_history.models
from django.conf import settings
from django.db import migrations, models

import workspaces.models.accounts
import workspaces.models.files
import workspaces.models.projects
import workspaces.schedules
from workspaces.migrations import _operations as schema
from workspaces.migrations._operations import CURRENT_USER_ID, MEMBER_WORKSPACE_IDS
from workspaces.migrations._sql_0001 import SEARCH

FUNCTION_ROLE = migrations.RunSQL(
    [
        # Roles belong to the cluster, so another database may have made it already.
        "DO $$ BEGIN CREATE ROLE onnie_functions NOLOGIN;"
        " EXCEPTION WHEN duplicate_object THEN NULL; END $$",
        "GRANT onnie_functions TO CURRENT_USER",
        "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public",
        "CREATE SCHEMA onnie",
        "GRANT USAGE, CREATE ON SCHEMA onnie TO onnie_functions",
        "GRANT USAGE ON SCHEMA public TO onnie_functions",
    ]
)

FUNCTIONS = [
    schema.grant_definer_access("workspaces_workspaces", "SELECT (id, name)"),
    schema.grant_definer_access("workspaces_members", "SELECT"),
    schema.grant_definer_access("workspaces_invitations", "SELECT (digest, invited_by_id)"),
    schema.grant_definer_access("workspaces_api_tokens", "SELECT (digest, user_id)"),
    schema.create_definer_function(
        "my_workspaces()",
        "uuid[]",
        f"RETURN ARRAY(SELECT workspace_id FROM workspaces_members WHERE user_id = {CURRENT_USER_ID})",
    ),
    # Every policy calls it, and would otherwise keep large scans on one core.
    migrations.RunSQL("ALTER FUNCTION onnie.my_workspaces PARALLEL SAFE"),
    schema.create_definer_function(
        "has_members(workspace uuid)",
        "boolean",
        "RETURN EXISTS (SELECT FROM workspaces_members WHERE workspace_id = workspace)",
    ),
    schema.create_definer_function(
        "token_owner(presented text)",
        "uuid",
        "RETURN (SELECT user_id FROM workspaces_api_tokens WHERE digest = presented)",
    ),
    schema.create_definer_function(
        "inviter(presented text)",
        "uuid",
        """RETURN (
            SELECT member.user_id FROM workspaces_invitations AS invitation
            JOIN workspaces_members AS member ON member.id = invitation.invited_by_id
            WHERE invitation.digest = presented
        )""",
    ),
    schema.create_definer_function(
        "workspaces_called(wanted text)",
        "TABLE (workspace uuid, insider uuid)",
        """RETURN QUERY
            SELECT DISTINCT ON (found.id) found.id, member.user_id
            FROM workspaces_workspaces AS found
            JOIN workspaces_members AS member ON member.workspace_id = found.id
            WHERE lower(found.name) = lower(wanted) OR found.id::text = wanted""",
    ),
]

IN_PROJECTS = [f"workspaces_{name}" for name in ("pages", "tables", "tasks", "templates", "files")]
HISTORIES = {
    f"workspaces_{noun}_history": f"workspaces_{noun}s"
    for noun in ("workspace", "project", "page", "task")
}
SAME = "workspace_id"

KEYS = [
    schema.add_foreign_key("workspaces_members", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("workspaces_members", "user_id", "workspaces_users"),
    schema.add_foreign_key("workspaces_invitations", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("workspaces_invitations", "invited_by_id", "workspaces_members"),
    schema.add_foreign_key("workspaces_api_tokens", "user_id", "workspaces_users"),
    *(
        schema.add_foreign_key(table, "workspace_id", "workspaces_workspaces")
        for table in ["workspaces_projects", *IN_PROJECTS]
    ),
    *(
        schema.add_foreign_key(t, "project_id", "workspaces_projects", matching_column=SAME)
        for t in IN_PROJECTS
    ),
    *(schema.add_foreign_key(history, "id", table) for history, table in HISTORIES.items()),
    schema.add_foreign_key(
        "workspaces_records", "table_id", "workspaces_tables", matching_column=SAME
    ),
    # A Task's creator and a comment's author have no key: both outlive a deleted account.
    schema.add_foreign_key(
        "workspaces_tasks", "assignee_user_id", "workspaces_users", on_delete="SET NULL"
    ),
    schema.add_foreign_key(
        "workspaces_templates", "assignee_user_id", "workspaces_users", on_delete="SET NULL"
    ),
    schema.add_foreign_key(
        "workspaces_templates", "scheduler_id", "workspaces_members", on_delete="SET NULL"
    ),
    schema.add_foreign_key(
        "workspaces_comments", "task_id", "workspaces_tasks", matching_column=SAME
    ),
    schema.add_foreign_key(
        "workspaces_files",
        "task_id",
        "workspaces_tasks",
        matching_column=SAME,
        on_delete="SET NULL",
    ),
    schema.create_blob_discard_trigger("workspaces_files"),
    schema.add_foreign_key("workspaces_notices", "user_id", "workspaces_users"),
    schema.add_foreign_key(
        "workspaces_notices", "task_id", "workspaces_tasks", matching_column=SAME
    ),
    schema.add_foreign_key("workspaces_notices", "comment_id", "workspaces_comments"),
    # Undo removes a version from the history, and so its notices from every Inbox.
    migrations.RunSQL("""
        CREATE UNIQUE INDEX ON workspaces_task_history (version);
        ALTER TABLE workspaces_notices ADD FOREIGN KEY (task_version)
        REFERENCES workspaces_task_history (version) ON DELETE CASCADE
    """),
]

POLICIES = [
    schema.create_policy("workspaces_workspaces", f"id = {MEMBER_WORKSPACE_IDS}"),
    schema.create_policy(
        "workspaces_members",
        f"workspace_id = {MEMBER_WORKSPACE_IDS}",
        # A member lets others in. Only a founder lets themselves in.
        check=f"workspace_id = {MEMBER_WORKSPACE_IDS}"
        f" OR (user_id = {CURRENT_USER_ID} AND NOT onnie.has_members(workspace_id))",
    ),
    schema.create_member_policy("workspaces_invitations"),
    schema.create_owner_policy("workspaces_api_tokens"),
    schema.create_policy("workspaces_workspace_history", f"id = {MEMBER_WORKSPACE_IDS}"),
    *(
        schema.create_member_policy(f"workspaces_{name}")
        for name in (
            *("projects", "pages", "tables", "records", "tasks", "comments", "templates"),
            *("project_history", "page_history", "task_history", "files"),
        )
    ),
    schema.create_policy("workspaces_discarded_blobs", schema.OPERATOR, check="true"),
    # Teammates post to an Inbox, and only its owner reads it.
    schema.create_policy(
        "workspaces_notices",
        f"user_id = {CURRENT_USER_ID}",
        check=f"workspace_id = {MEMBER_WORKSPACE_IDS}",
    ),
]


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="DiscardedBlob",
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
                ("name", models.CharField(max_length=100)),
            ],
            options={
                "db_table": "workspaces_discarded_blobs",
            },
        ),
        migrations.CreateModel(
            name="Project",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("name", models.CharField(max_length=100)),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="context (onnie_md)",
                    ),
                ),
            ],
            options={
                "db_table": "workspaces_projects",
            },
        ),
        migrations.CreateModel(
            name="Workspace",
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
                ("name", models.CharField(max_length=100)),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="context (onnie_md)",
                    ),
                ),
            ],
            options={
                "db_table": "workspaces_workspaces",
            },
        ),
        migrations.CreateModel(
            name="User",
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
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("name", models.CharField(blank=True, max_length=100)),
                ("email_is_proven", models.BooleanField(default=True)),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "db_table": "workspaces_users",
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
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
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "workspaces_api_tokens",
            },
        ),
        migrations.CreateModel(
            name="HistoricalWorkspace",
            fields=[
                ("id", models.UUIDField(db_index=True, default=uuid.uuid4, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("version", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("via_bot_id", models.UUIDField(null=True)),
                ("name", models.CharField(max_length=100)),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="context (onnie_md)",
                    ),
                ),
                (
                    "history_id",
                    models.BigAutoField(editable=False, primary_key=True, serialize=False),
                ),
                ("history_date", models.DateTimeField()),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(
                        choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1
                    ),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "historical workspace",
                "verbose_name_plural": "historical workspaces",
                "db_table": "workspaces_workspace_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="Member",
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
                    "role",
                    models.CharField(
                        choices=[("member", "Member"), ("editor", "Editor"), ("admin", "Admin")],
                        max_length=10,
                    ),
                ),
                (
                    "compact_at",
                    models.DateTimeField(
                        default=workspaces.models.accounts.get_next_compaction_time,
                        editable=False,
                        help_text="When their memory is next compacted.",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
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
                "db_table": "workspaces_members",
            },
        ),
        migrations.CreateModel(
            name="Table",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("name", models.CharField(max_length=200)),
                ("layout", models.JSONField(blank=True, default=list)),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="%(class)ss",
                        to="workspaces.project",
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
                "db_table": "workspaces_tables",
            },
        ),
        migrations.CreateModel(
            name="Task",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "description",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(100000)]
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("todo", "To do"),
                            ("in_progress", "In progress"),
                            ("needs_input", "Needs input"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="todo",
                        max_length=20,
                    ),
                ),
                (
                    "priority",
                    models.CharField(
                        choices=[
                            ("urgent", "Urgent"),
                            ("high", "High"),
                            ("normal", "Normal"),
                            ("low", "Low"),
                        ],
                        default="normal",
                        max_length=10,
                    ),
                ),
                ("due_date", models.DateField(blank=True, null=True)),
                ("assignee_bot_id", models.UUIDField(blank=True, db_index=True, null=True)),
                (
                    "assignee_user",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "creator",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="%(class)ss",
                        to="workspaces.project",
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
                "db_table": "workspaces_tasks",
            },
        ),
        migrations.CreateModel(
            name="Comment",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("via_bot_id", models.UUIDField(blank=True, null=True)),
                (
                    "body",
                    models.TextField(
                        validators=[django.core.validators.MaxLengthValidator(100000)]
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="comments",
                        to="workspaces.task",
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
                "db_table": "workspaces_comments",
            },
        ),
        migrations.CreateModel(
            name="Template",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "description",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(100000)]
                    ),
                ),
                (
                    "priority",
                    models.CharField(
                        choices=[
                            ("urgent", "Urgent"),
                            ("high", "High"),
                            ("normal", "Normal"),
                            ("low", "Low"),
                        ],
                        default="normal",
                        max_length=10,
                    ),
                ),
                ("assignee_bot_id", models.UUIDField(blank=True, db_index=True, null=True)),
                (
                    "schedule",
                    models.CharField(
                        blank=True,
                        help_text="A cron expression, or empty.",
                        max_length=200,
                        validators=[workspaces.schedules.validate_cron],
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        default="UTC",
                        max_length=64,
                        validators=[workspaces.schedules.validate_time_zone],
                    ),
                ),
                ("next_run_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "assignee_user",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="%(class)ss",
                        to="workspaces.project",
                    ),
                ),
                (
                    "scheduler",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.member",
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
                "db_table": "workspaces_templates",
            },
        ),
        migrations.CreateModel(
            name="Record",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "number",
                    models.PositiveIntegerField(help_text="Its place in the order of adding."),
                ),
                ("cells", models.JSONField(blank=True, default=dict)),
                (
                    "table",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="records",
                        to="workspaces.table",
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
                "db_table": "workspaces_records",
            },
        ),
        migrations.AddField(
            model_name="project",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                to="workspaces.workspace",
            ),
        ),
        migrations.CreateModel(
            name="Page",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "body",
                    models.TextField(
                        blank=True,
                        validators=[workspaces.models.projects.validate_page_size],
                        verbose_name="text",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="%(class)ss",
                        to="workspaces.project",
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
                "db_table": "workspaces_pages",
            },
        ),
        migrations.CreateModel(
            name="Notice",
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
                    "reason",
                    models.CharField(
                        choices=[
                            ("assigned", "Assigned to you"),
                            ("needs_input", "Needs your answer"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                            ("unassigned", "Unassigned, since its bot was deleted"),
                            ("commented", "New comment"),
                        ],
                        max_length=20,
                    ),
                ),
                ("task_version", models.UUIDField(db_index=True, null=True)),
                ("read_at", models.DateTimeField(null=True)),
                (
                    "comment",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.comment",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.task",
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
                "db_table": "workspaces_notices",
            },
        ),
        migrations.CreateModel(
            name="Invitation",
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
                    "role",
                    models.CharField(
                        choices=[("member", "Member"), ("editor", "Editor"), ("admin", "Admin")],
                        max_length=10,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "invited_by",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.member",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "db_table": "workspaces_invitations",
            },
        ),
        migrations.CreateModel(
            name="HistoricalTask",
            fields=[
                ("id", models.UUIDField(db_index=True, default=uuid.uuid4, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("version", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("via_bot_id", models.UUIDField(null=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "description",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(100000)]
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("todo", "To do"),
                            ("in_progress", "In progress"),
                            ("needs_input", "Needs input"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="todo",
                        max_length=20,
                    ),
                ),
                (
                    "priority",
                    models.CharField(
                        choices=[
                            ("urgent", "Urgent"),
                            ("high", "High"),
                            ("normal", "Normal"),
                            ("low", "Low"),
                        ],
                        default="normal",
                        max_length=10,
                    ),
                ),
                ("due_date", models.DateField(blank=True, null=True)),
                ("assignee_bot_id", models.UUIDField(blank=True, db_index=True, null=True)),
                (
                    "history_id",
                    models.BigAutoField(editable=False, primary_key=True, serialize=False),
                ),
                ("history_date", models.DateTimeField()),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(
                        choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1
                    ),
                ),
                (
                    "assignee_user",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "creator",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.project",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name": "historical task",
                "verbose_name_plural": "historical tasks",
                "db_table": "workspaces_task_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalProject",
            fields=[
                ("id", models.UUIDField(db_index=True, default=uuid.uuid4, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("version", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("via_bot_id", models.UUIDField(null=True)),
                ("name", models.CharField(max_length=100)),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="context (onnie_md)",
                    ),
                ),
                (
                    "history_id",
                    models.BigAutoField(editable=False, primary_key=True, serialize=False),
                ),
                ("history_date", models.DateTimeField()),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(
                        choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1
                    ),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name": "historical project",
                "verbose_name_plural": "historical projects",
                "db_table": "workspaces_project_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalPage",
            fields=[
                ("id", models.UUIDField(db_index=True, default=uuid.uuid4, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("version", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("via_bot_id", models.UUIDField(null=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "body",
                    models.TextField(
                        blank=True,
                        validators=[workspaces.models.projects.validate_page_size],
                        verbose_name="text",
                    ),
                ),
                (
                    "history_id",
                    models.BigAutoField(editable=False, primary_key=True, serialize=False),
                ),
                ("history_date", models.DateTimeField()),
                ("history_change_reason", models.CharField(max_length=100, null=True)),
                (
                    "history_type",
                    models.CharField(
                        choices=[("+", "Created"), ("~", "Changed"), ("-", "Deleted")], max_length=1
                    ),
                ),
                (
                    "history_user",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.project",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name": "historical page",
                "verbose_name_plural": "historical pages",
                "db_table": "workspaces_page_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="File",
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
                ("trashed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("name", models.CharField(max_length=200)),
                ("media_type", models.CharField(max_length=100)),
                ("size", models.PositiveIntegerField()),
                ("blob", models.FileField(upload_to=workspaces.models.files.generate_blob_name)),
                ("text", models.TextField(blank=True)),
                ("characters", models.PositiveIntegerField(default=0)),
                ("preview", models.BinaryField(blank=True, default=bytes)),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="%(class)ss",
                        to="workspaces.project",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="files",
                        to="workspaces.task",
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
                "db_table": "workspaces_files",
            },
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.CheckConstraint(
                condition=models.Q(("email", django.db.models.functions.text.Lower("email"))),
                name="email_is_lower",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "status", "-updated_at"],
                include=("project", "assignee_user", "assignee_bot_id"),
                name="board",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                name="recent_tasks",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("trashed_at__isnull", False)),
                fields=["workspace", "-trashed_at"],
                name="trashed_tasks",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["workspace", "created_at", "id"], name="tasks_in_order"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                fields=("workspace", "id"), name="task_in_workspace"
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("assignee_user", None), ("assignee_bot_id", None), _connector="OR"
                ),
                name="one_assignee",
            ),
        ),
        migrations.AddConstraint(
            model_name="table",
            constraint=models.UniqueConstraint(
                fields=("workspace", "id"), name="table_in_workspace"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("trashed_at__isnull", False)),
                fields=["workspace", "-trashed_at"],
                name="trashed_records",
            ),
        ),
        migrations.AddConstraint(
            model_name="record",
            constraint=models.UniqueConstraint(
                fields=("table", "number"), include=("workspace", "trashed_at"), name="record_order"
            ),
        ),
        migrations.AddConstraint(
            model_name="project",
            constraint=models.UniqueConstraint(
                fields=("workspace", "id"), name="project_in_workspace"
            ),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                name="recent_pages",
            ),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(
                condition=models.Q(("trashed_at__isnull", False)),
                fields=["workspace", "-trashed_at"],
                name="trashed_pages",
            ),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(fields=["workspace", "created_at", "id"], name="pages_in_order"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["user", "workspace", "-created_at"], name="inbox"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("read_at", None)), fields=["user", "workspace"], name="unread"
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("workspace", "user"), name="member_once"),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(
                condition=models.Q(("trashed_at", None)),
                fields=["workspace", "-updated_at"],
                name="recent_files",
            ),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(
                condition=models.Q(("trashed_at__isnull", False)),
                fields=["workspace", "-trashed_at"],
                name="trashed_files",
            ),
        ),
        migrations.AddIndex(
            model_name="comment",
            index=models.Index(fields=["workspace", "trashed_at"], name="comments_by_workspace"),
        ),
        FUNCTION_ROLE,
        *FUNCTIONS,
        *KEYS,
        *POLICIES,
        *SEARCH,
    ]
