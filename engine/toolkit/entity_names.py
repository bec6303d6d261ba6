"""Lets a tool take a unique name, or a reference, wherever it takes an entity's id.

Row-level security hides what the caller may not read, so a hidden name is like a missing one.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from engine.models import Bot, Chat, ChatFile
from engine.providers.types import ToolCall
from engine.toolkit.registry import TOOLS
from workspaces.core.similarity import find_nearest_values
from workspaces.core.text import sanitize_text, truncate_text
from workspaces.formats.cells import normalize_name
from workspaces.models import File, Project, ProjectItem, Template, Visibility
from workspaces.rendering.references import (
    BOT_TYPE,
    ENTITY_KINDS,
    EntityKind,
    find_reference_keys,
)

MAX_COMPARED_NAMES = 10_000
MAX_LISTED_MATCHES = 10
# By the word before `_id` in a parameter's name.
KINDS_BY_NOUN = ENTITY_KINDS | {
    "bot": ENTITY_KINDS[BOT_TYPE],
    "parent": ENTITY_KINDS["page"],
    "schedule": EntityKind("template", "schedule", Template, "title"),
}
LIST_TOOL_CALLS = {"bot": "explore_bots", "task": "explore_tasks", "schedule": "explore_schedules"}
NONE_KEYWORD = "none"  # Some parameters take it to clear a field.


def resolve_names(
    call: ToolCall, bot: Bot, chat: Chat, known_ids: Mapping[str, str | None] | None = None
) -> dict[str, str | None]:
    """Return the id for each argument of `call` that names an entity, or None for a blank one."""
    if (tool := TOOLS.get(call.name)) is None:
        return {}
    parameters = tool.get_spec(bot).parameters.get("properties", {})
    entity_ids = dict(known_ids or {})
    for parameter, value in json.loads(call.arguments).items():
        kind = KINDS_BY_NOUN.get(parameter.removesuffix("_id").rpartition("_")[2])
        is_id_parameter = parameter.endswith("_id") and parameter in parameters
        if kind and is_id_parameter and parameter not in entity_ids and _is_name(value):
            name = sanitize_text(str(value)).strip()
            entity_ids[parameter] = str(_find_id(kind, name, chat, parameter)) if name else None
    return entity_ids


def replace_names(call: ToolCall, entity_ids: Mapping[str, str | None]) -> ToolCall:
    if not entity_ids:
        return call
    return replace(call, arguments=json.dumps(json.loads(call.arguments) | dict(entity_ids)))


def parse_uuid(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text)
    return None


def _is_name(value: Any) -> bool:
    """A model sends a name such as 2027 as a number."""
    return type(value) in (str, int) and value != NONE_KEYWORD and not parse_uuid(str(value))


def _find_id(kind: EntityKind, name: str, chat: Chat, parameter: str) -> UUID:
    if reference_keys := find_reference_keys(name):
        return reference_keys[0][1]
    querysets = [kind.filter_by_workspace(chat.workspace_id)]
    if kind.model is File and not chat.task_id:
        querysets.append(ChatFile.objects.filter(chat=chat, is_waiting=False))
    if not (ids := _match_name(querysets, kind.name_field, name)):
        raise ValidationError(_describe_missing_name(kind, name, chat))
    if len(ids) > 1:
        # Loading them makes their projects sources of the chat.
        entities = [
            entity
            for queryset in querysets
            for entity in queryset.filter(pk__in=ids[:MAX_LISTED_MATCHES]).order_by("-created_at")
        ]
        raise ValidationError(
            f"{len(ids):,} {kind.noun}s are named “{truncate_text(name, 200)}”. Pass one id as "
            f"{parameter}, or ask which is meant: {'; '.join(map(_describe_entity, entities))}."
        )
    return ids[0]


def _match_name(querysets: list[QuerySet[Any]], name_field: str, name: str) -> list[UUID]:
    """Return the ids of the entities named `name` in any letter case, newest first."""
    names = dict.fromkeys(map(normalize_name, [name, name.removeprefix("@")]))
    # Postgres's case folding depends on its locale, so it compares only the ASCII part of a name.
    ascii_words = "".join(char if char.isascii() else " " for char in name.lstrip("@")).split()
    word_filter = Q(**{f"{name_field}__icontains": max(ascii_words, key=len, default="")})
    return [
        id
        for queryset in querysets
        for id, stored_name in queryset.filter(word_filter)
        .order_by("-created_at")
        .values_list("id", name_field)
        if normalize_name(stored_name) in names
    ]


def _describe_entity(entity: Any) -> str:
    project = getattr(entity, "project", None)
    attributes = [
        "in this chat" if isinstance(entity, ChatFile) else "",
        project and f"in {project}",
        getattr(entity, "status", ""),
        f"created {entity.created_at:%Y-%m-%d}",
    ]
    return f"{entity.id} ({', '.join(filter(None, attributes))})"


def _describe_missing_name(kind: EntityKind, name: str, chat: Chat) -> str:
    queryset = kind.filter_by_workspace(chat.workspace_id)
    # Suggesting an item of another private project would restrict where this chat can write.
    if kind.model is Project:
        queryset = queryset.filter(visibility=Visibility.WORKSPACE)
    elif issubclass(kind.model, ProjectItem):
        queryset = queryset.exclude(project__visibility=Visibility.PRIVATE)
    stored_names = queryset.order_by("-updated_at").values_list(kind.name_field, flat=True)
    nearest_names = find_nearest_values(name, sorted(set(stored_names[:MAX_COMPARED_NAMES])))
    list_call = LIST_TOOL_CALLS.get(kind.noun, f'explore_workspace(kind="{kind.noun}s")')
    suggestions = ", ".join(f"“{nearest_name}”" for nearest_name in nearest_names)
    return (
        f"not found. No {kind.noun} is named “{truncate_text(name, 200)}”. "
        + (suggestions and f"The nearest names: {suggestions}. ")
        + f"Pass its id or its exact name; {list_call} lists them."
    )
