import os
from typing import Any

from celery import Celery, signals

os.environ["DJANGO_SETTINGS_MODULE"] = "onnie.settings"
# Django's system checks import every view, which a worker never needs.
os.environ["CELERY_SKIP_CHECKS"] = "1"

app = Celery("onnie", include=["engine.tasks", "onnie.diagnostics.health", "onnie.auth.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()


@signals.setup_logging.connect
def preserve_django_logging(**_: Any) -> None:
    """Celery does not configure logging when this signal has a receiver."""
