from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0011_file_warnings"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="evaluation_id",
            field=models.UUIDField(blank=True, db_index=True, editable=False, null=True),
        ),
    ]
