"""A snapshot of a temporary workspace's content, which the checks compare."""

from dataclasses import dataclass
from typing import Any

from django.db.models import OuterRef, Q, Subquery, TextField
from django.db.models.functions import Coalesce
from msgspec import Struct

from engine.models import Bot, Skill
from memory.models import CURRENT_FILTER, Memory, Scope
from workspaces.formats.cells import format_cell
from workspaces.models import (
    Comment,
    File,
    Member,
    Page,
    Project,
    Record,
    Table,
    Task,
    Template,
    Visibility,
    Workspace,
)


class ItemState(Struct):
    kind: str
    name: str  # For a record, that of its table.
    fields: dict[str, str]
    is_restricted: bool  # Personal, or in a private project.
    column_names: dict[str, str] = {}  # Of a table, by column key.


type State = dict[str, ItemState]  # By id.


@dataclass(frozen=True)
class ItemSource:
    model: Any
    fields: dict[str, Any]  # A lookup or an expression for each. The first is the item's name.
    visibility_lookup: str = "project__visibility"
    row_filter: Q = Q(trashed_at=None)  # noqa: RUF009 (never mutated)


def _build_fields(*names: str, **lookups: Any) -> dict[str, Any]:
    return {name: name for name in names} | lookups


_BOT_NAME = Subquery(Bot.objects.filter(pk=OuterRef("assignee_bot_id")).values("name"))
_TASK_LOOKUPS: dict[str, Any] = {
    "assignee": Coalesce("assignee_user__name", _BOT_NAME, output_field=TextField()),
    "project": "project__name",
}
_BOT_FIELD_NAMES = ("name", "purpose", "is_active", "accept_delegated_work", "allowed_tools")
ITEM_SOURCES = {
    "table": ItemSource(Table, _build_fields("name", columns="layout", project="project__name")),
    "page": ItemSource(
        Page, _build_fields("title", "body", project="project__name", parent="parent__title")
    ),
    "file": ItemSource(File, _build_fields("name", "text", project="project__name")),
    "task": ItemSource(
        Task,
        _build_fields("title", "description", "status", "priority", "due_date", **_TASK_LOOKUPS),
    ),
    "comment": ItemSource(
        Comment, _build_fields("body", task="task__title"), "task__project__visibility"
    ),
    "project": ItemSource(
        Project, _build_fields("name", "visibility", instructions="onnie_md"), "visibility"
    ),
    "schedule": ItemSource(
        Template, _build_fields("title", "description", "schedule", "time_zone", **_TASK_LOOKUPS)
    ),
    "memory": ItemSource(
        Memory, _build_fields("content", "scope", "kind"), row_filter=CURRENT_FILTER
    ),
    "bot": ItemSource(Bot, _build_fields(*_BOT_FIELD_NAMES, instructions="onnie_md"), "pk"),
    "skill": ItemSource(Skill, _build_fields("name", "keywords", "body"), "pk"),
    "workspace": ItemSource(Workspace, _build_fields("name", instructions="onnie_md"), "pk", Q()),
}


def load_state(member: Member, initial_state: State) -> State:
    """Return what `member` can read. Records keep the names of `initial_state` after a rename."""
    state: State = {}
    for kind, source in ITEM_SOURCES.items():
        workspace_filter = {"pk" if kind == "workspace" else "workspace": member.workspace_id}
        items = source.model.objects.filter(source.row_filter, **workspace_filter)
        lookups = (source.visibility_lookup, *source.fields.values())
        for id, visibility, *values in items.order_by("created_at").values_list("id", *lookups):
            fields = dict(zip(source.fields, map(format_cell, values), strict=True))
            is_restricted = visibility == Visibility.PRIVATE or fields.get("scope") == Scope.USER
            state[str(id)] = ItemState(kind, format_cell(values[0]), fields, is_restricted)
    for table in Table.objects.filter(workspace=member.workspace_id, trashed_at=None):
        table_state = state[str(table.id)]
        table_state.fields["columns"] = ", ".join(
            f"{column.name} ({column.type})" for column in table.columns
        )
        table_state.column_names = {column.key: column.name for column in table.all_columns}
        initial_table = initial_state.get(str(table.id), table_state)
        column_names = table_state.column_names | initial_table.column_names
        records = Record.objects.filter(table=table, trashed_at=None).order_by("number")
        for id, cells in records.values_list("id", "cells"):
            fields = {
                name: format_cell(cells[column_key])
                for column_key, name in column_names.items()
                if column_key in cells
            }
            state[str(id)] = ItemState(
                "record", initial_table.name, fields, table_state.is_restricted
            )
    return state
