"""The triggers that queue changed items for indexing. Migrations call this, so its SQL is frozen."""

from django.db.migrations import RunSQL

_QUEUE_COLUMNS = "source_type, source_id, workspace_id, scope_id, user_id, byte_count"


def create_indexing_triggers(
    source_type: str,
    table: str,
    *,
    values: str,
    watched_columns: tuple[str, ...] = (),
    clauses: str = "",
    owner_column: str = "workspace_id",
    dependents: str = "",
) -> RunSQL:
    """Queue the rows of `table` now and when they change, and remove a deleted row's passages.

    `values` selects the workspace, scope, user and size of `item`, and `clauses` follows its FROM.
    With no `watched_columns`, every update is queued. `dependents` runs for each updated row.
    """
    insert = (
        f"INSERT INTO engine_indexing_queue ({_QUEUE_COLUMNS})"
        f" SELECT '{source_type}', item.id, {values} FROM {{}} AS item {clauses}"
    )
    old_values, new_values = (
        ", ".join(f"{row}.{column}" for column in watched_columns) for row in ("OLD", "NEW")
    )
    update_event = (
        f"UPDATE OF {', '.join(watched_columns)} ON {table} FOR EACH ROW"
        f" WHEN (ROW({old_values}) IS DISTINCT FROM ROW({new_values}))"
        if watched_columns
        else f"UPDATE ON {table} REFERENCING NEW TABLE AS new_rows"
    )
    function = f"onnie.queue_{source_type}()"
    return RunSQL(
        [
            f"""
            CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
            SET search_path = public, pg_temp SET enable_seqscan = off AS $$ BEGIN
                IF TG_LEVEL = 'ROW' THEN
                    {insert.format("(SELECT NEW.*)")};
                    {dependents}
                ELSIF TG_OP <> 'DELETE' THEN
                    {insert.format("new_rows")};
                ELSE
                    -- The indexer's lock. It then finds its queue entry gone, and stores nothing.
                    PERFORM pg_advisory_xact_lock(hashtextextended({owner_column}::text, 0))
                    FROM (SELECT DISTINCT {owner_column} FROM old_rows) AS owners;
                    DELETE FROM engine_indexing_queue
                    WHERE source_id = ANY (ARRAY(SELECT id FROM old_rows));
                    DELETE FROM engine_passages
                    WHERE source_id = ANY (ARRAY(SELECT id FROM old_rows));
                END IF;
                RETURN NULL;
            END $$
            """,
            f"ALTER FUNCTION {function} OWNER TO onnie_functions",
            *(
                f"CREATE TRIGGER index_{name} AFTER {event} EXECUTE FUNCTION {function}"
                for name, event in {
                    "inserted": f"INSERT ON {table} REFERENCING NEW TABLE AS new_rows",
                    "updated": update_event,
                    "deleted": f"DELETE ON {table} REFERENCING OLD TABLE AS old_rows",
                }.items()
            ),
            # A forced policy would hide the rows from the table's owner.
            f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY",
            insert.format(table),
            f"ALTER TABLE {table} FORCE ROW LEVEL SECURITY",
        ]
    )
