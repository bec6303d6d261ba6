from typing import TypedDict, Unpack
from uuid import UUID

from django.db import transaction

from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.access_changes import update_project_item
from workspaces.actions.page_locations import require_same_project, resolve_move, validate_parent
from workspaces.actions.writes import create_item
from workspaces.models import Member, Page


class PageFields(TypedDict, total=False):
    title: str
    body: str
    project_id: UUID | None
    parent_id: UUID | None


@transaction.atomic
def create_page(*, actor: Member, **fields: Unpack[PageFields]) -> Page:
    """With a `parent_id`, the page is created in the project of that page."""
    actor.require_writer()
    page = Page(workspace_id=actor.workspace_id, **fields)
    if page.parent_id:
        parent_project_id = validate_parent(page, page.parent_id, subtree_height=1)
        page.project_id = page.project_id or parent_project_id
        require_same_project(page.project_id, parent_project_id)
    return create_item(actor, page)


@transaction.atomic
def update_page(
    *, actor: Member, page_id: UUID, version: UUID | None = None, **fields: Unpack[PageFields]
) -> Page:
    """A page that moves takes its subpages along. Their versions do not change."""
    page = get_for_update(filter_untrashed(Page, actor), page_id)
    return update_project_item(actor, page, {**fields, **resolve_move(page, fields)}, version)
