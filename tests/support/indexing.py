"""Excludes large items from the shared instance's indexing queue.

Indexing a megabyte takes 15 s, and embedding it takes minutes, long after its test has ended.
"""

from contextlib import contextmanager

from tests.support.database import get_owner_connection

MAX_INDEXED_BYTES, MAX_EMBEDDED_PASSAGES = 100_000, 16
FUNCTION_SCHEMA = "tests"
_CREATE_FUNCTION_SQL = f"""
    CREATE SCHEMA {FUNCTION_SCHEMA};
    CREATE FUNCTION {FUNCTION_SCHEMA}.skip_large_item() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.stage = 'words' THEN
            RETURN CASE WHEN NEW.byte_count <= {MAX_INDEXED_BYTES} THEN NEW END;
        END IF;
        PERFORM FROM public.engine_passages WHERE source_id = NEW.source_id
        OFFSET {MAX_EMBEDDED_PASSAGES} LIMIT 1;
        RETURN CASE WHEN NOT FOUND THEN NEW END;
    END $$
"""
_DELETE_BACKLOG_SQL = """
    DELETE FROM engine_indexing_queue WHERE stage = 'meaning' OR workspace_id IN (
        SELECT workspace_id FROM engine_indexing_queue
        GROUP BY 1 HAVING count(*) > 300 OR sum(byte_count) > 300000
    )
"""


def install_indexing_limits():
    get_owner_connection().execute(_CREATE_FUNCTION_SQL)
    _create_triggers(["words", "meaning"])


@contextmanager
def remove_indexing_limits(*stages):
    """In the block, an item of any size is queued for `stages`."""
    for stage in stages:
        get_owner_connection().execute(f"DROP TRIGGER limit_{stage} ON engine_indexing_queue")
    try:
        yield
    finally:
        _create_triggers(stages)


def delete_indexing_backlog():
    get_owner_connection().execute(_DELETE_BACKLOG_SQL)


def _create_triggers(stages):
    for stage in stages:
        get_owner_connection().execute(f"""
            CREATE TRIGGER limit_{stage} BEFORE INSERT ON engine_indexing_queue FOR EACH ROW
            WHEN (NEW.stage = '{stage}') EXECUTE FUNCTION {FUNCTION_SCHEMA}.skip_large_item()
        """)
