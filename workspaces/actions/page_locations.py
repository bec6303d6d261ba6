"""Validation of a page's location: its parent and its project.

A write that depends on a page's ancestors locks them FOR SHARE. Moving or trashing a page locks it
for update, so concurrent writes cannot form a cycle, exceed the depth limit or orphan a subpage.
"""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError

from workspaces.db.transactions import execute_query
from workspaces.models import Page
from workspaces.models.projects import MAX_PAGE_DEPTH
from workspaces.page_tree import get_subtree_height

MISSING_PARENT_MESSAGE = "parent_id: This workspace has no such page."
_LOCK_PAGE_SQL = """
    SELECT parent_id, project_id FROM workspaces_pages
    WHERE id = %s AND workspace_id = %s AND trashed_at IS NULL FOR SHARE
"""


def lock_ancestors(workspace_id: UUID, parent_id: UUID | None) -> dict[UUID, UUID | None]:
    """Lock `parent_id` and its ancestors, and map the id of each untrashed one to its project."""
    project_ids: dict[UUID, UUID | None] = {}
    while parent_id and parent_id not in project_ids:
        if not (rows := execute_query(_LOCK_PAGE_SQL, parent_id, workspace_id)):
            break
        [(next_parent_id, project_ids[parent_id])] = rows
        parent_id = next_parent_id
    return project_ids


def validate_parent(page: Page, parent_id: UUID, subtree_height: int) -> UUID | None:
    """Raise unless `page` can be a subpage of `parent_id`. Return the parent's project id."""
    project_ids = lock_ancestors(page.workspace_id, parent_id)
    if parent_id not in project_ids:
        raise ValidationError(MISSING_PARENT_MESSAGE)
    if page.id in project_ids:
        raise ValidationError("parent_id: A page cannot move into itself or one of its subpages.")
    if (depth := len(project_ids) + subtree_height) > MAX_PAGE_DEPTH:
        raise ValidationError(
            f"parent_id: Pages nest at most {MAX_PAGE_DEPTH} levels deep. This would be {depth}."
        )
    return project_ids[parent_id]


def resolve_move(page: Page, fields: Mapping[str, Any]) -> dict[str, UUID | None]:
    """Return the `parent_id` and `project_id` that `fields` request for the locked `page`.

    A parent determines the project. Another project alone makes the page a top-level one.
    """
    project_id = fields.get("project_id", page.project_id)
    parent_id = fields.get("parent_id", page.parent_id if project_id == page.project_id else None)
    if (parent_id, project_id) != (page.parent_id, page.project_id):
        lock_ancestors(page.workspace_id, page.parent_id)
        if parent_id:
            project_id = validate_parent(page, parent_id, get_subtree_height(page.id))
            require_same_project(fields.get("project_id", project_id), project_id)
    return {"parent_id": parent_id, "project_id": project_id}


def require_same_project(project_id: UUID | None, parent_project_id: UUID | None) -> None:
    if project_id != parent_project_id:
        raise ValidationError(
            "project_id: A subpage is in the project of its parent. "
            "Leave out project_id, or set parent_id to null."
        )
