"""The tool that finds passages, each with a link to cite."""

from functools import partial

from engine.executions.audience import OWNER, build_file_source
from engine.executions.citations import format_citation
from engine.executions.events import CitablePassage
from engine.models import ChatFile, Kind
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import DeferredCall, Offset, Result
from memory.knowledge.queue import count_pending_items
from memory.knowledge.search import PassageHit, Query, prepare_search, search_passages
from memory.knowledge.sources import CONTENT_TYPES, SHARED_TYPES
from workspaces.realtime.event_loop import run_in_thread
from workspaces.rendering.references import (
    format_citation_label,
    format_reference,
    get_entity_kind,
)

HITS_PER_CALL = 8
NO_MATCH_TEXT = (
    "Nothing matches: no passage in the workspace is relevant. Try other words, or say that you "
    "found nothing."
)


@tool("Searching the workspace", read_only=True)
def explore_search(ctx: ToolContext, query: str, offset: Offset = 0) -> DeferredCall[Query]:
    """Find passages by meaning."""

    def build_result(ctx: ToolContext, prepared_query: Query) -> Result:
        all_hits = search_passages(
            ctx.member,
            prepared_query,
            limit=HITS_PER_CALL,
            offset=offset,
            types=SHARED_TYPES if ctx.root.kind == Kind.TASK_RUN else CONTENT_TYPES,
            chat_id=ctx.writer.chat.id,
        )
        # A file in the composer has not been sent to the model yet.
        hits = [hit for hit in all_hits if not getattr(hit.entity, "is_waiting", False)]
        # `guard_reads` records the projects of the other hits.
        chat_files = [hit.entity for hit in hits if isinstance(hit.entity, ChatFile)]
        ctx.record_sources([build_file_source(file) for file in chat_files])
        passages = [_build_passage(hit) for hit in hits]
        blocks = list(map(_format_hit, hits, passages, strict=True))
        if len(all_hits) == HITS_PER_CALL:
            blocks.append(f"(There may be more. Call again with offset={offset + HITS_PER_CALL}.)")
        elif not hits:
            blocks.append("No more passages match." if offset else NO_MATCH_TEXT)
            if count_pending_items(ctx.member):
                blocks.append("Some items are still being indexed, so they may be missing.")
        return Result("\n\n".join(blocks), f"Searched for “{query}”", passages=passages)

    def prepare_query() -> Query:
        prepared_query = prepare_search(ctx.member, query)
        prepared_query.wait_for_vector()
        return prepared_query

    return DeferredCall(partial(run_in_thread, prepare_query), build_result, audience=OWNER)


def _build_passage(hit: PassageHit) -> CitablePassage:
    is_chat_file = isinstance(hit.entity, ChatFile)
    return CitablePassage(
        id=str(hit.passage_id),
        type="file" if is_chat_file else get_entity_kind(hit.entity).type,
        entity_id=str(hit.entity.id),
        label=format_citation_label(hit.entity, hit.page),
        url=hit.url,
        text=hit.text,
    )


def _format_hit(hit: PassageHit, passage: CitablePassage) -> str:
    if isinstance(hit.entity, ChatFile):
        source = f"this chat's file, file_id {hit.id}"
    else:
        source = f"{hit.type} {'in ' * (hit.entity.id != hit.id)}{format_reference(hit.entity)}"
    heading = f", under “{hit.heading}”" if hit.heading else ""
    return f"Cite as {format_citation(passage)}. From {source}{heading}:\n{hit.text}"
