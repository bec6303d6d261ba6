"""Moves the nearest-neighbour search into pgvector.

A trigger copies the sketch of each current memory to a narrow table, which is fast to scan.
"""

from django.db import migrations

from memory.migrations._sql_0001 import VISIBLE, WRITABLE
from workspaces.migrations import _operations as schema

DROP_WRITTEN_IN = """
    DROP FUNCTION onnie.stamp CASCADE;
    ALTER TABLE engine_memory DROP written_in;
"""
CREATE_TABLE = """
    CREATE TABLE engine_memory_sketches (
        workspace_id uuid, owner_id uuid, embedded_by text, memory_id uuid,
        kind text NOT NULL, sketch bit(1024) NOT NULL, outlier_score integer NOT NULL,
        PRIMARY KEY (workspace_id, owner_id, embedded_by, memory_id)
    ) WITH (autovacuum_vacuum_insert_scale_factor = 0.02)  -- For index-only scans.
"""
# The distance to the nearest of 32 other sketches of the owner. Random ids make it a random sample.
CREATE_SCORE_FUNCTION = """
    CREATE FUNCTION onnie.score_outlier(entry engine_memory_sketches) RETURNS integer
    LANGUAGE plpgsql STABLE SET search_path = public, pg_temp SET enable_sort = off AS $$
    BEGIN
        RETURN (SELECT coalesce(min(sketch <~> entry.sketch), 1024) FROM (
            SELECT sketch FROM engine_memory_sketches WHERE workspace_id = entry.workspace_id
            AND owner_id = entry.owner_id AND embedded_by = entry.embedded_by
            AND memory_id <> entry.memory_id ORDER BY memory_id LIMIT 32
        ) AS sample);
    END $$
"""
CREATE_TRIGGER_FUNCTION = """
    CREATE FUNCTION onnie.index_sketch() RETURNS trigger
    LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
    DECLARE entry engine_memory_sketches;
    BEGIN
        DELETE FROM engine_memory_sketches WHERE workspace_id = OLD.workspace_id
        AND owner_id = OLD.owner_id AND embedded_by = OLD.embedded_by AND memory_id = OLD.id;
        IF NEW.sketch IS NOT NULL AND NEW.replaced_by IS NULL THEN
            entry = (NEW.workspace_id, NEW.owner_id, NEW.embedded_by, NEW.id, NEW.kind,
                ('x' || encode(NEW.sketch, 'hex'))::bit(1024), 0);
            entry.outlier_score = onnie.score_outlier(entry);
            INSERT INTO engine_memory_sketches VALUES (entry.*);
        END IF;
        RETURN NULL;
    END $$
"""
CREATE_TRIGGER = """
    CREATE TRIGGER index_sketch
    AFTER INSERT OR DELETE OR UPDATE OF sketch, embedded_by, kind, replaced_by
    ON engine_memory FOR EACH ROW EXECUTE FUNCTION onnie.index_sketch()
"""
COPY_SKETCHES = """
    ALTER TABLE engine_memory NO FORCE ROW LEVEL SECURITY;
    INSERT INTO engine_memory_sketches
    SELECT workspace_id, owner_id, embedded_by, id, kind,
        ('x' || encode(sketch, 'hex'))::bit(1024), 0
    FROM engine_memory WHERE sketch IS NOT NULL AND replaced_by IS NULL;
    ALTER TABLE engine_memory FORCE ROW LEVEL SECURITY;
    UPDATE engine_memory_sketches AS entry SET outlier_score = onnie.score_outlier(entry);
"""
CREATE_INDEXES = """
    CREATE INDEX engine_memory_sketches_outliers ON engine_memory_sketches
    (workspace_id, owner_id, embedded_by, kind, outlier_score DESC) INCLUDE (memory_id, sketch);
    CREATE INDEX engine_memory_sketches_hnsw ON engine_memory_sketches
    USING hnsw (sketch bit_hamming_ops);
    ANALYZE engine_memory_sketches;
"""


class Migration(migrations.Migration):
    dependencies = [("memory", "0001_initial")]

    operations = [
        migrations.RunSQL(
            [
                DROP_WRITTEN_IN,
                CREATE_TABLE,
                CREATE_SCORE_FUNCTION,
                CREATE_TRIGGER_FUNCTION,
                CREATE_TRIGGER,
                COPY_SKETCHES,
                # A parallel build needs more shared memory than a container has by default.
                "SET LOCAL max_parallel_maintenance_workers = 0",
                "SET LOCAL maintenance_work_mem = '256MB'",
                CREATE_INDEXES,
            ]
        ),
        # Validating the key reads the parent, whose policy would hide every row from its owner.
        migrations.RunSQL("ALTER TABLE workspaces_workspaces NO FORCE ROW LEVEL SECURITY"),
        schema.add_foreign_key("engine_memory_sketches", "workspace_id", "workspaces_workspaces"),
        migrations.RunSQL("ALTER TABLE workspaces_workspaces FORCE ROW LEVEL SECURITY"),
        schema.create_policy("engine_memory_sketches", VISIBLE, WRITABLE),
    ]
