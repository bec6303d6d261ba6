"""Citations: links to the passages that a chat's model was given.

A tool offers `[Report.pdf, p. 12](ref:passage:UUID)`, and its `tool_result` event stores the
passage. Only that chat can resolve the link. So before a text is shown or shared, it becomes a
reference to the document with a locator: `ref:file:UUID?passage=UUID&page=12`.
"""

import re
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import msgspec
from django.utils.safestring import SafeString

from engine.executions.events import CitablePassage
from engine.models import Chat, ChatFile
from memory.text.terms import extract_terms
from workspaces.db.transactions import execute_query
from workspaces.rendering.references import (
    CITATION_LINK_PATTERN,
    REFERENCE_LINK_PATTERN,
    UUID_PATTERN,
    EntityKey,
    find_reference_keys,
    format_link,
    load_entities,
    render_cards,
)

UNVERIFIED_TEXT = "(unverified citation)"
RESTRICTED_TEXT = "(a private source)"
CLAIM_CHARACTERS = 300
_CITABLE_ID_PATTERN = re.compile(rf"ref:(?:passage|file|page):({UUID_PATTERN})")
# Small models omit the link syntax. After `](`, a streamed link may only be incomplete.
_BARE_CITATION_PATTERN = re.compile(rf"(?<!\]\()ref:passage:({UUID_PATTERN})")
_PASSAGES_SQL = """
    SELECT coalesce(execution.parent_execution_id, execution.id), passage::text
    FROM engine_execution_events AS event
    JOIN engine_executions AS execution ON execution.id = event.execution_id,
    jsonb_array_elements(event.data -> 'passages') WITH ORDINALITY AS entry (passage, rank)
    WHERE event.chat_id = %s AND event.type = 'tool_result'
    AND ARRAY[passage ->> 'id', passage ->> 'entity_id'] && %s::text[]
    ORDER BY event.seq, entry.rank
"""


def format_citation(passage: CitablePassage) -> str:
    """Return the link that a tool offers to the model."""
    return format_link(passage.label, f"ref:passage:{passage.id}")


class CitationResolver:
    """Call `load_passages` with each text before resolving it."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._loaded_ids: set[str] = set()
        self._passages: dict[str, CitablePassage] = {}
        self._turn_passages: dict[tuple[UUID, str], list[CitablePassage]] = {}
        self._chat_files: dict[EntityKey, ChatFile] = {}

    def find_unloaded_ids(self, text: str) -> set[str]:
        return {id.lower() for id in _CITABLE_ID_PATTERN.findall(text)} - self._loaded_ids

    def load_passages(self, texts: Iterable[str]) -> None:
        if not (ids := self.find_unloaded_ids(text := "\n".join(texts))):
            return
        self._loaded_ids |= ids
        file_ids = {id for type, id in find_reference_keys(text) if type == "file"}
        for turn_id, passage_json in execute_query(_PASSAGES_SQL, self._chat.id, list(ids)):
            passage = msgspec.json.decode(passage_json, type=CitablePassage)
            self._passages[passage.id] = passage
            self._turn_passages.setdefault((turn_id, passage.entity_id), []).append(passage)
            if passage.type == "file":
                file_ids.add(UUID(passage.entity_id))
        for file in ChatFile.objects.filter(chat=self._chat, pk__in=file_ids):
            self._chat_files["file", file.id] = file

    def resolve_citations(self, text: str) -> str:
        """Replace each `ref:passage:` link with its document's reference, or with a notice."""

        def resolve_citation(match: re.Match[str]) -> str:
            passage = self._passages.get(str(match[match.re.groups]).lower())
            return format_link(passage.label, passage.reference) if passage else UNVERIFIED_TEXT

        text = CITATION_LINK_PATTERN.sub(resolve_citation, text)
        return _BARE_CITATION_PATTERN.sub(resolve_citation, text)

    def resolve_reply(self, text: str, turn_id: UUID) -> str:
        """Also drop locators that no tool gave, and add one to a document that the turn read."""
        given_references = {passage.reference for passage in self._passages.values()}

        def resolve_reference(link: re.Match[str]) -> str:
            url = link.string[link.end(1) + 2 : link.end() - 1]
            plain_url, has_locator = f"ref:{link[2]}:{link[3]}", "?" in url.partition("#")[0]
            if url in given_references or not (has_locator or url == plain_url):
                return link[0]
            passages = self._turn_passages.get((turn_id, link[3].lower()))
            if not (passages and link[2] in ("file", "page")):
                return f"[{link[1]}]({plain_url})"
            claim = link.string[max(0, link.start() - CLAIM_CHARACTERS) : link.end(1)]
            passage = _select_passage(passages, claim.rpartition("\n")[2])
            return format_link(passage.label, passage.reference)

        return REFERENCE_LINK_PATTERN.sub(resolve_reference, self.resolve_citations(text))

    def hide_restricted_sources(self, resolved_text: str) -> str:
        """Remove the links to the chat's files, and to cited documents that are now hidden."""
        keys = {(passage.type, UUID(passage.entity_id)) for passage in self._passages.values()}
        hidden_keys = keys - load_entities(keys, self._chat.workspace_id).keys()
        hidden_keys |= self._chat_files.keys()
        return REFERENCE_LINK_PATTERN.sub(
            lambda link: RESTRICTED_TEXT if (link[2], UUID(link[3])) in hidden_keys else link[0],
            resolved_text,
        )

    def render_cards(self, html: str) -> SafeString:
        """Render cards for the chat's owner. A citation carries the text that the model got."""
        passage_texts = {passage.reference: passage.text for passage in self._passages.values()}
        return render_cards(html, self._chat.workspace_id, self._chat_files, passage_texts)


def _select_passage(passages: list[CitablePassage], claim: str) -> CitablePassage:
    """Return the passage that has the most words of `claim`. Of several, the first given."""
    claim_terms = set(extract_terms(claim))
    return max(passages, key=lambda passage: len(claim_terms & {*extract_terms(passage.text)}))


def export_citations(chat: Chat, text: str, turn_id: UUID | None = None) -> str:
    """Return `text` for use outside `chat`. Pass `turn_id` if it is a reply of that turn."""
    if not (turn_id or "ref:passage:" in text or "ref:file:" in text):
        return text
    resolver = CitationResolver(chat)
    resolver.load_passages([text])
    return resolver.hide_restricted_sources(
        resolver.resolve_reply(text, turn_id) if turn_id else resolver.resolve_citations(text)
    )


def export_nested_citations(chat: Chat, value: Any) -> Any:
    """Apply `export_citations` to each string in `value`, such as a record's cell."""
    if type(value) is dict:
        return {name: export_nested_citations(chat, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(export_nested_citations(chat, item) for item in value)
    return export_citations(chat, value) if type(value) is str else value
