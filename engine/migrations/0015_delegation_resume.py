"""A run or a chat resumes when the Tasks that it delegated have ended.

An existing delegation has no `execution_id`, so it is reported as before and resumes nothing.
"""

from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models
from django.db.migrations import RunSQL

from workspaces.migrations._operations import create_definer_function

# A type change rewrites every row, whereas an UPDATE would see only those that its policy allows.
CONVERT_HAS_FAILED_SQL = """
    ALTER TABLE engine_delegations RENAME has_failed TO reported_status;
    ALTER TABLE engine_delegations
    ALTER reported_status TYPE varchar(20) USING CASE WHEN reported_status THEN 'failed' ELSE '' END,
    ALTER reported_status SET DEFAULT '',
    DROP CONSTRAINT engine_delegations_task_id_fkey
"""
_HAS_OPEN_RUN_SQL = (
    "EXISTS (SELECT FROM engine_task_runs WHERE task_id = task.id AND state <> 'ended')"
)
# The same condition as `filter_pending_tasks`. It is false if `task` is null.
_IS_PENDING_SQL = f"""(
    (task.status = 'needs_input' AND task.assignee_bot_id IS NOT NULL) IS TRUE
    OR {_HAS_OPEN_RUN_SQL}
)"""
_DELEGATIONS_SQL = """engine_delegations AS delegation
    LEFT JOIN workspaces_tasks AS task ON task.id = delegation.task_id AND task.trashed_at IS NULL"""

# Steps: 0 stops a run, 1 reports a result, 2 fires a schedule, 3 starts or resumes a run,
# 4 cancels the child of a closed Task, 5 resumes a chat.
DUE_WORK_SQL = f"""
    RETURN QUERY SELECT 0, run.id, run.user_id FROM engine_task_runs AS run
    LEFT JOIN workspaces_tasks AS task ON task.id = run.task_id AND task.trashed_at IS NULL
    WHERE run.state <> 'ended'
    AND (run.state = 'stopping' OR (task.assignee_bot_id = run.bot_id) IS NOT TRUE);

    RETURN QUERY SELECT 4, delegation.id, delegation.user_id FROM engine_delegations AS delegation
    LEFT JOIN workspaces_tasks AS task ON task.id = parent_task_id AND task.trashed_at IS NULL
    WHERE parent_task_id IS NOT NULL AND (
        task.id IS NULL OR task.status = 'cancelled'
        OR task.status = 'done' AND NOT {_HAS_OPEN_RUN_SQL}
    );

    RETURN QUERY SELECT 1, delegation.id, delegation.user_id FROM {_DELEGATIONS_SQL}
    WHERE parent_task_id IS NULL AND NOT {_IS_PENDING_SQL} AND (
        reported_status = '' OR reported_status NOT IN ('done', 'cancelled', 'unavailable') AND (
            task.id IS NULL
            OR task.status IN ('done', 'failed', 'cancelled') AND task.status <> reported_status
        )
    );

    RETURN QUERY SELECT 5, delegation.execution_id, delegation.user_id FROM {_DELEGATIONS_SQL}
    WHERE delegation.execution_id IS NOT NULL AND NOT EXISTS (
        SELECT FROM engine_executions AS turn WHERE turn.chat_id = delegation.chat_id
        AND (turn.status = 'running' OR reason IN ('awaiting_input', 'awaiting_approval'))
    )
    GROUP BY 2, 3 HAVING NOT bool_or({_IS_PENDING_SQL});

    RETURN QUERY SELECT 2, template.id, member.user_id FROM workspaces_templates AS template
    JOIN workspaces_members AS member ON member.id = scheduler_id
    WHERE next_run_at <= now() AND trashed_at IS NULL;

    -- The workspaces take turns, so that a long queue in one holds up no other.
    RETURN QUERY WITH busy AS (
        SELECT workspace_id, count(*) FILTER (WHERE state = 'running') AS running
        FROM engine_task_runs WHERE state <> 'ended' GROUP BY 1
    ) SELECT 3, next.id, next.user_id FROM busy, LATERAL (
        SELECT id, user_id, created_at, row_number() OVER (ORDER BY created_at) AS run_index
        FROM engine_task_runs AS run
        WHERE workspace_id = busy.workspace_id AND state IN ('queued', 'waiting')
        AND not_before <= now() AND CASE state WHEN 'queued' THEN NOT EXISTS (
            SELECT FROM engine_task_runs AS live WHERE live.task_id = run.task_id
            AND live.state IN ('running', 'approving', 'waiting', 'stopping')
        ) ELSE NOT EXISTS (
            SELECT FROM {_DELEGATIONS_SQL} WHERE parent_task_id = run.task_id
            AND delegation.user_id = run.user_id AND {_IS_PENDING_SQL}
        ) END
        ORDER BY created_at LIMIT greatest(0, per_workspace - running)
    ) AS next
    ORDER BY running + run_index, created_at
    LIMIT greatest(0, in_all - (SELECT coalesce(sum(running), 0) FROM busy))
"""
STATES = ("queued", "running", "asking", "approving", "waiting", "stopping", "ended")


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0014_record_approval_threshold"),
        ("workspaces", "0013_task_links_and_tiers"),
    ]

    operations = [
        RunSQL(
            CONVERT_HAS_FAILED_SQL,
            state_operations=[
                migrations.RemoveField("delegation", "has_failed"),
                migrations.AddField(
                    "delegation",
                    "reported_status",
                    models.CharField(blank=True, db_default="", default="", max_length=20),
                ),
            ],
        ),
        migrations.AddField("delegation", "parent_task_id", models.UUIDField(null=True)),
        migrations.AddField("delegation", "execution_id", models.UUIDField(null=True)),
        migrations.AddField("delegation", "report_seq", models.PositiveIntegerField(null=True)),
        migrations.AddField("execution", "origin_id", models.UUIDField(null=True)),
        migrations.AddField(
            "execution", "report_seqs", ArrayField(models.PositiveIntegerField(), null=True)
        ),
        migrations.AlterField(
            "taskrun",
            "state",
            models.CharField(
                choices=[(state, state.title()) for state in STATES],
                default="queued",
                max_length=10,
            ),
        ),
        migrations.RemoveConstraint("taskrun", "one_live_run"),
        migrations.AddConstraint(
            "taskrun",
            models.UniqueConstraint(
                condition=models.Q(state__in=STATES[1:-1]), fields=("task",), name="one_live_run"
            ),
        ),
        RunSQL("""
            GRANT SELECT (chat_id, parent_task_id, execution_id) ON engine_delegations
            TO onnie_functions;
            GRANT SELECT (chat_id, reason) ON engine_executions TO onnie_functions;
            DROP FUNCTION onnie.due_work
        """),
        create_definer_function(
            "due_work(per_workspace integer, in_all integer)",
            "TABLE (step integer, subject uuid, owner uuid)",
            DUE_WORK_SQL,
        ),
    ]
