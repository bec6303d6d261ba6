"""`@Name` mentions. A name can contain spaces."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.db.models.functions import Lower

from workspaces.core.text import sanitize_text
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS, EntityKind, format_reference

MENTIONABLE_TYPES = (BOT_TYPE, "project", "page", "table", "file")
MAX_MENTIONS = 20
MAX_SUGGESTIONS_PER_KIND = 4
_MENTION_PATTERN = re.compile(r"(?<![\w@])@(?=(\S.{0,200}))")


@dataclass(frozen=True)
class Suggestion:
    noun: str
    name: str
    text: str  # The text that the composer inserts.
    reference: str


def _filter_names(kind: EntityKind, workspace_id: UUID) -> QuerySet[Any]:
    return kind.filter_names(workspace_id).annotate(lowered=Lower(kind.name_field))  # type: ignore[no-any-return]


def suggest_mentions(workspace_id: UUID, prefix: str) -> list[Suggestion]:
    """Suggest names with a word that starts with `prefix`. Duplicate names insert a reference."""
    prefix = sanitize_text(prefix[:200]).lower()
    has_prefix, has_word_prefix = Q(lowered__startswith=prefix), Q(lowered__contains=f" {prefix}")
    matches = []
    for kind in (ENTITY_KINDS[type] for type in MENTIONABLE_TYPES):
        rows = _filter_names(kind, workspace_id).filter(has_prefix | has_word_prefix)
        rows = rows.alias(later=~has_prefix).order_by("later", "lowered")
        for index, entity in enumerate(rows[: MAX_SUGGESTIONS_PER_KIND + 1]):
            matches.append((kind, entity, index < MAX_SUGGESTIONS_PER_KIND))
    names = [entity.lowered for _, entity, _ in matches]
    return [
        Suggestion(
            kind.noun,
            str(matched_entity),
            f"@{matched_entity}" if names.count(matched_entity.lowered) == 1 else link,
            link,
        )
        for kind, matched_entity, is_within_limit in matches
        if is_within_limit and (link := format_reference(matched_entity))
    ]


def find_mentioned_entities(
    workspace_id: UUID, text: str, other_names: Iterable[str] = ()
) -> list[Any]:
    """For each @ in turn, whatever has the longest name that follows it.

    One of `other_names` yields no entity, but takes precedence over a shorter name.
    """
    suffixes = [match[1].lower() for match in islice(_MENTION_PATTERN.finditer(text), MAX_MENTIONS)]
    candidates = [
        [suffix[: word_boundary.start()] for word_boundary in re.finditer(r"\W|$", suffix)]
        for suffix in suffixes
    ]
    candidate_names = {name for names in candidates for name in names}
    entities_by_name: dict[str, list[Any]] = {name.lower(): [] for name in other_names}
    for type in MENTIONABLE_TYPES if candidate_names else ():
        entities = _filter_names(ENTITY_KINDS[type], workspace_id)
        for entity in entities.filter(lowered__in=candidate_names)[:100]:
            entities_by_name.setdefault(entity.lowered, []).append(entity)
    longest_names = (
        next(
            (
                candidate_name
                for candidate_name in reversed(names)
                if candidate_name in entities_by_name
            ),
            "",
        )
        for names in candidates
    )
    mentioned_entities = (
        entity for name in longest_names for entity in entities_by_name.get(name, [])[:3]
    )
    return list(dict.fromkeys(mentioned_entities))
