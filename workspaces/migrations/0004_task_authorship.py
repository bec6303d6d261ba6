"""Earlier Tasks and templates keep null authors, since a template had no record of its editors."""

from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

OPTIONAL: dict[str, Any] = {"blank": True, "editable": False, "null": True}


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0003_table_imports")]

    operations = [
        *(
            migrations.AddField(model, "author_ids", ArrayField(models.UUIDField(), **OPTIONAL))
            for model in ("task", "historicaltask", "template")
        ),
        *(
            migrations.AddField(model, "sole_author_id", models.UUIDField(**OPTIONAL))
            for model in ("task", "historicaltask", "template")
        ),
        *(
            migrations.AddField(model, "template_version", models.UUIDField(**OPTIONAL))
            for model in ("task", "historicaltask")
        ),
    ]
