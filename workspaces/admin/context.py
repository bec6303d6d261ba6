from typing import Any
from uuid import UUID

from django.contrib import admin
from django.http import HttpRequest

from workspaces.actions.projects import create_project, update_project
from workspaces.actions.workspaces import update_workspace
from workspaces.admin.markdown_settings import TextAdmin
from workspaces.admin.site import site
from workspaces.models import Member, Project, Workspace


@admin.register(Workspace, site=site)
class WorkspaceAdmin(TextAdmin):
    """What every bot is told about the team and its work."""

    workspace_field = "id"
    fields = ["name", "onnie_md", "seen"]
    list_display = ["name", "updated_at"]
    list_filter = []
    search_fields = ["name"]
    ordering = ["name"]

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_delete_permission = has_add_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [] if obj and self.get_actor(request, obj.id).is_admin else ["name"]

    def update_item(self, actor: Member, id: UUID, fields: dict[str, Any]) -> Workspace:
        return update_workspace(actor=actor, **fields)


@admin.register(Project, site=site)
class ProjectAdmin(TextAdmin):
    """What bots are told while a chat is about one project."""

    fields = ["workspace", "name", "onnie_md", "seen"]
    list_display = ["name", "workspace", "updated_at"]
    create_action, update_action = create_project, update_project
    search_fields = ["name"]
    ordering = ["name"]
    deletion_message = (
        "It goes to the trash with its pages, tables and Tasks, where it can be restored."
    )
