"""The policies that stop a viewer's writes. Migrations call these, so their SQL is frozen."""

from django.db.migrations import RunSQL

# The narrow functions and the migrations. The application's role is never a member.
IS_SYSTEM_ROLE = "(SELECT pg_has_role('onnie_functions', 'MEMBER'))"
MY_WRITABLE_WORKSPACES = "ANY ((SELECT onnie.my_writable_workspaces())::uuid[])"


def build_writer_condition(column: str = "workspace_id", exemption: str = "false") -> str:
    return f"({exemption}) OR {IS_SYSTEM_ROLE} OR {column} = {MY_WRITABLE_WORKSPACES}"


def create_restrictive_policy(table: str, command: str, clauses: str) -> str:
    name = f"writers_{command.lower()}"
    return f"CREATE POLICY {name} ON {table} AS RESTRICTIVE FOR {command} {clauses}"


def deny_viewer_writes(
    table: str, *, column: str = "workspace_id", exemption: str = "false"
) -> RunSQL:
    """`column` holds the workspace's id. A viewer may still write rows that match `exemption`.

    The UPDATE policy also hides rows from a viewer's SELECT ... FOR UPDATE and FOR SHARE.
    """
    condition = build_writer_condition(column, exemption)
    return RunSQL(
        [
            create_restrictive_policy(table, "INSERT", f"WITH CHECK ({condition})"),
            create_restrictive_policy(table, "UPDATE", f"USING ({condition})"),
            create_restrictive_policy(table, "DELETE", f"USING ({condition})"),
        ]
    )
