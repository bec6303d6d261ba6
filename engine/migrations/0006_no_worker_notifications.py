from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("engine", "0005_chat_sources")]
    # A Celery task announces each claimable execution.
    operations = [migrations.RunSQL("DROP FUNCTION onnie.call_workers() CASCADE")]
