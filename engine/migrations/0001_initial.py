import uuid
from decimal import Decimal

import django.contrib.postgres.fields
import django.core.serializers.json
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import simple_history.models
from django.conf import settings
from django.db import migrations, models

import engine.models.changes
import workspaces.models.files
from engine.migrations._sql_0001 import DUE_LEARNING, DUE_WORK, SPENDING
from workspaces.migrations import _operations as schema
from workspaces.migrations._operations import CURRENT_USER_ID, OPERATOR
from workspaces.migrations._sql_0001 import words_column

KEYS = [
    schema.add_foreign_key("engine_model_slots", "connection_id", "engine_model_connections"),
    schema.add_foreign_key("engine_bots", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_chats", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_chats", "user_id", "workspaces_users"),
    schema.add_foreign_key(
        "engine_chats",
        "bot_id",
        "engine_bots",
        matching_column="workspace_id",
        on_delete="SET NULL",
    ),
    schema.add_foreign_key(
        "engine_executions", "chat_id", "engine_chats", matching_column="user_id"
    ),
    schema.add_foreign_key(
        "engine_executions", "parent_execution_id", "engine_executions", matching_column="user_id"
    ),
    schema.add_foreign_key("engine_messages", "chat_id", "engine_chats", matching_column="user_id"),
    schema.add_foreign_key(
        "engine_messages", "execution_id", "engine_executions", matching_column="user_id"
    ),
    schema.add_foreign_key(
        "engine_execution_events", "chat_id", "engine_chats", matching_column="user_id"
    ),
    schema.add_foreign_key("engine_token_ledger", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key(
        "engine_token_ledger", "user_id", "workspaces_users", on_delete="SET NULL"
    ),
    schema.add_foreign_key("engine_token_ledger", "bot_id", "engine_bots", on_delete="SET NULL"),
    schema.add_foreign_key(
        "engine_token_ledger",
        "execution_id",
        "engine_executions",
        matching_column="user_id",
        on_delete="SET NULL",
    ),
    schema.add_foreign_key(
        "engine_chats",
        "project_id",
        "workspaces_projects",
        matching_column="workspace_id",
        on_delete="SET NULL",
    ),
    *(
        schema.add_foreign_key(
            table, column, parent, matching_column="workspace_id", on_delete="SET NULL"
        )
        for table, column, parent in [
            ("engine_chats", "task_id", "workspaces_tasks"),
            ("engine_token_ledger", "task_id", "workspaces_tasks"),
            ("engine_task_runs", "task_id", "workspaces_tasks"),
            ("engine_task_runs", "bot_id", "engine_bots"),
            ("workspaces_templates", "assignee_bot_id", "engine_bots"),
        ]
    ),
    schema.add_foreign_key("engine_executions", "bot_id", "engine_bots", on_delete="SET NULL"),
    schema.add_foreign_key("engine_bot_history", "id", "engine_bots"),
    schema.add_foreign_key("engine_task_runs", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_task_runs", "user_id", "workspaces_users"),
    schema.add_foreign_key(
        "engine_delegations", "chat_id", "engine_chats", matching_column="user_id"
    ),
    schema.add_foreign_key("engine_delegations", "task_id", "workspaces_tasks"),
    schema.add_foreign_key("engine_budgets", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_equipment_revisions", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_budgets", "user_id", "workspaces_users"),
    schema.add_foreign_key(
        "engine_budgets", "bot_id", "engine_bots", matching_column="workspace_id"
    ),
    schema.add_foreign_key(
        "engine_changes", "execution_id", "engine_executions", matching_column="user_id"
    ),
    schema.add_foreign_key(
        "engine_chat_files", "chat_id", "engine_chats", matching_column="user_id"
    ),
    schema.create_blob_discard_trigger("engine_chat_files"),
    schema.add_foreign_key("engine_mcp_servers", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_waivers", "server_id", "engine_mcp_servers"),
    schema.add_foreign_key("engine_waivers", "user_id", "workspaces_users"),
    schema.add_foreign_key("engine_skills", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_skill_history", "id", "engine_skills"),
    schema.add_foreign_key(
        "workspaces_tasks",
        "assignee_bot_id",
        "engine_bots",
        matching_column="workspace_id",
        on_delete="SET NULL",
    ),
]

# With no GIN index and no narrow function: search reads a person's own rows, under their policy.
SEARCH = [
    words_column("engine_chats", "words", "title"),
    words_column("engine_messages", "words", "CASE role WHEN 'tool' THEN '' ELSE content END"),
]

POLICIES = [
    schema.create_member_policy("engine_bots"),
    schema.create_owner_policy("engine_chats"),
    schema.create_member_insert_policy("engine_chats"),
    schema.create_owner_policy("engine_messages"),
    schema.create_owner_policy("engine_executions"),
    schema.create_owner_policy("engine_execution_events"),
    schema.create_owner_policy("engine_token_ledger"),
    schema.create_owner_policy("engine_changes"),
    schema.create_owner_policy("engine_delegations"),
    schema.create_owner_policy("engine_chat_files"),
    schema.create_owner_policy("engine_waivers"),
    schema.create_member_policy("engine_mcp_servers"),
    schema.create_member_policy("engine_bot_history"),
    schema.create_member_policy("engine_task_runs"),
    schema.create_member_policy("engine_budgets"),
    schema.create_member_policy("engine_equipment_revisions"),
    schema.create_member_policy("engine_skills"),
    schema.create_member_policy("engine_skill_history"),
    # Django's admin makes this table. Onnie keeps its own histories, and writes nothing there.
    schema.create_policy("django_admin_log", "false"),
    # Every run reads which model answers it. Nobody's request can change that.
    *(
        operation
        for table in ("engine_model_connections", "engine_model_slots")
        for operation in (
            schema.create_policy(table, OPERATOR),
            migrations.RunSQL(
                f"CREATE POLICY read ON {table} FOR SELECT USING ({CURRENT_USER_ID} IS NOT NULL)"
            ),
        )
    ),
]

KEEP_SUPERAGENT = migrations.RunSQL(
    [
        """
        CREATE FUNCTION onnie.keep_superagent() RETURNS trigger
        LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
        BEGIN
            IF TG_OP = 'UPDATE'
            OR EXISTS (SELECT FROM workspaces_workspaces WHERE id = OLD.workspace_id) THEN
                RAISE integrity_constraint_violation
                USING MESSAGE = 'A workspace keeps its Superagent.';
            END IF;
            RETURN OLD;
        END $$
        """,
        """
        CREATE TRIGGER superagent_stays BEFORE DELETE ON engine_bots
        FOR EACH ROW WHEN (OLD.is_superagent) EXECUTE FUNCTION onnie.keep_superagent()
        """,
        """
        CREATE TRIGGER superagent_stays_itself BEFORE UPDATE ON engine_bots FOR EACH ROW
        WHEN (OLD.is_superagent AND (NOT NEW.is_superagent OR NEW.workspace_id <> OLD.workspace_id))
        EXECUTE FUNCTION onnie.keep_superagent()
        """,
    ]
)

CALL_WORKERS = migrations.RunSQL(
    [
        """
        CREATE FUNCTION onnie.call_workers() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_notify('claimable', NEW.id || ' ' || NEW.user_id); RETURN NULL; END $$
        """,
        """
        CREATE TRIGGER call_workers AFTER INSERT OR UPDATE OF claimable ON engine_executions
        FOR EACH ROW WHEN (NEW.claimable) EXECUTE FUNCTION onnie.call_workers()
        """,
    ]
)

REVISE_EQUIPMENT = [
    schema.grant_definer_access("engine_equipment_revisions", "SELECT, INSERT, UPDATE"),
    schema.create_definer_function(
        "revise_equipment()",
        "trigger",
        """
        IF TG_OP = 'INSERT' THEN
            INSERT INTO engine_equipment_revisions (workspace_id, token)
            VALUES (NEW.workspace_id, gen_random_uuid())
            ON CONFLICT (workspace_id) DO UPDATE SET token = EXCLUDED.token;
        ELSE
            UPDATE engine_equipment_revisions SET token = gen_random_uuid()
            WHERE workspace_id = OLD.workspace_id;
        END IF;
        RETURN NULL
        """,
        writes=True,
    ),
    # Deferred, so that it is the last lock that a transaction takes.
    *(
        migrations.RunSQL(f"""
            CREATE CONSTRAINT TRIGGER revise_equipment AFTER INSERT OR UPDATE OR DELETE ON {table}
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION onnie.revise_equipment()
        """)
        for table in (
            *("engine_bots", "engine_budgets", "engine_mcp_servers", "engine_skills"),
            "workspaces_projects",
        )
    ),
]

LEASE_COLUMNS = "claimable, fence, lease_expires_at, crashes"
FUNCTIONS = [
    schema.grant_definer_access(
        "engine_executions",
        f"SELECT (id, user_id, status, started_at, worker, stop_requested, {LEASE_COLUMNS}),"
        f" UPDATE ({LEASE_COLUMNS})",
    ),
    schema.grant_definer_access(
        "engine_token_ledger",
        "SELECT (workspace_id, created_at, user_id, bot_id, task_id, model,"
        " input_tokens, output_tokens, credits)",
    ),
    # A worker holds the advisory lock (this class, its id) for as long as it lives.
    schema.create_definer_function("worker_lock_class()", "integer", "RETURN 1869508201"),
    schema.create_definer_function(
        "renew_leases(ids uuid[], fences integer[], lease interval)",
        "TABLE (execution uuid, held_fence integer, stop boolean)",
        """
        UPDATE engine_executions SET lease_expires_at = now() + lease WHERE id IN (
            SELECT id FROM engine_executions
            WHERE (id, fence) IN (SELECT * FROM unnest(ids, fences)) AND NOT claimable
            FOR NO KEY UPDATE SKIP LOCKED
        );
        RETURN QUERY SELECT id, fence, stop_requested FROM engine_executions WHERE id = ANY (ids)
        """,
        writes=True,
    ),
    schema.create_definer_function(
        "sweep()",
        "TABLE (execution uuid, owner uuid)",
        """
        UPDATE engine_executions SET crashes = crashes + 1, claimable = true, fence = fence + 1
        WHERE id IN (
            SELECT id FROM engine_executions
            WHERE status = 'running' AND NOT claimable AND worker IS NOT NULL AND (
                lease_expires_at <= now() OR worker NOT IN (
                    SELECT objid::bigint FROM pg_locks
                    WHERE locktype = 'advisory' AND classid = onnie.worker_lock_class()::oid
                )
            )
            FOR NO KEY UPDATE SKIP LOCKED
        );
        RETURN QUERY SELECT id, user_id FROM engine_executions
        WHERE status = 'running' AND claimable ORDER BY started_at
        """,
        writes=True,
    ),
    schema.create_definer_function(
        "usage_in(workspace uuid, month date)",
        "TABLE (day integer, bot uuid, model_id text, task uuid, person uuid,"
        " input bigint, output bigint, spent numeric)",
        f"""
        RETURN QUERY SELECT
            (created_at AT TIME ZONE 'UTC')::date - month + 1, bot_id, model::text, task_id, user_id,
            sum(input_tokens), sum(output_tokens), sum(credits)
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


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("workspaces", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="EquipmentRevision",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="workspaces.workspace",
                    ),
                ),
                ("token", models.UUIDField()),
            ],
            options={
                "db_table": "engine_equipment_revisions",
            },
        ),
        migrations.CreateModel(
            name="ModelConnection",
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
                ("name", models.SlugField(unique=True)),
                ("base_url", models.CharField(max_length=500)),
                (
                    "api",
                    models.CharField(
                        choices=[("chat", "Chat Completions"), ("responses", "Responses")],
                        max_length=10,
                    ),
                ),
                ("encrypted_key", models.TextField(blank=True)),
            ],
            options={
                "db_table": "engine_model_connections",
            },
        ),
        migrations.CreateModel(
            name="Bot",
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
                    "avatar",
                    models.CharField(
                        blank=True, help_text="An emoji, or a letter or two.", max_length=16
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        blank=True,
                        help_text="Onnie AI picks a bot by this. By default it is the start of the instructions.",
                        max_length=200,
                    ),
                ),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="instructions (onnie_md)",
                    ),
                ),
                ("is_superagent", models.BooleanField(default=False)),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "allowed_tools",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), blank=True, null=True, size=500
                    ),
                ),
                (
                    "allowed_skills",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), blank=True, null=True, size=500
                    ),
                ),
                (
                    "accept_delegated_work",
                    models.BooleanField(default=False, verbose_name="accepts Tasks"),
                ),
                (
                    "default_model_variant",
                    models.CharField(
                        choices=[("standard", "Standard"), ("high", "High")],
                        default="standard",
                        max_length=10,
                        verbose_name="model variant",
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
                "db_table": "engine_bots",
            },
        ),
        migrations.CreateModel(
            name="Budget",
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
                    "credits",
                    models.DecimalField(
                        decimal_places=8,
                        max_digits=18,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "bot",
                    models.ForeignKey(
                        blank=True,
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
                        blank=True,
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
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "db_table": "engine_budgets",
            },
        ),
        migrations.CreateModel(
            name="Chat",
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
                ("title", models.CharField(blank=True, max_length=200)),
                (
                    "tier",
                    models.CharField(
                        choices=[("fast", "Fast"), ("pro", "Pro")], default="fast", max_length=10
                    ),
                ),
                ("overview", models.TextField(blank=True)),
                (
                    "skill_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "memory_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), blank=True, null=True, size=None
                    ),
                ),
                (
                    "summary",
                    models.TextField(blank=True, help_text="Of the messages that are left out."),
                ),
                (
                    "off_record",
                    models.BooleanField(default=False, help_text="Nothing is learned from it."),
                ),
                (
                    "in_confidence",
                    models.BooleanField(default=False, help_text="No lesson of it is shared."),
                ),
                ("recorded_from", models.PositiveIntegerField(default=0, editable=False)),
                ("learned_seq", models.PositiveIntegerField(default=0, editable=False)),
                ("condensed_seq", models.PositiveIntegerField(default=0, editable=False)),
                ("learn_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("learning_failures", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "gate",
                    models.CharField(
                        blank=True,
                        choices=[("closed", "Closed"), ("opened", "Opened")],
                        max_length=10,
                    ),
                ),
                ("has_changes", models.BooleanField(default=False)),
                ("has_waiting_files", models.BooleanField(default=False)),
                ("last_seq", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "last_sent_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "bot",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.bot",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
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
                        related_name="+",
                        to="workspaces.task",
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
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "db_table": "engine_chats",
            },
        ),
        migrations.CreateModel(
            name="ChatFile",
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
                ("name", models.CharField(max_length=200)),
                ("media_type", models.CharField(max_length=100)),
                ("size", models.PositiveIntegerField()),
                ("blob", models.FileField(upload_to=workspaces.models.files.generate_blob_name)),
                ("text", models.TextField(blank=True)),
                ("characters", models.PositiveIntegerField(default=0)),
                ("preview", models.BinaryField(blank=True, default=bytes)),
                (
                    "is_made",
                    models.BooleanField(default=False, help_text="By a tool, and not uploaded."),
                ),
                (
                    "is_waiting",
                    models.BooleanField(default=False, help_text="It goes with the next message."),
                ),
                (
                    "shared_id",
                    models.UUIDField(blank=True, help_text="Its copy in the workspace.", null=True),
                ),
                (
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_chat_files",
            },
        ),
        migrations.CreateModel(
            name="Delegation",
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
                ("has_failed", models.BooleanField(default=False)),
                (
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.task",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_delegations",
            },
        ),
        migrations.CreateModel(
            name="Execution",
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
                ("call_id", models.CharField(blank=True, max_length=64)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("turn", "Turn"),
                            ("consultation", "Consultation"),
                            ("task_run", "Task Run"),
                        ],
                        default="turn",
                        max_length=20,
                    ),
                ),
                (
                    "variant",
                    models.CharField(
                        choices=[("standard", "Standard"), ("high", "High")], max_length=10
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("interrupted", "Interrupted"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                        max_length=20,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("awaiting_input", "Awaiting Input"),
                            ("awaiting_approval", "Awaiting Approval"),
                            ("stopped", "Stopped"),
                            ("iteration_cap", "Iteration Cap"),
                            ("deadline", "Deadline"),
                            ("budget", "Budget"),
                            ("no_model", "No Model"),
                            ("no_bot", "No Bot"),
                            ("model_error", "Model Error"),
                            ("too_long", "Too Long"),
                            ("not_a_member", "Not A Member"),
                            ("crashed", "Crashed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("error", models.TextField(blank=True, help_text="Why it failed, in plain words.")),
                (
                    "started_at",
                    models.DateTimeField(help_text="Null while it waits in the queue.", null=True),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                ("approved_call_id", models.CharField(blank=True, max_length=64)),
                ("claimable", models.BooleanField(default=False)),
                ("worker", models.IntegerField(null=True)),
                ("fence", models.PositiveIntegerField(default=0)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                ("crashes", models.PositiveIntegerField(default=0)),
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
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "parent_execution",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.execution",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_executions",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "chat", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.PositiveIntegerField()),
                ("type", models.CharField(max_length=30)),
                ("narration", models.TextField(blank=True)),
                ("data", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.execution",
                    ),
                ),
            ],
            options={
                "db_table": "engine_execution_events",
            },
        ),
        migrations.CreateModel(
            name="Change",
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
                ("summary", models.CharField(max_length=200)),
                (
                    "reference",
                    models.TextField(blank=True, help_text="What it changed, in Markdown."),
                ),
                ("writes", models.JSONField(encoder=engine.models.changes.ExactEncoder)),
                ("undone_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.execution",
                    ),
                ),
            ],
            options={
                "db_table": "engine_changes",
                "ordering": ["created_at"],
            },
        ),
        migrations.CreateModel(
            name="HistoricalBot",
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
                    "avatar",
                    models.CharField(
                        blank=True, help_text="An emoji, or a letter or two.", max_length=16
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        blank=True,
                        help_text="Onnie AI picks a bot by this. By default it is the start of the instructions.",
                        max_length=200,
                    ),
                ),
                (
                    "onnie_md",
                    models.TextField(
                        blank=True,
                        validators=[django.core.validators.MaxLengthValidator(100000)],
                        verbose_name="instructions (onnie_md)",
                    ),
                ),
                ("is_superagent", models.BooleanField(default=False)),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "allowed_tools",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), blank=True, null=True, size=500
                    ),
                ),
                (
                    "allowed_skills",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), blank=True, null=True, size=500
                    ),
                ),
                (
                    "accept_delegated_work",
                    models.BooleanField(default=False, verbose_name="accepts Tasks"),
                ),
                (
                    "default_model_variant",
                    models.CharField(
                        choices=[("standard", "Standard"), ("high", "High")],
                        default="standard",
                        max_length=10,
                        verbose_name="model variant",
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
                "verbose_name": "historical bot",
                "verbose_name_plural": "historical bots",
                "db_table": "engine_bot_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="HistoricalSkill",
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
                (
                    "key",
                    models.CharField(
                        blank=True,
                        help_text="What a bot's list of skills calls it. By default it is made from the name.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[\\w.-]+\\Z", "Use letters, digits and hyphens."
                            )
                        ],
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("description", models.CharField(blank=True, max_length=1024)),
                (
                    "keywords",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=100),
                        blank=True,
                        default=list,
                        help_text="Words or phrases, parted by commas. Letter case and accents do not matter.",
                        size=100,
                    ),
                ),
                (
                    "body",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(100000)]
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
                "verbose_name": "historical skill",
                "verbose_name_plural": "historical skills",
                "db_table": "engine_skill_history",
                "ordering": ("-history_date", "-history_id"),
                "get_latest_by": ("history_date", "history_id"),
            },
            bases=(simple_history.models.HistoricalChanges, models.Model),
        ),
        migrations.CreateModel(
            name="LedgerEntry",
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
                ("iteration", models.PositiveIntegerField()),
                ("model", models.CharField(max_length=200)),
                ("input_tokens", models.PositiveIntegerField()),
                ("cached_tokens", models.PositiveIntegerField()),
                ("cache_write_tokens", models.PositiveIntegerField()),
                ("output_tokens", models.PositiveIntegerField()),
                ("credits", models.DecimalField(decimal_places=10, max_digits=24)),
                (
                    "estimated",
                    models.BooleanField(help_text="The provider reported no usage for this call."),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(help_text="The model's window.", null=True),
                ),
                (
                    "blocks",
                    models.JSONField(help_text="The estimated tokens of each part of the prompt."),
                ),
                (
                    "bot",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.bot",
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="ledger",
                        to="engine.execution",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.task",
                    ),
                ),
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
                "db_table": "engine_token_ledger",
                "ordering": ["created_at"],
            },
        ),
        migrations.CreateModel(
            name="McpServer",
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
                    "name",
                    models.CharField(
                        help_text="The prefix of its tools.",
                        max_length=20,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9-]*\\Z", "Use a to z, digits and hyphens."
                            )
                        ],
                    ),
                ),
                ("host", models.CharField(max_length=300)),
                ("encrypted_url", models.TextField()),
                ("encrypted_headers", models.TextField(blank=True)),
                ("encoded_tools", models.TextField(default="[]")),
                ("listed_at", models.DateTimeField()),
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
                "db_table": "engine_mcp_servers",
            },
        ),
        migrations.CreateModel(
            name="Message",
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
                ("position", models.PositiveIntegerField(null=True)),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("assistant", "Assistant"), ("tool", "Tool")],
                        max_length=10,
                    ),
                ),
                ("content", models.TextField(blank=True)),
                ("encoded_calls", models.TextField(blank=True)),
                ("tool_call_id", models.CharField(blank=True, max_length=64)),
                ("provider_state", models.TextField(blank=True)),
                ("client_id", models.CharField(blank=True, max_length=200)),
                ("note", models.TextField(blank=True)),
                (
                    "brought_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), blank=True, default=list, size=None
                    ),
                ),
                ("files", models.JSONField(blank=True, null=True)),
                ("aside", models.BooleanField(default=False)),
                ("left_out", models.BooleanField(default=False)),
                (
                    "cut_to",
                    models.PositiveIntegerField(
                        help_text="The bytes of it that are sent.", null=True
                    ),
                ),
                (
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.execution",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_messages",
            },
        ),
        migrations.CreateModel(
            name="ModelSlot",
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
                    "tier",
                    models.CharField(choices=[("fast", "Fast"), ("pro", "Pro")], max_length=10),
                ),
                (
                    "variant",
                    models.CharField(
                        choices=[("standard", "Standard"), ("high", "High")], max_length=10
                    ),
                ),
                ("model", models.CharField(max_length=200)),
                ("calls_tools", models.BooleanField(default=True)),
                ("context_tokens", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "input_price",
                    models.DecimalField(blank=True, decimal_places=6, max_digits=12, null=True),
                ),
                (
                    "cached_price",
                    models.DecimalField(blank=True, decimal_places=6, max_digits=12, null=True),
                ),
                (
                    "output_price",
                    models.DecimalField(blank=True, decimal_places=6, max_digits=12, null=True),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.modelconnection",
                    ),
                ),
            ],
            options={
                "db_table": "engine_model_slots",
            },
        ),
        migrations.CreateModel(
            name="Skill",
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
                    "key",
                    models.CharField(
                        blank=True,
                        help_text="What a bot's list of skills calls it. By default it is made from the name.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[\\w.-]+\\Z", "Use letters, digits and hyphens."
                            )
                        ],
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("description", models.CharField(blank=True, max_length=1024)),
                (
                    "keywords",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=100),
                        blank=True,
                        default=list,
                        help_text="Words or phrases, parted by commas. Letter case and accents do not matter.",
                        size=100,
                    ),
                ),
                (
                    "body",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(100000)]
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
                "db_table": "engine_skills",
            },
        ),
        migrations.CreateModel(
            name="TaskRun",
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
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("asking", "Asking"),
                            ("approving", "Approving"),
                            ("stopping", "Stopping"),
                            ("ended", "Ended"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("execution_id", models.UUIDField(null=True, unique=True)),
                ("chain", models.UUIDField(db_index=True)),
                ("depth", models.PositiveSmallIntegerField()),
                ("not_before", models.DateTimeField(default=django.utils.timezone.now)),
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
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.task",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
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
                "db_table": "engine_task_runs",
            },
        ),
        migrations.CreateModel(
            name="Waiver",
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
                ("tool", models.CharField(max_length=64)),
                (
                    "server",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.mcpserver",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "db_table": "engine_waivers",
            },
        ),
        migrations.AddConstraint(
            model_name="bot",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_superagent", True)),
                fields=("workspace",),
                name="one_superagent",
            ),
        ),
        migrations.AddConstraint(
            model_name="bot",
            constraint=models.UniqueConstraint(fields=("workspace", "id"), name="bot_in_workspace"),
        ),
        migrations.AddConstraint(
            model_name="bot",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("is_superagent", False),
                    models.Q(("allowed_tools", None), ("is_active", True), ("trashed_at", None)),
                    _connector="OR",
                ),
                name="superagent_unrestricted",
            ),
        ),
        migrations.AddConstraint(
            model_name="budget",
            constraint=models.UniqueConstraint(
                fields=("workspace", "user", "bot"), name="budget_once", nulls_distinct=False
            ),
        ),
        migrations.AddConstraint(
            model_name="budget",
            constraint=models.CheckConstraint(
                condition=models.Q(("user", None), ("bot", None), _connector="OR"),
                name="budget_of_one",
            ),
        ),
        migrations.AddIndex(
            model_name="chat",
            index=models.Index(fields=["user", "workspace", "-last_sent_at"], name="recent_chats"),
        ),
        migrations.AddIndex(
            model_name="chat",
            index=models.Index(
                condition=models.Q(("learn_at", None), _negated=True),
                fields=["learn_at"],
                name="to_learn_from",
            ),
        ),
        migrations.AddConstraint(
            model_name="chat",
            constraint=models.UniqueConstraint(fields=("id", "user"), name="chat_of_user"),
        ),
        migrations.AddConstraint(
            model_name="chat",
            constraint=models.UniqueConstraint(fields=("task", "user", "bot"), name="one_thread"),
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.UniqueConstraint(fields=("chat", "task"), name="delegated_once"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["chat", "created_at"], name="executions_in_order"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("status", "running"),
                    ("reason__in", ("awaiting_input", "awaiting_approval")),
                    _connector="OR",
                ),
                fields=["chat", "created_at"],
                name="open_executions",
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(fields=("id", "user"), name="execution_of_user"),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("parent_execution", None), ("started_at__isnull", False), ("status", "running")
                ),
                fields=("chat",),
                name="one_turn_at_a_time",
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(
                fields=["workspace", "created_at"],
                include=("user", "bot", "credits"),
                name="ledger_by_month",
            ),
        ),
        migrations.AddConstraint(
            model_name="mcpserver",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="server_once"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("left_out", False)), fields=["chat"], name="still_sent"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(fields=("chat", "position"), name="message_order"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("client_id", ""), _negated=True),
                fields=("chat", "client_id"),
                name="sent_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="modelslot",
            constraint=models.UniqueConstraint(fields=("tier", "variant"), name="slot_once"),
        ),
        migrations.AddConstraint(
            model_name="skill",
            constraint=models.UniqueConstraint(
                condition=models.Q(("trashed_at", None)),
                fields=("workspace", "key"),
                name="skill_key_once",
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("state", "ended"), _negated=True),
                fields=["workspace", "state", "created_at"],
                name="open_task_runs",
            ),
        ),
        migrations.AddConstraint(
            model_name="taskrun",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ("running", "asking", "approving", "stopping"))),
                fields=("task",),
                name="one_live_run",
            ),
        ),
        migrations.AddConstraint(
            model_name="taskrun",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "queued")), fields=("task",), name="one_queued_run"
            ),
        ),
        migrations.AddConstraint(
            model_name="waiver",
            constraint=models.UniqueConstraint(
                fields=("user", "server", "tool"), name="waived_once"
            ),
        ),
        *KEYS,
        *POLICIES,
        KEEP_SUPERAGENT,
        CALL_WORKERS,
        *REVISE_EQUIPMENT,
        *FUNCTIONS,
        *SPENDING,
        *SEARCH,
        *DUE_WORK,
        *DUE_LEARNING,
    ]
