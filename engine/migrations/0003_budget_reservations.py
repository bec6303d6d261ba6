"""A ledger row is written before its model call, and reserves credits until it is settled."""

from django.db import migrations, models

from workspaces.migrations._operations import CURRENT_USER_ID, OPERATOR, create_definer_function

RESERVATIONS = [
    migrations.RunSQL(
        "GRANT SELECT (id, reserved_credits, reserved_until), UPDATE (reserved_until)"
        " ON engine_token_ledger TO onnie_functions"
    ),
    create_definer_function(
        "settle_spending()",
        "trigger",
        """
        INSERT INTO engine_spending AS total
        SELECT NEW.workspace_id, whose, date_trunc('month', NEW.created_at, 'UTC'),
            NEW.credits - OLD.credits
        FROM unnest(ARRAY[NEW.workspace_id, NEW.bot_id, NEW.user_id]) AS whose
        WHERE whose IS NOT NULL
        ON CONFLICT (workspace_id, whose, month)
        DO UPDATE SET credits = total.credits + EXCLUDED.credits;
        RETURN NULL
        """,
        writes=True,
    ),
    migrations.RunSQL("""
        CREATE CONSTRAINT TRIGGER settle_spending AFTER UPDATE OF credits ON engine_token_ledger
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
        WHEN (OLD.reserved_until IS NOT NULL AND NEW.credits <> OLD.credits)
        EXECUTE FUNCTION onnie.settle_spending()
    """),
    # The budgets that apply to the caller's use of `bot`. `engine_spending` includes the estimates
    # of calls in flight, which count as `reserved` here and not as `spent`.
    create_definer_function(
        "budget_usage(workspace uuid, bot uuid)",
        "TABLE (of_user uuid, of_bot uuid, allowed numeric, spent numeric, reserved numeric)",
        f"""
        RETURN QUERY SELECT budget.user_id, budget.bot_id, budget.credits::numeric,
            coalesce(total.credits, 0) - in_flight.estimate, in_flight.maximum
        FROM engine_budgets AS budget
        JOIN workspaces_members AS me ON me.workspace_id = workspace AND me.user_id = {CURRENT_USER_ID}
        LEFT JOIN engine_spending AS total ON total.workspace_id = workspace
            AND whose = coalesce(budget.user_id, budget.bot_id, workspace)
            AND month = date_trunc('month', now(), 'UTC')
        CROSS JOIN LATERAL (
            SELECT coalesce(sum(entry.credits), 0), coalesce(sum(reserved_credits), 0)
            FROM engine_token_ledger AS entry
            WHERE entry.workspace_id = workspace AND reserved_credits > 0 AND reserved_until > now()
            AND date_trunc('month', entry.created_at, 'UTC') = date_trunc('month', now(), 'UTC')
            AND coalesce(budget.user_id, budget.bot_id, workspace)
                IN (entry.user_id, entry.bot_id, workspace)
        ) AS in_flight (estimate, maximum)
        WHERE budget.workspace_id = workspace
        AND coalesce(budget.user_id, budget.bot_id, workspace) IN (me.user_id, bot, workspace)
        """,
    ),
    create_definer_function(
        "check_reservation()",
        "trigger",
        """
        IF EXISTS (SELECT FROM engine_token_ledger WHERE id = NEW.id AND reserved_until IS NOT NULL)
        AND EXISTS (
            SELECT FROM onnie.budget_usage(NEW.workspace_id, NEW.bot_id)
            WHERE spent + reserved > allowed
        ) THEN
            RAISE check_violation USING MESSAGE = 'The reservation exceeds a budget.',
                CONSTRAINT = 'check_reservation';
        END IF;
        RETURN NULL
        """,
        writes=True,  # VOLATILE, so that it sees the reservations that committed while it waited.
    ),
    # Triggers fire in name order, so `add_spending` has locked the workspace's total by then.
    # That serializes concurrent reservations, and only for the duration of a commit.
    migrations.RunSQL("""
        CREATE CONSTRAINT TRIGGER check_reservation AFTER INSERT ON engine_token_ledger
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.reserved_credits > 0)
        EXECUTE FUNCTION onnie.check_reservation()
    """),
    create_definer_function(
        "renew_reservations(ids uuid[], lease interval)",
        "boolean",
        """
        UPDATE engine_token_ledger SET reserved_until = now() + lease WHERE id IN (
            SELECT id FROM engine_token_ledger WHERE id = ANY (ids) AND reserved_until IS NOT NULL
            FOR NO KEY UPDATE SKIP LOCKED
        );
        RETURN FOUND
        """,
        writes=True,
    ),
    create_definer_function(
        "has_budgets()", "boolean", f"RETURN {OPERATOR} AND EXISTS (SELECT FROM engine_budgets)"
    ),
]


class Migration(migrations.Migration):
    dependencies = [("engine", "0002_message_time_zone")]

    operations = [
        migrations.AddField(
            model_name="ledgerentry",
            name="reserved_credits",
            field=models.DecimalField(db_default=0, decimal_places=10, default=0, max_digits=24),
        ),
        migrations.AddField(
            model_name="ledgerentry", name="reserved_until", field=models.DateTimeField(null=True)
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(
                condition=models.Q(("reserved_credits__gt", 0)),
                fields=["workspace", "reserved_until"],
                name="ledger_reservations",
            ),
        ),
        *RESERVATIONS,
    ]
