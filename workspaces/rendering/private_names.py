"""Keeps the name of a private item out of the references that texts outside its project store.

`[Name](ref:page:ID)` becomes `[page](ref:page:ID)`. A reader with access still gets the name,
because a card shows the entity's current name and not the link text.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import F, OuterRef, QuerySet, Subquery, UUIDField, Value

from workspaces.models import Comment, Page, Project, ProjectItem, Versioned, Workspace
from workspaces.rendering.references import (
    ENTITY_KINDS,
    REFERENCE_LINK_PATTERN,
    find_reference_keys,
)
from workspaces.visibility import filter_private_projects, get_project_id

MARKDOWN_FIELDS = ("body", "description", "onnie_md")
REFERENCE_MARKER = "](ref:"


def remove_private_names(item: Versioned, field_names: Iterable[str] = MARKDOWN_FIELDS) -> None:
    """Rewrite those of the `field_names` of the unsaved `item` that hold Markdown."""
    for name in set(field_names).intersection(MARKDOWN_FIELDS):
        if REFERENCE_MARKER in (text := getattr(item, name, "")):
            projects = _load_private_projects(item.workspace_id, find_reference_keys(text))
            setattr(item, name, _replace_names(text, projects, get_project_id(item)))


def remove_private_names_in_bulk(workspace_id: UUID, pages: Sequence[Page]) -> None:
    """Apply `remove_private_names` to the unsaved `pages`, with one query for each entity type."""
    keys = list({key for page in pages for key in find_reference_keys(page.body)})
    if projects := _load_private_projects(workspace_id, keys):
        for page in pages:
            page.body = _replace_names(page.body, projects, page.project_id)


def remove_stored_private_names(workspace_id: UUID) -> None:
    """Rewrite every text and history row that the caller can read. Versions do not change."""
    projects = _load_private_projects(workspace_id)
    for queryset, name in _iterate_text_columns(workspace_id):
        rows = queryset.filter(**{f"{name}__contains": REFERENCE_MARKER})
        for pk, project_id, text in rows.values_list("pk", "own_project", name).iterator(100):
            if (new_text := _replace_names(text, projects, project_id)) != text:
                queryset.model._default_manager.filter(pk=pk, **{name: text}).update(
                    **{name: new_text}
                )


def _replace_names(
    text: str, projects: Mapping[UUID, UUID], current_project_id: UUID | None
) -> str:
    def replace_name(link: re.Match[str]) -> str:
        if projects.get(UUID(link[3]), current_project_id) == current_project_id:
            return link[0]
        # A citation's locator has only ids and numbers, but a fragment can quote a heading.
        locator = link.string[link.end(3) : link.end() - 1].partition("#")[0]
        return f"[{ENTITY_KINDS[link[2]].noun}](ref:{link[2]}:{link[3]}{locator})"

    return REFERENCE_LINK_PATTERN.sub(replace_name, text)


def _load_private_projects(
    workspace_id: UUID, keys: list[tuple[str, UUID]] | None = None
) -> dict[UUID, UUID]:
    """Map the id of each private entity among `keys` (default: all) to its project's id."""
    projects: dict[UUID, UUID] = {}
    private_projects = filter_private_projects(workspace_id)
    for kind in ENTITY_KINDS.values():
        ids = [id for type, id in keys or () if type == kind.type]
        if issubclass(kind.model, Project | ProjectItem) and (keys is None or ids):
            path = "pk" if kind.model is Project else "project"
            entities = kind.model.objects.filter(**{f"{path}__in": private_projects})
            entities = entities.filter(pk__in=ids) if ids else entities
            projects |= entities.annotate(own_project=F(path)).values_list("pk", "own_project")
    return projects


def _iterate_text_columns(workspace_id: UUID) -> Iterator[tuple[QuerySet[Any], str]]:
    """Yield each Markdown column's name with its rows, which have `own_project` annotated."""
    for model in apps.get_models():
        names = [field.name for field in model._meta.fields if field.name in MARKDOWN_FIELDS]
        if not (names and issubclass(model, Versioned)):
            continue
        scope = {"id" if model is Workspace else "workspace": workspace_id}
        items = model._default_manager.filter(**scope).annotate(own_project=_build_project(model))
        yield from ((items, name) for name in names)
        if history := getattr(model, "history", None):
            current_project = Subquery(items.filter(pk=OuterRef("id")).values("own_project"))
            revisions = history.filter(**scope).annotate(own_project=current_project)
            yield from ((revisions.order_by(), name) for name in names)


def _build_project(model: type[Versioned]) -> F | Value:
    if issubclass(model, ProjectItem):
        return F("project")
    if model is Comment:
        return F("task__project")
    return F("pk") if model is Project else Value(None, UUIDField())
