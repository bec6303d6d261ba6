"""Reading files, and storing the files that tools generate."""

import re
from uuid import UUID, uuid5

from django.core.exceptions import ValidationError
from django.db.models.functions import Substr
from django.shortcuts import get_object_or_404

from engine.executions import events
from engine.executions.audience import build_file_source
from engine.executions.citations import format_citation
from engine.models import ChatFile, Kind
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_RESULT_CHARACTERS,
    Offset,
    Result,
    build_status,
)
from workspaces.access import filter_untrashed
from workspaces.actions.files import create_file
from workspaces.formats.documents import Document
from workspaces.formats.file_sections import Section, find_section_at
from workspaces.models import File
from workspaces.rendering.references import format_citation_label, format_reference
from workspaces.storage import populate_file, sanitize_file_name

MAX_MATCHES, CONTEXT_CHARACTERS = 20, 200
MAX_PAGES_PER_CALL = 30  # Each has a link, which can be longer than a slide's text.


def access_readable_file(ctx: ToolContext, file_id: UUID) -> File | ChatFile:
    """Return the chat file or workspace file `file_id`. Task runs read only workspace files."""
    chat = ctx.writer.chat
    chat_files = ChatFile.objects.filter(chat=chat, pk=file_id, is_waiting=False)
    file: File | ChatFile | None = None if ctx.root.kind == Kind.TASK_RUN else chat_files.first()
    file = file or get_object_or_404(filter_untrashed(File, ctx.member), pk=file_id)
    if file.is_opaque:
        raise ValidationError(f"{file} has no text. {file.warning}")
    if file.is_image and not file.characters:
        raise ValidationError(
            f"{file} has no text. An image is seen only where it is attached to a message."
        )
    if isinstance(file, ChatFile):
        ctx.record_sources([build_file_source(file)])
    return file


@tool("Reading file {file_id}", read_only=True)
def explore_file(ctx: ToolContext, file_id: UUID, query: str = "", offset: Offset = 0) -> Result:
    """Read or search a file."""
    file = access_readable_file(ctx, file_id)
    label = format_reference(file) if isinstance(file, File) else file
    heading = (
        f"{label}, {file.characters:,} characters{f'. {file.warning}' if file.warning else ''}"
    )
    if query.strip():
        matches, passages = _search_text(file, query, offset)
        return Result(f"{heading}\n{matches}", f"Searched file {file}", passages=passages)
    pages = [page for page in file.list_pages() if page.end > offset]
    end_offset = max(offset, min(offset + MAX_RESULT_CHARACTERS, file.characters))
    if len(pages) > MAX_PAGES_PER_CALL:
        end_offset = min(end_offset, pages[MAX_PAGES_PER_CALL - 1].end)
    passages = [
        _build_passage(file, page.number, max(page.start, offset), min(page.end, end_offset))
        for page in pages
        if page.start < end_offset
    ]
    if passages:
        heading += f". Cite a page as {', '.join(map(format_citation, passages))}"
    next_page_hint = (
        f"\n({file.characters - end_offset:,} more. Call again with offset={end_offset}.)"
    )
    rows = type(file).objects.filter(pk=file.id)
    text = rows.values_list(Substr("text", offset + 1, end_offset - offset), flat=True).get()
    output = f"{heading}\n{text}{next_page_hint * (end_offset < file.characters)}"
    return Result(output, f"Read file {file}", passages=passages)


def _build_passage(
    file: File | ChatFile, page_number: int | None, start_index: int, end_index: int
) -> events.CitablePassage:
    span, text = f"{start_index}-{end_index}", file.text[start_index:end_index]
    page_parameter = f"&page={page_number}" if page_number else ""
    return events.CitablePassage(
        id=str(uuid5(file.id, f"{span} {text}")),
        type="file",
        entity_id=str(file.id),
        label=format_citation_label(file, page_number),
        url=f"{file.get_absolute_url()}?span={span}{page_parameter}",
        text=text.strip(),
    )


def _search_text(
    file: File | ChatFile, query: str, offset: int
) -> tuple[str, list[events.CitablePassage]]:
    """List matches of the phrase `query` or, if it has none, passages with all of its words."""
    text, pages = file.text, file.list_pages()
    words = sorted(query.split()[:20], key=len, reverse=True)
    phrase_pattern = re.compile(r"\s+".join(map(re.escape, query.split()[:20])), re.IGNORECASE)
    pattern = (
        phrase_pattern
        if phrase_pattern.search(text)
        else re.compile(re.escape(words[0]), re.IGNORECASE)
    )
    lines, remaining_bytes = ["Matches:"], MAX_RESULT_CHARACTERS
    passages: list[events.CitablePassage] = []
    while match := pattern.search(text, offset):
        if len(passages) == MAX_MATCHES or remaining_bytes <= 0:
            lines.append(f"(There may be more. Call again with offset={offset}.)")
            break
        page = find_section_at(pages, match.start()) if pages else Section(0, 0, len(text))
        start_index = max(min(page.start, match.start()), match.start() - CONTEXT_CHARACTERS)
        end_index = min(max(page.end, match.end()), match.end() + CONTEXT_CHARACTERS)
        offset = min(end_index, match.end() + CONTEXT_CHARACTERS // 2)
        excerpt = " ".join(text[start_index:end_index].split())
        if all(word.casefold() in excerpt.casefold() for word in words):
            passages.append(_build_passage(file, page.number or None, start_index, end_index))
            lines.append(f"- At offset {start_index}, {format_citation(passages[-1])}: {excerpt}")
            remaining_bytes -= len(lines[-1].encode())
    return "\n".join(lines) if passages else "Nothing matches. Try fewer or other words.", passages


def show_file(ctx: ToolContext, name: str, data: bytes, document: Document) -> Result:
    """Store `data` as a private chat file or, in a Task run, as a shared file of the Task."""
    file_contents, chat = (sanitize_file_name(name), data, document), ctx.writer.chat
    if ctx.root.kind == Kind.TASK_RUN:
        link = format_reference(create_file(ctx.member, *file_contents, task_id=chat.task_id))
        text = f"It is attached to the Task. Write !{link} in your reply to show it."
        return build_status(text, "", summary="Attached", reference=link)
    file = populate_file(ChatFile(chat=chat, user_id=chat.user_id, is_made=True), *file_contents)
    file.save()
    payload = events.FileCreated(str(file.id), file.name, file.is_image)
    ctx.writer.emit_event(ctx.root, payload, f"Made {file}")
    return build_status(f"{file} is shown to the person, who can share or save it.", "")
