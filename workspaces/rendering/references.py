"""Entity references, `[Name](ref:TYPE:UUID)`, and their rendering as cards."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from html import escape, unescape
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

from django.db.models import QuerySet
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from workspaces.formats.file_sections import PDF_MEDIA_TYPE
from workspaces.models import Entity, File, Item, Page, Project, Table, Task
from workspaces.models.files import StoredFile
from workspaces.rendering.anchors import resolve_fragment

BOT_TYPE = "engine_bot"
UUID_PATTERN = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# Names a heading of a page. Like any link destination, it can contain balanced parentheses.
_FRAGMENT_PATTERN = r'#(?:[^\s()<>"]|\([^\s()<>"]*\))*'
# A citation's locator is the query string that opens its document at the passage.
_PARAMETER_PATTERN = rf"(?:page=[0-9]{{1,6}}|span=[0-9]+-[0-9]+|(?:passage|record)={UUID_PATTERN})"
_LOCATOR_PATTERN = rf"\?{_PARAMETER_PATTERN}(?:&(?:amp;)?{_PARAMETER_PATTERN}){{0,2}}"
REFERENCE_URL_PATTERN = re.compile(
    rf"ref:(project|page|table|task|file|{BOT_TYPE}):({UUID_PATTERN})"
    rf"(?:{_LOCATOR_PATTERN})?(?:{_FRAGMENT_PATTERN})?"
)
REFERENCE_LINK_PATTERN = re.compile(
    rf"\[((?:\\.|[^\\\[\]\n]){{0,400}})\]\({REFERENCE_URL_PATTERN.pattern}\)"
)
# See engine.executions.citations. It also matches a label such as `[1]`, and a malformed id.
CITATION_LINK_PATTERN = re.compile(
    r"\[((?:\\.|[^\\\[\]\n]|\[\d+\]){0,400})\]\(ref:passage:([^\s()]{0,200})\)"
)
# Emitted by renderers for `render_cards`. User text is escaped, so it cannot forge this tag.
_PLACEHOLDER_PATTERN = re.compile(
    rf'<span class="(shown )?{REFERENCE_URL_PATTERN.pattern}"></span>'
)

EntityKey = tuple[str, UUID]


@dataclass(frozen=True)
class EntityKind:
    type: str
    noun: str  # Also the name of its icon.
    model: Any
    name_field: str

    def filter_by_workspace(self, workspace_id: UUID) -> QuerySet[Any]:
        queryset: QuerySet[Any] = self.model.objects.filter(workspace_id=workspace_id)
        return queryset.filter(trashed_at=None) if issubclass(self.model, Item) else queryset

    def filter_names(self, workspace_id: UUID) -> QuerySet[Any]:
        """Return the workspace's entities with only the fields that a card or reference needs."""
        extra_fields = [name for name in ("project_id", "media_type") if hasattr(self.model, name)]
        fields = ["workspace_id", self.name_field, *extra_fields]
        return self.filter_by_workspace(workspace_id).only(*fields)


# The engine registers the kind for bots.
ENTITY_KINDS = {
    "project": EntityKind("project", "project", Project, "name"),
    "page": EntityKind("page", "page", Page, "title"),
    "table": EntityKind("table", "table", Table, "name"),
    "task": EntityKind("task", "task", Task, "title"),
    "file": EntityKind("file", "file", File, "name"),
}


def get_entity_kind(entity: Entity) -> EntityKind:
    return next(kind for kind in ENTITY_KINDS.values() if isinstance(entity, kind.model))


def format_link(label: str, url: str) -> str:
    escaped_label = re.sub(r"([\\\[\]`<|])", r"\\\1", " ".join(label.split()))
    return f"[{escaped_label}]({url})"


def format_reference(entity: Entity) -> str:
    """Return a Markdown link to `entity`, with its name escaped."""
    return format_link(str(entity), f"ref:{get_entity_kind(entity).type}:{entity.id}")


def format_citation_label(entity: Any, page_number: int | None) -> str:
    if not (page_number and isinstance(entity, StoredFile)):
        return str(entity)
    return f"{entity}, {'p.' if entity.media_type == PDF_MEDIA_TYPE else 'slide'} {page_number}"


def strip_references(text: str) -> str:
    """Replace each reference in `text` with its link text."""
    for pattern in (REFERENCE_LINK_PATTERN, CITATION_LINK_PATTERN):
        text = pattern.sub(lambda match: re.sub(r"\\(.)", r"\1", match[1]), text)
    return text


def find_reference_keys(text: str) -> list[EntityKey]:
    return list(dict.fromkeys((type, UUID(id)) for type, id in REFERENCE_URL_PATTERN.findall(text)))


def load_entities(keys: Iterable[EntityKey], workspace_id: UUID) -> dict[EntityKey, Any]:
    """Load `keys` with one query per type. Omits deleted entities and those of other workspaces."""
    ids_by_type = defaultdict(set)
    for type, id in keys:
        ids_by_type[type].add(id)
    return {
        (type, entity.id): entity
        for type, ids in ids_by_type.items()
        for entity in ENTITY_KINDS[type].filter_names(workspace_id).filter(pk__in=ids)
    }


def render_placeholder(url: str) -> str:
    return f'<span class="{url}"></span>'


def insert_placeholders(plain_text: str) -> SafeString:
    """Escape `plain_text`, which is not Markdown, and replace its references with placeholders."""
    parts = REFERENCE_LINK_PATTERN.split(plain_text)
    texts = [escape(text) for text in parts[::4]]
    keys = zip(parts[2::4], parts[3::4], strict=True)
    cards = [render_placeholder(f"ref:{type}:{id}") for type, id in keys]
    return mark_safe("".join(text + card for text, card in zip(texts, [*cards, ""], strict=True)))


def has_placeholders(html: str) -> bool:
    return _PLACEHOLDER_PATTERN.search(html) is not None


def render_icon(name: str) -> SafeString:
    """Render the symbol `name` from partials/icons.html."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


def render_cards(
    html: str,
    workspace_id: UUID,
    extra_entities: Mapping[EntityKey, Any] | None = None,
    passage_texts: Mapping[str, str] | None = None,
) -> SafeString:
    """Replace the placeholders in `html` with cards that show the entities' current names.

    A chat passes its files as `extra_entities`, and its `passage_texts` by reference URL.
    """
    keys = ((type, UUID(id)) for _, type, id in _PLACEHOLDER_PATTERN.findall(html))
    entities = {**load_entities(keys, workspace_id), **(extra_entities or {})}

    @cache  # A long page can repeat one reference thousands of times.
    def render_card(placeholder: str, is_shown: bool, entity_key: EntityKey) -> str:
        noun = ENTITY_KINDS[entity_key[0]].noun
        if (entity := entities.get(entity_key)) is None:
            return f'<span class="ref unavailable">{render_icon(noun)}Unavailable {noun}</span>'
        if is_shown and getattr(entity, "is_image", False):
            image_html = (
                '<a href="{}"><img class="image-preview" src="{}" alt="{}" loading="lazy"></a>'
            )
            return format_html(image_html, entity.get_absolute_url(), entity.content_url, entity)
        reference_url = unescape(placeholder.split('"')[1].removeprefix("shown "))
        passage_text = (passage_texts or {}).get(reference_url, "")
        return _render_link(entity, noun, reference_url, passage_text)

    def replace_placeholder(match: re.Match[str]) -> str:
        return render_card(match[0], bool(match[1]), (match[2], UUID(match[3])))

    return mark_safe(_PLACEHOLDER_PATTERN.sub(replace_placeholder, html))


def _render_link(entity: Any, noun: str, reference_url: str, passage_text: str) -> str:
    *_, locator, fragment = urlsplit(reference_url)
    url = entity.get_absolute_url() + (locator and f"?{locator}")
    if fragment and isinstance(entity, Page):
        url += f"#{resolve_fragment(fragment)}"
    elif fragment.startswith("comment-") and isinstance(entity, Task):
        url += f"#{fragment}"
    parameters = dict(parse_qsl(locator))
    label = format_citation_label(entity, int(parameters.get("page", 0)))
    if parameters.keys().isdisjoint(("passage", "span")):
        return format_html('<a class="ref" href="{}">{}{}</a>', url, render_icon(noun), label)
    citation_html = '<a class="ref citation" href="{}" data-passage-text="{}">{}{}</a>'
    return format_html(citation_html, url, passage_text, render_icon(noun), label)
