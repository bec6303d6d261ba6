from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("engine", "0013_evaluations")]

    operations = [
        migrations.AddField(
            model_name=model_name,
            name="record_approval_threshold",
            field=models.PositiveIntegerField(
                db_default=5,
                default=5,
                help_text="A call that changes more records than this shows them and waits for "
                "approval. A deletion always does.",
                verbose_name="records changed without approval",
            ),
        )
        for model_name in ("bot", "historicalbot")
    ]
