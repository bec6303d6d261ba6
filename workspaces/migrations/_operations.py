"""Migration operations for what Django cannot declare: policies, cascades, definer functions.

Released migrations call these, so their SQL is frozen. For other SQL, add a function.
"""

from django.db.migrations import RunSQL

# As subqueries, these are evaluated once per statement instead of once per row.
CURRENT_USER_ID = "(SELECT NULLIF(current_setting('onnie.user_id', true), '')::uuid)"
OPERATOR = "current_setting('onnie.operator', true) = 'on'"
MEMBER_WORKSPACE_IDS = "ANY ((SELECT onnie.my_workspaces())::uuid[])"


def create_policy(table: str, using: str, check: str | None = None) -> RunSQL:
    return RunSQL(f"""
        ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY access ON {table} USING ({using}) WITH CHECK ({check or using});
    """)


def create_owner_policy(table: str) -> RunSQL:
    return create_policy(table, f"user_id = {CURRENT_USER_ID}")


def create_member_policy(table: str) -> RunSQL:
    return create_policy(table, f"workspace_id = {MEMBER_WORKSPACE_IDS}")


def create_member_insert_policy(table: str) -> RunSQL:
    return RunSQL(f"""
        CREATE POLICY inserted_by_members ON {table} AS RESTRICTIVE FOR INSERT
        WITH CHECK (workspace_id = {MEMBER_WORKSPACE_IDS})
    """)


def add_foreign_key(
    table: str, column: str, parent: str, *, matching_column: str = "", on_delete: str = "CASCADE"
) -> RunSQL:
    """Add a key that cascades in SQL, because Django's cascade misses rows that a policy hides.

    Key checks bypass the policies, so `matching_column` must equal the same column of `parent`.
    This prevents a row from referencing another user's row.
    """
    extra_column = f", {matching_column}" if matching_column else ""
    action = f"SET NULL ({column})" if on_delete == "SET NULL" else on_delete
    return RunSQL(f"""
        ALTER TABLE {table} ADD FOREIGN KEY ({column}{extra_column}) REFERENCES {parent} (id{extra_column})
        ON DELETE {action} DEFERRABLE INITIALLY DEFERRED
    """)


def grant_definer_access(table: str, privileges: str) -> RunSQL:
    """Grant `privileges` on every row of `table` to the SECURITY DEFINER functions."""
    return RunSQL(f"""
        GRANT {privileges} ON {table} TO onnie_functions;
        CREATE POLICY narrow_functions ON {table} TO onnie_functions USING (true);
    """)


def create_definer_function(
    signature: str, returns: str, body: str, *, writes: bool = False
) -> RunSQL:
    """Create a SECURITY DEFINER function. It must return only ids and numbers."""
    return RunSQL(
        [
            f"""
            CREATE FUNCTION onnie.{signature} RETURNS {returns}
            LANGUAGE plpgsql {"VOLATILE" if writes else "STABLE"}
            SECURITY DEFINER SET search_path = public, pg_temp
            AS $$ BEGIN {body}; END $$
            """,
            f"ALTER FUNCTION onnie.{signature} OWNER TO onnie_functions",
        ]
    )


def create_blob_discard_trigger(table: str) -> RunSQL:
    """Queue the blob of each deleted row of `table` for deletion, in the same transaction."""
    return RunSQL(
        [
            """
            CREATE OR REPLACE FUNCTION onnie.discard_blob() RETURNS trigger
            LANGUAGE plpgsql SET search_path = public, pg_temp AS $$ BEGIN
                INSERT INTO workspaces_discarded_blobs (id, created_at, name)
                VALUES (gen_random_uuid(), now(), OLD.blob);
                RETURN NULL;
            END $$
            """,
            f"CREATE TRIGGER discard_blob AFTER DELETE ON {table}"
            " FOR EACH ROW EXECUTE FUNCTION onnie.discard_blob()",
        ]
    )
