from django.db import migrations

from workspaces.migrations._viewer_policies import deny_viewer_writes

SHARED_TABLES = (
    *("bots", "bot_history", "skills", "skill_history", "mcp_servers", "budgets", "task_runs"),
    "config_revisions",
)


class Migration(migrations.Migration):
    dependencies = [("engine", "0008_private_projects"), ("workspaces", "0007_viewer_role")]

    operations = [deny_viewer_writes(f"engine_{name}") for name in SHARED_TABLES]
