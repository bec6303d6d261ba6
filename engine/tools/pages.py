"""Tools for pages and projects."""

from collections.abc import Sequence
from typing import Annotated, Literal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.shortcuts import get_object_or_404
from pydantic import WithJsonSchema

from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_RESULT_CHARACTERS,
    Offset,
    Result,
    build_write_result,
    get_version_map,
    paginate_text,
)
from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions import pages, projects
from workspaces.backlinks import list_backlinks
from workspaces.models import Page, Task, Visibility
from workspaces.page_tree import filter_subpages, list_ancestors
from workspaces.rendering.references import format_reference

MAX_RELATED_ITEMS = 40
# The generated schema for this union has twice the tokens.
ParentId = Annotated[
    UUID | Literal["none"] | None, WithJsonSchema({"description": "Or none.", "type": "string"})
]


@tool("Reading page {page_id}", read_only=True)
def explore_page(ctx: ToolContext, page_id: UUID, offset: Offset = 0) -> Result:
    """Read a page."""
    queryset = filter_untrashed(Page, ctx.member).select_related("project")
    page = get_object_or_404(queryset, pk=page_id)
    location_text = f" in {format_reference(page.project)}" if page.project else ""
    updated_on = ctx.member.user.get_local_date(page.updated_at)
    heading = f"{format_reference(page)}{location_text}, updated {updated_on}"
    if offset == 0:
        heading = "\n".join([heading, *_describe_related_items(page)])
    text = f"{heading}\n\n{paginate_text(page.body, offset)}"
    is_last_page = offset + MAX_RESULT_CHARACTERS >= len(page.body)
    return Result(text, f"Read page {page}", seen=get_version_map(page) if is_last_page else {})


def _describe_related_items(page: Page) -> list[str]:
    # Naming an item of another private project would restrict where this chat can write.
    is_readable_with_page = ~Q(project__visibility=Visibility.PRIVATE) | Q(project=page.project_id)
    limit = MAX_RELATED_ITEMS + 1
    items_by_label: dict[str, Sequence[Page | Task]] = {
        "Parents": list_ancestors(page),
        "Subpages": list(filter_subpages(page.id)[:limit]),
        "Backlinks": list_backlinks(page, limit, is_readable_with_page),
    }
    return [
        f"{label}: {', '.join(map(format_reference, items[:MAX_RELATED_ITEMS]))}"
        + (" and more" if len(items) > MAX_RELATED_ITEMS else "")
        for label, items in items_by_label.items()
        if items
    ]


@tool("Creating page {title}")
def create_page(
    ctx: ToolContext,
    title: str,
    body: str,
    project_id: UUID | None = None,
    parent_id: UUID | None = None,
) -> Result:
    """Create a Markdown page."""
    project_id = project_id or (None if parent_id else ctx.project_id)
    page = pages.create_page(
        actor=ctx.member, title=title, body=body, project_id=project_id, parent_id=parent_id
    )
    return build_write_result("Created page", page)


@tool("Updating page {page_id}")
def update_page(
    ctx: ToolContext,
    page_id: UUID,
    title: str | None = None,
    body: str | None = None,
    find: str | None = None,
    replace: str | None = None,
    append: str | None = None,
    project_id: UUID | None = None,
    parent_id: ParentId = None,
) -> Result:
    """Change a page. Prefer a unique find with replace, or append, to body."""
    page = get_for_update(filter_untrashed(Page, ctx.member), page_id)
    is_version_seen = ctx.has_known_version(page)
    if body is not None:
        ctx.require_current_version(page)
        if len(page.body) > MAX_RESULT_CHARACTERS and not is_version_seen:
            raise ValidationError("Read this long page to its end first, or use find and replace.")
    text = page.body if body is None else body
    if find or replace:
        if not find or replace is None:
            raise ValidationError("Give find and replace together.")
        if (match_count := text.count(find)) != 1:
            raise ValidationError(
                f"find occurs {match_count} times in the page, and must occur once."
            )
        text = text.replace(find, replace)
    if append:
        text = f"{text.rstrip()}\n\n{append}".lstrip("\n")
    fields = pages.PageFields(title=title or page.title, body=text)
    if project_id:
        fields["project_id"] = project_id
    if parent_id:
        fields["parent_id"] = None if parent_id == "none" else parent_id
    page = pages.update_page(actor=ctx.member, page_id=page_id, **fields)
    return build_write_result(
        "Updated page", page, is_version_known=is_version_seen or body is not None
    )


@tool("Creating project {name}", is_on_demand=True)
def create_project(ctx: ToolContext, name: str) -> Result:
    """Create a project."""
    project = projects.create_project(actor=ctx.member, name=name)
    result_details = "The whole team sees it. The person can make it private on its page."
    return build_write_result("Created project", project, result_details)
