"""Tools that set the workspace and project instructions in every bot's prompt."""

from uuid import UUID

from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import Result, build_status, build_write_result, get_version_map
from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.projects import update_project
from workspaces.actions.workspaces import update_workspace
from workspaces.models import Project, Workspace


@tool(
    "Updating the workspace's context", superagent_only=True, is_editor_only=True, is_on_demand=True
)
def set_workspace_md(ctx: ToolContext, markdown: str) -> Result:
    """Replace the workspace's whole context."""
    ctx.require_current_version(get_for_update(Workspace.objects.all(), ctx.member.workspace_id))
    workspace = update_workspace(actor=ctx.member, onnie_md=markdown)
    summary = "Updated the workspace's context"
    return build_status(f"{summary}.", summary, summary=summary, seen=get_version_map(workspace))


@tool("Updating a project's context", superagent_only=True, is_editor_only=True, is_on_demand=True)
def set_project_md(ctx: ToolContext, project_id: UUID, markdown: str) -> Result:
    """Replace a project's whole context."""
    ctx.require_current_version(get_for_update(filter_untrashed(Project, ctx.member), project_id))
    project = update_project(actor=ctx.member, project_id=project_id, onnie_md=markdown)
    return build_write_result("Updated the context of", project)
