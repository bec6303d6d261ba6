"""Links between a Task and those that its runs delegated, and the tier of Tasks and templates."""

import uuid
from typing import Any

from django.db import migrations, models
from django.utils import timezone

from workspaces.migrations._operations import (
    MEMBER_WORKSPACE_IDS,
    add_foreign_key,
    create_definer_function,
    create_policy,
    grant_definer_access,
)
from workspaces.migrations._viewer_policies import deny_viewer_writes

TABLE = "workspaces_task_links"
TASK_COLUMNS = ("parent_id", "child_id")
_ARE_TASKS_READABLE_SQL = " AND ".join(
    f"EXISTS (SELECT FROM workspaces_tasks AS task WHERE task.id = {TABLE}.{column})"
    for column in TASK_COLUMNS
)


def build_foreign_key(model: str, **options: Any) -> Any:
    return models.ForeignKey(
        f"workspaces.{model}", models.DO_NOTHING, db_constraint=False, **options
    )


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0012_evaluation_users")]

    operations = [
        *(
            migrations.AddField(
                model,
                "tier",
                models.CharField(
                    choices=[("fast", "Fast"), ("pro", "Pro")],
                    db_default="fast",
                    default="fast",
                    max_length=10,
                ),
            )
            for model in ("task", "historicaltask", "template")
        ),
        migrations.CreateModel(
            name="TaskLink",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(default=timezone.now, editable=False)),
                ("workspace", build_foreign_key("workspace", db_index=False)),
                ("parent", build_foreign_key("task", db_index=False, related_name="child_links")),
                ("child", build_foreign_key("task", related_name="parent_links")),
            ],
            options={
                "db_table": TABLE,
                "constraints": [
                    models.UniqueConstraint(fields=("parent", "child"), name="linked_once")
                ],
            },
        ),
        *(
            add_foreign_key(TABLE, column, "workspaces_tasks", matching_column="workspace_id")
            for column in TASK_COLUMNS
        ),
        create_policy(
            TABLE, f"workspace_id = {MEMBER_WORKSPACE_IDS} AND {_ARE_TASKS_READABLE_SQL}"
        ),
        deny_viewer_writes(TABLE),
        grant_definer_access(TABLE, "SELECT (parent_id, child_id)"),
        # The path may lead through hidden Tasks, but the caller must be able to read both ends.
        create_definer_function(
            "is_task_ancestor(ancestor uuid, descendant uuid)",
            "boolean",
            f"""
            RETURN (
                SELECT count(*) = 2 FROM workspaces_tasks
                WHERE id IN (ancestor, descendant) AND workspace_id = {MEMBER_WORKSPACE_IDS}
                AND (project_id IS NULL OR project_id NOT IN (SELECT onnie.hidden_projects()))
            ) AND ancestor IN (
                WITH RECURSIVE lineage (id) AS (
                    SELECT descendant
                    UNION SELECT parent_id FROM {TABLE} JOIN lineage ON child_id = lineage.id
                ) SELECT lineage.id FROM lineage
            )
            """,
        ),
    ]
