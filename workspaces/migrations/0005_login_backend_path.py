"""Each login stores the dotted path of its authentication backend, which has moved."""

from typing import Any

from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations

OLD_PATH, NEW_PATH = "workspaces.sessions.Backend", "workspaces.auth.sessions.Backend"


def rewrite_backend_paths(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("sessions", "Session").objects.using(schema_editor.connection.alias)
    store = SessionStore()
    for session in sessions.iterator():
        data = store.decode(session.session_data)
        if data.get(BACKEND_SESSION_KEY) == OLD_PATH:
            encoded = store.encode(data | {BACKEND_SESSION_KEY: NEW_PATH})
            sessions.filter(pk=session.pk).update(session_data=encoded)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0004_task_authorship"), ("sessions", "0001_initial")]
    operations = [migrations.RunPython(rewrite_backend_paths, migrations.RunPython.noop)]
