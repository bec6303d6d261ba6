"""Monthly usage reports for admins. They contain totals only, and no chat content."""

from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from workspaces.access import require_role
from workspaces.db.transactions import execute_query
from workspaces.models import Member, Role

DIMENSIONS = ("day", "bot", "model", "task", "person")
_USAGE_SQL = "onnie.usage_in(%(workspace)s, %(month)s)"
_ROWS_SQL = f"""
    SELECT %(month)s + day - 1 AS day, coalesce(bots.name, 'A deleted bot') AS bot,
        model_id AS model, coalesce(tasks.title, '') AS task,
        coalesce(nullif(users.name, ''), split_part(email, '@', 1), 'A former member') AS person,
        input, output, spent
    FROM {_USAGE_SQL}
    LEFT JOIN engine_bots AS bots ON bots.id = bot
    LEFT JOIN workspaces_tasks AS tasks ON tasks.id = task
    LEFT JOIN workspaces_members AS members
        ON members.workspace_id = %(workspace)s AND user_id = person
    LEFT JOIN workspaces_users AS users ON users.id = user_id
"""
_SUMS_SQL = (
    "coalesce(sum(input), 0)::bigint, coalesce(sum(output), 0)::bigint, coalesce(sum(spent), 0)"
)


class UsageRow(NamedTuple):
    day: date
    bot: str
    model: str
    task: str
    person: str
    input_tokens: int
    output_tokens: int
    credits: Decimal


class UsageTotal(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    credits: Decimal = Decimal(0)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def list_usage_rows(member: Member, month: date) -> list[UsageRow]:
    return [UsageRow(*row) for row in _query_usage(member, month, f"{_ROWS_SQL} ORDER BY 1")]


def get_usage_total(member: Member, month: date) -> UsageTotal:
    return UsageTotal(*_query_usage(member, month, f"SELECT {_SUMS_SQL} FROM {_USAGE_SQL}")[0])


def get_largest_totals(member: Member, month: date) -> dict[str, dict[str, UsageTotal]]:
    """Return the 31 largest totals of each dimension, by label, in descending order."""
    union_sql = " UNION ALL ".join(
        f"(SELECT '{name}', {name}::text, {_SUMS_SQL} FROM line WHERE {name}::text <> ''"
        f" GROUP BY {name} ORDER BY 5 DESC, sum(input + output) DESC LIMIT 31)"
        for name in DIMENSIONS
    )
    totals: dict[str, dict[str, UsageTotal]] = {name: {} for name in DIMENSIONS}
    sql = f"WITH line AS ({_ROWS_SQL}) {union_sql}"
    for name, label, *column_sums in _query_usage(member, month, sql):
        totals[name][label] = UsageTotal(*column_sums)
    return totals


def _query_usage(member: Member, month: date, sql: str) -> list[Any]:
    require_role(member, Role.ADMIN)
    return execute_query(sql, workspace=member.workspace_id, month=month)
