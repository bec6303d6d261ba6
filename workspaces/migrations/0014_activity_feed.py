"""The activity feed, filled from the history tables, and pausing of schedules."""

import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models
from django.db.migrations import RunSQL

from workspaces.migrations._operations import MEMBER_WORKSPACE_IDS, add_foreign_key, create_policy
from workspaces.migrations._viewer_policies import deny_viewer_writes

TABLE = "workspaces_activity_events"
MOVABLE_TYPES = ("page", "table", "task", "file", "template")
HISTORY_FIELDS = {
    "project": ("name", "onnie_md", "visibility"),
    "page": ("body", "parent_id", "project_id", "title"),
    "task": (
        *("assignee_bot_id", "assignee_user_id", "description", "due_date"),
        *("priority", "project_id", "status", "title"),
    ),
}
SOURCE_TABLES = [
    *(f"workspaces_{item_type}s" for item_type in (*MOVABLE_TYPES, "project", "comment")),
    *(f"workspaces_{item_type}_history" for item_type in HISTORY_FIELDS),
]


def build_backfill_sql(item_type: str, source_sql: str, **expressions: str) -> str:
    """`source_sql` names the item's row `item`. `expressions` are by column of the event."""
    values = {
        "id": "gen_random_uuid()",
        "workspace_id": "item.workspace_id",
        "item_type": f"'{item_type}'",
        "project_id": "item.project_id",
        f"{item_type}_id": "item.id",
        "status": "''",
        "record_count": "0",
        **dict.fromkeys(["field_names", "recent_record_ids"], "'{}'"),
        **expressions,
    }
    return f"INSERT INTO {TABLE} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {source_sql}"


def build_history_backfill_sql(item_type: str) -> str:
    """Each revision becomes an event, with the fields that differ from the previous revision."""
    changed_names = ", ".join(
        f"CASE WHEN {name} IS DISTINCT FROM lag({name}) OVER revisions THEN '{name}' END"
        for name in HISTORY_FIELDS[item_type]
    )
    source_sql = f"""(
        SELECT id, version, history_date, history_type, history_user_id, via_bot_id,
            {"status" if item_type == "task" else "''"} AS status,
            CASE WHEN history_type = '~' THEN array_remove(ARRAY[{changed_names}], NULL)
            ELSE '{{}}' END AS field_names
        FROM workspaces_{item_type}_history WINDOW revisions AS (PARTITION BY id ORDER BY history_id)
    ) AS revision JOIN workspaces_{item_type}s AS item USING (id)
    WHERE history_type = '+' OR field_names <> '{{}}'"""
    return build_backfill_sql(
        item_type,
        source_sql,
        created_at="history_date",
        action="CASE history_type WHEN '+' THEN 'created' ELSE 'updated' END",
        actor_id="history_user_id",
        via_bot_id="revision.via_bot_id",
        version="revision.version",
        field_names="field_names",
        status="CASE WHEN 'status' = ANY (field_names) THEN revision.status ELSE '' END",
    )


BACKFILL = RunSQL(
    [
        # A forced policy would hide every row from the tables' owner.
        *(f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY" for table in SOURCE_TABLES),
        *map(build_history_backfill_sql, HISTORY_FIELDS),
        build_backfill_sql(
            "task",
            "workspaces_comments AS comment JOIN workspaces_tasks AS item ON item.id = task_id",
            created_at="comment.created_at",
            action="'commented'",
            actor_id="author_id",
            via_bot_id="comment.via_bot_id",
            comment_id="comment.id",
        ),
        *(
            build_backfill_sql(
                item_type,
                f"workspaces_{item_type}s AS item",
                created_at="created_at",
                action="'created'",
            )
            for item_type in ("table", "file", "template")
        ),
        *(f"ALTER TABLE {table} FORCE ROW LEVEL SECURITY" for table in SOURCE_TABLES),
    ]
)

KEYS = [
    add_foreign_key(TABLE, f"{name}_id", f"workspaces_{name}s")
    for name in ("workspace", "project", *MOVABLE_TYPES, "comment")
]

# An event goes by its item's current project, as a history row does.
EVENTS_FOLLOW_ITEMS = RunSQL(
    [
        sql
        for item_type in MOVABLE_TYPES
        for sql in (
            f"""
            CREATE FUNCTION onnie.move_{item_type}_activity() RETURNS trigger
            LANGUAGE plpgsql SET search_path = public, pg_temp AS $$ BEGIN
                UPDATE {TABLE} SET project_id = NEW.project_id WHERE {item_type}_id = NEW.id;
                RETURN NULL;
            END $$
            """,
            f"""
            CREATE TRIGGER move_activity AFTER UPDATE OF project_id ON workspaces_{item_type}s
            FOR EACH ROW WHEN (OLD.project_id IS DISTINCT FROM NEW.project_id)
            EXECUTE FUNCTION onnie.move_{item_type}_activity()
            """,
        )
    ]
)

POLICIES = [
    create_policy(
        TABLE,
        f"workspace_id = {MEMBER_WORKSPACE_IDS}"
        " AND (project_id IS NULL OR project_id NOT IN (SELECT onnie.hidden_projects()))",
    ),
    deny_viewer_writes(TABLE),
]


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0013_task_links_and_tiers"),
    ]

    operations = [
        migrations.AddField(
            model_name="template",
            name="is_paused",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.CreateModel(
            name="ActivityEvent",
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
                ("item_type", models.CharField(max_length=10)),
                ("action", models.CharField(max_length=20)),
                ("actor_id", models.UUIDField(null=True)),
                ("via_bot_id", models.UUIDField(null=True)),
                (
                    "field_names",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=40), default=list
                    ),
                ),
                ("status", models.CharField(blank=True, max_length=20)),
                ("version", models.UUIDField(null=True)),
                ("record_count", models.PositiveIntegerField(default=0)),
                ("merge_deadline", models.DateTimeField(null=True)),
                (
                    "recent_record_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), default=list
                    ),
                ),
                (
                    "comment",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.comment",
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.file",
                    ),
                ),
                (
                    "page",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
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
                        db_index=False,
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
                        db_index=False,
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
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.task",
                    ),
                ),
                (
                    "template",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.template",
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
                "db_table": "workspaces_activity_events",
                "indexes": [
                    models.Index(
                        fields=["workspace", "created_at", "id"],
                        include=("project",),
                        name="activity_by_time",
                    ),
                    models.Index(
                        condition=models.Q(("project__isnull", False)),
                        fields=["project", "created_at", "id"],
                        name="activity_by_project",
                    ),
                    models.Index(
                        condition=models.Q(("table__isnull", False)),
                        fields=["table", "merge_deadline"],
                        name="activity_by_table",
                    ),
                    models.Index(
                        condition=models.Q(("page__isnull", False)),
                        fields=["page"],
                        name="activity_by_page",
                    ),
                    models.Index(
                        condition=models.Q(("task__isnull", False)),
                        fields=["task"],
                        name="activity_by_task",
                    ),
                    models.Index(
                        condition=models.Q(("file__isnull", False)),
                        fields=["file"],
                        name="activity_by_file",
                    ),
                    models.Index(
                        condition=models.Q(("template__isnull", False)),
                        fields=["template"],
                        name="activity_by_template",
                    ),
                    models.Index(
                        condition=models.Q(("comment__isnull", False)),
                        fields=["comment"],
                        name="activity_by_comment",
                    ),
                    models.Index(
                        condition=models.Q(("version__isnull", False)),
                        fields=["version"],
                        name="activity_by_version",
                    ),
                ],
            },
        ),
        BACKFILL,
        *KEYS,
        EVENTS_FOLLOW_ITEMS,
        *POLICIES,
    ]
