"""Vacuums the memory tables after 2% of inserts, instead of 20%.

Recall reads thousands of their index entries, and a heap page too for each unvacuumed one.
"""

from django.db import migrations

TABLES = (
    "engine_memory_terms",
    "engine_workspace_memory",
    "engine_project_memory",
    "engine_user_memory",
)


class Migration(migrations.Migration):
    dependencies = [("memory", "0005_passage_index")]

    operations = [
        migrations.RunSQL(
            f"ALTER TABLE {table} SET"
            " (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02)"
        )
        for table in TABLES
    ]
