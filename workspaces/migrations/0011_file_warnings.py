"""Files record what was not read. Existing files become due to be read again."""

from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0010_archive_jobs")]

    operations = [
        migrations.AddField(
            "file",
            "warning",
            models.TextField(
                blank=True, db_default="", default="", help_text="What was not read, and why."
            ),
        ),
        # The default reaches every existing row, whatever the policies hide.
        migrations.AddField(
            "file",
            "reread_at",
            models.DateTimeField(blank=True, null=True, default=timezone.now),
            preserve_default=False,
        ),
        migrations.AddIndex(
            "file",
            models.Index(
                fields=["reread_at"],
                name="files_to_reread",
                condition=models.Q(reread_at__isnull=False),
            ),
        ),
    ]
