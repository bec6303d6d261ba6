"""Tables for the import and export of ZIP archives."""

import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from django.db.migrations import RunSQL

import workspaces.models.files
from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    MEMBER_WORKSPACE_IDS,
    add_foreign_key,
    create_definer_function,
    create_policy,
    grant_definer_access,
)
from workspaces.migrations._viewer_policies import deny_viewer_writes

JOBS, ITEMS = "workspaces_archive_jobs", "workspaces_imported_items"
ITEM_KINDS = ("project", "task", "page", "table", "file")
IS_OWN = f"user_id = {CURRENT_USER_ID}"
IS_UNCLAIMED = "status = 'running' AND coalesce(lease_expires_at < now(), true)"
MAX_ATTEMPTS = 3


def build_readable_check(table: str, kind: str) -> str:
    return (
        f"EXISTS (SELECT FROM workspaces_{kind}s AS item"
        f" WHERE item.id = {table}.{kind}_id AND item.workspace_id = {table}.workspace_id)"
    )


KEYS = [
    RunSQL(f"""
        ALTER TABLE {JOBS} ADD FOREIGN KEY (workspace_id, user_id)
        REFERENCES workspaces_members (workspace_id, user_id) ON DELETE CASCADE
    """),
    add_foreign_key(JOBS, "project_id", "workspaces_projects", matching_column="workspace_id"),
    add_foreign_key(ITEMS, "job_id", JOBS, on_delete="SET NULL"),
    *(add_foreign_key(ITEMS, f"{kind}_id", f"workspaces_{kind}s") for kind in ITEM_KINDS),
]

POLICIES = [
    create_policy(
        JOBS,
        f"{IS_OWN} AND workspace_id = {MEMBER_WORKSPACE_IDS}"
        f" AND (project_id IS NULL OR {build_readable_check(JOBS, 'project')})",
    ),
    # A viewer exports, and the import of someone who has become a viewer records its failure.
    deny_viewer_writes(JOBS, exemption=f"{IS_OWN} AND (kind = 'export' OR attempt > 0)"),
    create_policy(
        ITEMS,
        f"workspace_id = {MEMBER_WORKSPACE_IDS} AND CASE "
        + " ".join(
            f"WHEN {kind}_id IS NOT NULL THEN {build_readable_check(ITEMS, kind)}"
            for kind in ITEM_KINDS
        )
        + " END",
    ),
    deny_viewer_writes(ITEMS),
]

DISCARD_BLOBS = RunSQL(
    [
        f"""
        CREATE TRIGGER discard_blob AFTER DELETE ON {JOBS} FOR EACH ROW
        WHEN (OLD.blob <> '') EXECUTE FUNCTION onnie.discard_blob()
        """,
        f"""
        CREATE TRIGGER discard_replaced_blob AFTER UPDATE OF blob ON {JOBS} FOR EACH ROW
        WHEN (OLD.blob NOT IN ('', NEW.blob)) EXECUTE FUNCTION onnie.discard_blob()
        """,
        "GRANT INSERT (id, created_at, name) ON workspaces_discarded_blobs TO onnie_functions",
    ]
)

FUNCTIONS = [
    grant_definer_access(
        JOBS,
        "SELECT (id, created_at, workspace_id, user_id, kind, status, attempt, lease_expires_at,"
        " expires_at), UPDATE (status, error, blob, attempt, lease_expires_at), DELETE",
    ),
    # A workspace's imports run one at a time and in order, or two of one wiki would duplicate it.
    create_definer_function(
        "claim_archive_job(job_id uuid, lease interval)",
        "SETOF integer",
        f"""
        PERFORM pg_advisory_xact_lock(hashtext('onnie archive jobs'));
        RETURN QUERY UPDATE {JOBS} AS job
        SET attempt = attempt + 1, lease_expires_at = now() + lease
        WHERE id = job_id AND {IS_OWN} AND {IS_UNCLAIMED} AND attempt < {MAX_ATTEMPTS}
        AND (kind = 'export' OR NOT EXISTS (
            SELECT FROM {JOBS} WHERE workspace_id = job.workspace_id AND id <> job.id
            AND kind = 'import' AND status = 'running'
            AND (created_at < job.created_at OR lease_expires_at > now())
        ))
        RETURNING attempt
        """,
        writes=True,
    ),
    create_definer_function(
        "sweep_archive_jobs()",
        "TABLE (job_id uuid, owner_id uuid)",
        f"""
        DELETE FROM {JOBS} WHERE expires_at < now();
        UPDATE {JOBS} SET status = 'failed', blob = '',
            error = 'It was interrupted {MAX_ATTEMPTS} times, and has stopped.'
        WHERE {IS_UNCLAIMED} AND attempt >= {MAX_ATTEMPTS};
        RETURN QUERY SELECT id, user_id FROM {JOBS} WHERE {IS_UNCLAIMED}
        ORDER BY created_at LIMIT 100
        """,
        writes=True,
    ),
]


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0009_nested_pages"),
    ]

    operations = [
        migrations.CreateModel(
            name="ArchiveJob",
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
                    "kind",
                    models.CharField(
                        choices=[("import", "Import"), ("export", "Export")], max_length=10
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("file_name", models.CharField(max_length=200)),
                (
                    "blob",
                    models.FileField(
                        blank=True, upload_to=workspaces.models.files.generate_blob_name
                    ),
                ),
                ("size", models.PositiveBigIntegerField(default=0)),
                ("done_count", models.PositiveIntegerField(default=0)),
                ("total_count", models.PositiveIntegerField(default=0)),
                ("counts", models.JSONField(default=dict)),
                ("notes", models.JSONField(default=list)),
                ("error", models.TextField(blank=True)),
                (
                    "item_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), default=list
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.project",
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
                "db_table": "workspaces_archive_jobs",
            },
        ),
        migrations.CreateModel(
            name="ImportedItem",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("source_key", models.UUIDField(db_index=True)),
                ("wiki_id", models.UUIDField(db_index=True)),
                ("wiki_name_hash", models.UUIDField()),
                ("digest", models.CharField(max_length=64)),
                ("item_version", models.UUIDField()),
                ("baseline", models.BinaryField(default=bytes)),
                ("writes", models.BinaryField()),
                (
                    "file",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.file",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.archivejob",
                    ),
                ),
                (
                    "page",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.page",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.project",
                    ),
                ),
                (
                    "table",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.table",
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
                "db_table": "workspaces_imported_items",
            },
        ),
        *KEYS,
        *POLICIES,
        DISCARD_BLOBS,
        *FUNCTIONS,
    ]
