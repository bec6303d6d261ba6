from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models import Workspace


class ConfigRevision(models.Model):
    """Triggers regenerate `token` in each commit that changes the data of `WorkspaceConfig`."""

    workspace = models.OneToOneField(Workspace, DO_NOTHING, db_constraint=False, primary_key=True)
    token = models.UUIDField()
    # Regenerated, along with `token`, when someone may have lost access to a project or an item.
    access_revision = models.UUIDField(null=True)

    class Meta:
        db_table = "engine_config_revisions"
