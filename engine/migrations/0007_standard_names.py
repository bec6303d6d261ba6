"""Renames the config revisions' table and trigger function, and five chat and message columns."""

from django.db import migrations, models

RENAME_TRIGGER_FUNCTION = (
    "ALTER FUNCTION onnie.revise_equipment() RENAME TO renew_config_revision",
    # PL/pgSQL stores its body as text, so the body does not follow the table's new name.
    """
    CREATE OR REPLACE FUNCTION onnie.renew_config_revision() RETURNS trigger
    LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = public, pg_temp AS $$ BEGIN
        IF TG_OP = 'INSERT' THEN
            INSERT INTO engine_config_revisions (workspace_id, token)
            VALUES (NEW.workspace_id, gen_random_uuid())
            ON CONFLICT (workspace_id) DO UPDATE SET token = EXCLUDED.token;
        ELSE
            UPDATE engine_config_revisions SET token = gen_random_uuid()
            WHERE workspace_id = OLD.workspace_id;
        END IF;
        RETURN NULL;
    END $$
    """,
    """
    DO $$ DECLARE table_name regclass; BEGIN
        FOR table_name IN SELECT tgrelid FROM pg_trigger WHERE tgname = 'revise_equipment' LOOP
            EXECUTE 'ALTER TRIGGER revise_equipment ON ' || table_name
                || ' RENAME TO renew_config_revision';
        END LOOP;
    END $$
    """,
)


class Migration(migrations.Migration):
    dependencies = [("engine", "0006_no_worker_notifications")]

    operations = [
        migrations.RenameModel("EquipmentRevision", "ConfigRevision"),
        migrations.AlterModelTable("configrevision", "engine_config_revisions"),
        migrations.RunSQL(RENAME_TRIGGER_FUNCTION),
        migrations.RenameField("chat", "in_confidence", "is_confidential"),
        migrations.RenameField("message", "aside", "in_consultation"),
        migrations.RenameField("message", "left_out", "is_omitted"),
        migrations.RenameField("message", "cut_to", "max_sent_bytes"),
        migrations.RenameField("message", "brought_ids", "injected_ids"),
        # Postgres updates the index's condition with the column; Django's state does not.
        migrations.RunSQL(
            "ALTER INDEX still_sent RENAME TO prompt_messages",
            state_operations=[
                migrations.RemoveIndex("message", "still_sent"),
                migrations.AddIndex(
                    "message",
                    models.Index(
                        fields=["chat"],
                        condition=models.Q(is_omitted=False),
                        name="prompt_messages",
                    ),
                ),
            ],
        ),
    ]
