"""The Django admin as the settings UI, limited to the workspaces that the user can edit."""

from workspaces.admin import context, members
from workspaces.admin.site import site

__all__ = ["context", "members", "site"]
