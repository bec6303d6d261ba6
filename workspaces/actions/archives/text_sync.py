"""Writes the imported items that consist of Markdown: pages, Tasks and projects."""

from collections.abc import Callable
from copy import copy
from datetime import date
from typing import Any
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError

from workspaces.actions.authorship import record_unknown_contribution
from workspaces.actions.page_locations import lock_ancestors
from workspaces.actions.pages import update_page
from workspaces.actions.projects import create_project, update_project
from workspaces.actions.tasks import insert_task, update_task
from workspaces.actions.writes import check_project, create_item
from workspaces.formats.archives.types import ArchiveItem, ItemKind
from workspaces.models import (
    Comment,
    Member,
    Page,
    Priority,
    Project,
    Task,
    TaskStatus,
    Tier,
    Visibility,
)
from workspaces.models.projects import MAX_PAGE_DEPTH
from workspaces.rendering.private_names import remove_private_names
from workspaces.visibility import filter_private_projects


class TaskProperties(msgspec.Struct):
    """The `fields` of a Task in an export's manifest."""

    status: str = TaskStatus.TODO.value
    priority: str = Priority.NORMAL.value
    tier: str = Tier.FAST.value
    due_date: date | None = None
    comments: list[str] = []


class PageLocator:
    """Validates the parents of one batch of pages, with one lookup for each stored parent."""

    def __init__(self, actor: Member) -> None:
        self._workspace_id = actor.workspace_id
        # For each page: its id and then its ancestors' ids, each with its project's id.
        self._lineages: dict[UUID, list[tuple[UUID, UUID | None]]] = {}
        self._privacy_by_project: dict[UUID | None, bool] = {None: False}

    def place_page(
        self, page: Page, parent_id: UUID | None, add_note: Callable[[str], None]
    ) -> None:
        """Set the parent of the new `page`. It follows a moved parent, unless it is private."""
        is_private = self._is_private(page.project_id)
        lineage = self._get_lineage(parent_id)
        if lineage and is_private and lineage[0][1] != page.project_id:
            lineage = []
        if len(lineage) >= MAX_PAGE_DEPTH:
            add_note(f"Pages nest at most {MAX_PAGE_DEPTH} levels deep, so it is moved up.")
        own_lineage = lineage[-(MAX_PAGE_DEPTH - 1) :]
        if own_lineage:
            page.parent_id, page.project_id = own_lineage[0]
        self._lineages[page.id] = [(page.id, page.project_id), *own_lineage]

    def get_move_fields(self, page: Page, parent_id: UUID | None) -> dict[str, UUID | None]:
        """Return the field that moves the stored `page`, if it stays in its project."""
        if parent_id == page.parent_id:
            return {}
        lineage = self._get_lineage(parent_id)
        if parent_id and not (
            0 < len(lineage) < MAX_PAGE_DEPTH and lineage[0][1] == page.project_id
        ):
            return {}
        self._lineages.clear()
        return {"parent_id": parent_id}

    def _get_lineage(self, page_id: UUID | None) -> list[tuple[UUID, UUID | None]]:
        if page_id is None:
            return []
        if page_id not in self._lineages:
            lineage = list(lock_ancestors(self._workspace_id, page_id).items())
            self._lineages |= {pair[0]: lineage[index:] for index, pair in enumerate(lineage)}
        return self._lineages.get(page_id, [])

    def _is_private(self, project_id: UUID | None) -> bool:
        if project_id and project_id not in self._privacy_by_project:
            check_project(self._workspace_id, project_id)
            private_projects = filter_private_projects(self._workspace_id)
            self._privacy_by_project[project_id] = private_projects.filter(pk=project_id).exists()
        return self._privacy_by_project[project_id]


def build_text_fields(
    actor: Member, item: ArchiveItem, text: str, add_note: Callable[[str], None]
) -> dict[str, Any]:
    """Return the model fields that an import sets, both when it creates and when it updates."""
    if item.kind == ItemKind.PAGE:
        return {"title": item.name, "body": text}
    if item.kind == ItemKind.TASK:
        properties = msgspec.structs.asdict(_parse_task_properties(item))
        del properties["comments"]
        return {"title": item.name, "description": text, **properties}
    if actor.is_editor:
        return {"name": item.name, "onnie_md": text}
    if text:
        add_note("Only editors and admins can import a project's context.")
    return {"name": item.name}


def create_imported_project(actor: Member, fields: dict[str, Any], item: ArchiveItem) -> Project:
    """A private project stays private, with `actor` as its only member."""
    project_fields: Any = {
        name: value for name, value in fields.items() if name in ("id", "name", "onnie_md")
    }
    is_shared = item.fields.get("visibility") == Visibility.WORKSPACE
    visibility = Visibility.WORKSPACE if is_shared else Visibility.PRIVATE
    return create_project(actor=actor, visibility=visibility, **project_fields)


def create_imported_task(
    actor: Member,
    fields: dict[str, Any],
    item: ArchiveItem,
    resolve_references: Callable[[str], str],
) -> Task:
    """The Task has no assignee, so no run starts. Its authors are unknown, which restricts runs."""
    task = insert_task(actor, {name: fields[name] for name in fields.keys() - {"workspace_id"}})
    for text in _parse_task_properties(item).comments:
        comment = Comment(workspace_id=task.workspace_id, task=task, author_id=actor.user_id)
        comment.body = resolve_references(text)
        create_item(actor, comment)
    return task


def update_text_item(actor: Member, item: Page | Task | Project, fields: dict[str, Any]) -> Any:
    """Return the stored item. It gets no new version if it has these `fields` already."""
    if any(getattr(item, name) != value for name, value in fields.items()):
        vars(new_item := copy(item)).update(fields)
        remove_private_names(new_item)
        fields = {name: getattr(new_item, name) for name in fields}
    changes: Any = {name: value for name, value in fields.items() if value != getattr(item, name)}
    if not changes:
        return item
    if isinstance(item, Page):
        return update_page(actor=actor, page_id=item.id, **changes)
    if isinstance(item, Project):
        return update_project(actor=actor, project_id=item.id, **changes)
    record_unknown_contribution(item.id)
    return update_task(actor=actor, task_id=item.id, **changes)


def _parse_task_properties(item: ArchiveItem) -> TaskProperties:
    try:
        return msgspec.convert(item.fields, TaskProperties)
    except msgspec.ValidationError as error:
        raise ValidationError(f"Its fields in the manifest are invalid: {error}") from error
