"""Frozen SQL of `0001_initial`.

Row-level security keeps a query from using a GIN index, so words have a table of their own, with
a B-tree. A trigger keeps it in step.
"""

from django.db.migrations import RunSQL

from workspaces.migrations import _operations as schema
from workspaces.migrations._operations import CURRENT_USER_ID, MEMBER_WORKSPACE_IDS

PARTITIONS = {"engine_workspace_memory": "workspace", "engine_user_memory": "user"}
VISIBLE = f"owner_id = {CURRENT_USER_ID} OR owner_id = {MEMBER_WORKSPACE_IDS}"
WRITABLE = f"({VISIBLE}) AND workspace_id = {MEMBER_WORKSPACE_IDS}"

_PARTITION = RunSQL(
    [
        "ALTER TABLE engine_memory RENAME TO draft",
        "CREATE TABLE engine_memory (LIKE draft INCLUDING CONSTRAINTS INCLUDING GENERATED)"
        " PARTITION BY LIST (scope)",
        "DROP TABLE draft",
        "ALTER TABLE engine_memory ADD PRIMARY KEY (id, scope)",
        *(
            f"CREATE TABLE {table} PARTITION OF engine_memory FOR VALUES IN ('{scope}')"
            for table, scope in PARTITIONS.items()
        ),
        "CREATE INDEX ON engine_memory (workspace_id, owner_id, created_at)",
        "CREATE INDEX ON engine_memory (workspace_id, owner_id, kind, created_at)"
        " WHERE replaced_by IS NULL",
        "CREATE INDEX ON engine_memory (replaced_by) WHERE replaced_by IS NOT NULL",
        "CREATE INDEX ON engine_memory (embedded_by)",
        "CREATE INDEX ON engine_memory (workspace_id, created_at)",
    ]
)

_TERMS = RunSQL(
    [
        """
        CREATE TABLE engine_memory_terms (
            workspace_id uuid, owner_id uuid, term text, memory_id uuid,
            PRIMARY KEY (workspace_id, owner_id, term, memory_id)
        )
        """,
        """
        CREATE FUNCTION onnie.index_terms() RETURNS trigger
        LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
        BEGIN
            DELETE FROM engine_memory_terms WHERE workspace_id = OLD.workspace_id
            AND owner_id = OLD.owner_id AND term = ANY (OLD.terms) AND memory_id = OLD.id;
            INSERT INTO engine_memory_terms
            SELECT NEW.workspace_id, NEW.owner_id, unnest(NEW.terms), NEW.id
            WHERE NEW.replaced_by IS NULL;
            RETURN NULL;
        END $$
        """,
        """
        CREATE TRIGGER index_terms AFTER INSERT OR DELETE OR UPDATE OF terms, replaced_by
        ON engine_memory FOR EACH ROW EXECUTE FUNCTION onnie.index_terms()
        """,
    ]
)


# Django does not know of this column. It tells memory.retrieval.sketches what is new.
_STAMPS = RunSQL(
    [
        "ALTER TABLE engine_memory ADD written_in bigint NOT NULL",
        "CREATE INDEX ON engine_memory (workspace_id, owner_id, written_in)",
        """
        CREATE FUNCTION onnie.stamp() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.written_in = pg_current_xact_id()::text::bigint; RETURN NEW; END $$
        """,
        "CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON engine_memory"
        " FOR EACH ROW EXECUTE FUNCTION onnie.stamp()",
    ]
)

MEMORY = [
    _PARTITION,
    _TERMS,
    _STAMPS,
    schema.add_foreign_key("engine_memory", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_memory", "user_id", "workspaces_users"),
    schema.add_foreign_key("engine_memory_terms", "workspace_id", "workspaces_workspaces"),
    schema.add_foreign_key("engine_memory_contributions", "user_id", "workspaces_users"),
    *(
        schema.create_policy(table, VISIBLE, WRITABLE)
        for table in ("engine_memory", *PARTITIONS, "engine_memory_terms")
    ),
    schema.create_owner_policy("engine_memory_contributions"),
    schema.grant_definer_access("engine_memory", "SELECT (workspace_id, user_id, embedded_by)"),
    schema.create_definer_function(
        "unembedded(model text)",
        "TABLE (workspace uuid, reader uuid)",
        """
        RETURN QUERY SELECT DISTINCT ON (waiting.workspace_id, waiting.user_id)
            member.workspace_id, member.user_id
        FROM (
            SELECT DISTINCT workspace_id, user_id FROM engine_memory
            WHERE embedded_by < model OR embedded_by > model
        ) AS waiting JOIN workspaces_members AS member USING (workspace_id)
        WHERE (waiting.user_id = member.user_id) IS NOT FALSE
        """,
    ),
]
