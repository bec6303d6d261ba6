"""Tools for browsing the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal
from uuid import UUID

from django.shortcuts import get_object_or_404

from engine.executions.audience import build_project_name_source
from engine.prompts.overview import (
    build_item_querysets,
    build_overview,
    format_item_line,
    format_section,
)
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_LINES,
    Offset,
    Result,
    get_version_map,
    paginate_lines,
    paginate_text,
)
from workspaces.access import filter_untrashed, filter_workspace_members
from workspaces.models import Project, Visibility
from workspaces.models.load_tracking import collect_loaded_items
from workspaces.rendering.references import format_reference


@tool("Looking around the workspace", read_only=True)
def explore_workspace(
    ctx: ToolContext,
    kind: Literal["projects", "pages", "tables", "files", "members"] | None = None,
    project_id: UUID | None = None,
    offset: Offset = 0,
) -> Result:
    """See the workspace or a project, or list one kind."""
    projects = filter_untrashed(Project, ctx.member)
    project = get_object_or_404(projects, pk=project_id) if project_id else None
    page_slice = slice(offset, offset + MAX_LINES)
    if kind == "members":
        members = filter_workspace_members(ctx.member)
        lines = (
            f"- {member} <{member.user.email}>, {member.role}, id {member.user_id}"
            for member in members[page_slice]
        )
        text = paginate_lines("Members:", lines, offset, members.count())
    elif kind:
        items = build_item_querysets(ctx.member, project_id)[kind]
        with _record_only_project_names(ctx) if kind == "projects" else nullcontext():
            total_count, lines = (
                items.count(),
                (format_item_line(item) for item in items[page_slice]),
            )
            text = paginate_lines(f"{total_count:,} {kind}:", lines, offset, total_count)
    else:
        context = paginate_text(project.onnie_md, offset, 6000) if project else ""
        project_text = f"{format_reference(project)}\n\n{context}".strip() if project else ""
        private_text = "" if project else _format_private_projects(ctx)
        text = "\n\n".join([project_text, build_overview(ctx.member, project_id), private_text])
        text = text.strip()
    seen_versions = get_version_map(project) if project and not kind else {}
    return Result(text, f"Looked around {project or 'the workspace'}", seen=seen_versions)


def _format_private_projects(ctx: ToolContext) -> str:
    projects = build_item_querysets(ctx.member, None)["projects"]
    projects = projects.filter(visibility=Visibility.PRIVATE)
    with _record_only_project_names(ctx):
        return format_section("private projects", projects) if projects.exists() else ""


@contextmanager
def _record_only_project_names(ctx: ToolContext) -> Iterator[None]:
    """For a block that loads only projects, and shows only their names."""
    with collect_loaded_items() as projects:
        yield
    ctx.record_sources([build_project_name_source(item) for item in projects if item.is_private])
