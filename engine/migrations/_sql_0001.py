"""Frozen SQL of `0001_initial`: spending totals, Task dispatch, and learning claims."""

from django.db.migrations import RunSQL

from workspaces.migrations._operations import (
    CURRENT_USER_ID,
    add_foreign_key,
    create_definer_function,
    create_policy,
    grant_definer_access,
)

# Running totals of the ledger, because a budget is checked before each model call.
SPENDING = [
    # `whose` is the workspace, a bot or a person.
    RunSQL("""
        CREATE TABLE engine_spending (
            workspace_id uuid, whose uuid, month timestamptz, credits numeric NOT NULL,
            PRIMARY KEY (workspace_id, whose, month)
        )
    """),
    add_foreign_key("engine_spending", "workspace_id", "workspaces_workspaces"),
    create_policy("engine_spending", "false"),
    grant_definer_access("engine_spending", "SELECT, INSERT, UPDATE"),
    grant_definer_access("engine_budgets", "SELECT"),
    create_definer_function(
        "add_spending()",
        "trigger",
        """
        INSERT INTO engine_spending AS total
        SELECT NEW.workspace_id, whose, date_trunc('month', NEW.created_at, 'UTC'), NEW.credits
        FROM unnest(ARRAY[NEW.workspace_id, NEW.bot_id, NEW.user_id]) AS whose
        WHERE whose IS NOT NULL
        ON CONFLICT (workspace_id, whose, month)
        DO UPDATE SET credits = total.credits + EXCLUDED.credits;
        RETURN NULL
        """,
        writes=True,
    ),
    # Deferred, so that the whole workspace's row is locked for no longer than the commit.
    RunSQL("""
        CREATE CONSTRAINT TRIGGER add_spending AFTER INSERT ON engine_token_ledger
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.credits > 0)
        EXECUTE FUNCTION onnie.add_spending()
    """),
    # A budget of a teammate's is for them and for admins to measure.
    create_definer_function(
        "spent_of(budget_id uuid)",
        "numeric",
        f"""
        RETURN coalesce((
            SELECT total.credits FROM engine_budgets AS budget
            JOIN workspaces_members AS me ON me.workspace_id = budget.workspace_id
                AND me.user_id = {CURRENT_USER_ID}
                AND (role = 'admin' OR budget.user_id <> me.user_id IS NOT TRUE)
            JOIN engine_spending AS total ON total.workspace_id = budget.workspace_id
                AND whose = coalesce(budget.user_id, budget.bot_id, budget.workspace_id)
                AND month = date_trunc('month', now(), 'UTC')
            WHERE budget.id = budget_id
        ), 0)
        """,
    ),
]

DUE_WORK = [
    RunSQL("GRANT SELECT (status, assignee_bot_id) ON workspaces_tasks TO onnie_functions"),
    grant_definer_access("engine_task_runs", "SELECT"),
    grant_definer_access("engine_delegations", "SELECT (id, user_id, task_id, has_failed)"),
    grant_definer_access(
        "workspaces_templates", "SELECT (id, scheduler_id, next_run_at, trashed_at)"
    ),
    # Steps: 0 stops a run, 1 reports back, 2 fires a schedule, 3 starts a run.
    create_definer_function(
        "due_work(per_workspace integer, in_all integer)",
        "TABLE (step integer, subject uuid, owner uuid)",
        """
        RETURN QUERY SELECT 0, run.id, run.user_id FROM engine_task_runs AS run
        LEFT JOIN workspaces_tasks AS task ON task.id = run.task_id AND task.trashed_at IS NULL
        WHERE run.state <> 'ended'
        AND (run.state = 'stopping' OR (task.assignee_bot_id = run.bot_id) IS NOT TRUE);

        RETURN QUERY SELECT 1, delegation.id, delegation.user_id
        FROM engine_delegations AS delegation JOIN workspaces_tasks AS task ON task.id = task_id
        WHERE (task.status IN ('done', 'cancelled') OR task.status = 'failed' AND NOT has_failed)
        AND NOT EXISTS (
            SELECT FROM engine_task_runs AS run WHERE run.task_id = task.id AND state <> 'ended'
        );

        RETURN QUERY SELECT 2, template.id, member.user_id FROM workspaces_templates AS template
        JOIN workspaces_members AS member ON member.id = scheduler_id
        WHERE next_run_at <= now() AND trashed_at IS NULL;

        -- The workspaces take turns, so that a long queue in one holds up no other.
        RETURN QUERY WITH busy AS (
            SELECT workspace_id, count(*) FILTER (WHERE state = 'running') AS running
            FROM engine_task_runs WHERE state <> 'ended' GROUP BY 1
        ) SELECT 3, next.id, next.user_id FROM busy, LATERAL (
            SELECT id, user_id, created_at, row_number() OVER (ORDER BY created_at) AS place
            FROM engine_task_runs AS queued
            WHERE workspace_id = busy.workspace_id AND state = 'queued' AND not_before <= now()
            AND NOT EXISTS (
                SELECT FROM engine_task_runs AS live WHERE live.task_id = queued.task_id
                AND live.state IN ('running', 'approving', 'stopping')
            )
            ORDER BY created_at LIMIT greatest(0, per_workspace - running)
        ) AS next
        ORDER BY running + place, created_at
        LIMIT greatest(0, in_all - (SELECT coalesce(sum(running), 0) FROM busy))
        """,
    ),
]

# Each function advances the due time, so that interrupted work becomes due again.
DUE_LEARNING = [
    grant_definer_access("engine_chats", "SELECT (id, user_id, learn_at), UPDATE (learn_at)"),
    RunSQL("GRANT UPDATE (compact_at) ON workspaces_members TO onnie_functions"),
    *(
        create_definer_function(
            f"{name}(most integer)",
            "TABLE (subject uuid, owner uuid)",
            f"""
            RETURN QUERY UPDATE {table} SET {due} = now() + interval '{lease}'
            WHERE id = ANY (ARRAY(
                SELECT id FROM {table} WHERE {due} <= now() ORDER BY {due} LIMIT most
                FOR NO KEY UPDATE SKIP LOCKED
            ))
            RETURNING id, user_id
            """,
            writes=True,
        )
        for name, table, due, lease in [
            ("claim_quiet_chats", "engine_chats", "learn_at", "15 min"),
            ("claim_compactions", "workspaces_members", "compact_at", "6 hours"),
        ]
    ),
]
