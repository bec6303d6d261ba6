"""The viewer of a workspace's or a chat's file. It shows one page or part at a time.

The parameter `page` selects a section. `passage` (an id) or `span` (START-END) highlights text.
"""

import re
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from engine.access import access_chat
from engine.models import ChatFile
from memory.models import Passage
from workspaces.access import access_member, filter_untrashed
from workspaces.auth.authentication import get_authenticated_user
from workspaces.db.slow_requests import offload_request, release_connection
from workspaces.formats.file_sections import (
    PDF_MEDIA_TYPE,
    Section,
    find_section_at,
    split_into_parts,
)
from workspaces.formats.page_images import render_page_image
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import File, Member
from workspaces.storage import open_blob
from workspaces.views.base import Context, workspace_view
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter

# A longer text is loaded in a subprocess, so that the web process does not grow.
MAX_INLINE_CHARACTERS = 2_000_000
_SPAN_PATTERN = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


@dataclass(frozen=True)
class FileExcerpt:
    noun: str
    number: int
    last_number: int
    text_before: str
    highlighted_text: str
    text_after: str
    has_image: bool
    is_passage_missing: bool


@workspace_view("files/file.html")
def show_file(request: HttpRequest, member: Member, id: UUID) -> Context:
    files = filter_untrashed(File, member).select_related("project", "task")
    file = get_object_or_404(files, pk=id)
    return {"file": file, "excerpt": _build_excerpt(request, file), "project_id": file.project_id}


def show_chat_file(request: HttpRequest, chat_id: UUID, id: UUID) -> HttpResponse:
    user = get_authenticated_user(request)
    chat = access_chat(user, chat_id)
    file = get_object_or_404(ChatFile, chat=chat, pk=id)
    context = {"member": access_member(user, chat.workspace_id), "chat": chat, "file": file}
    excerpt = _build_excerpt(request, file)
    return render(request, "files/chat_file.html", {**context, "excerpt": excerpt})


def show_page_image(request: HttpRequest, workspace_id: UUID, id: UUID) -> HttpResponse:
    member = access_member(get_authenticated_user(request), workspace_id)
    return _build_image_response(request, get_object_or_404(filter_untrashed(File, member), pk=id))


def show_chat_page_image(request: HttpRequest, chat_id: UUID, id: UUID) -> HttpResponse:
    chat = access_chat(get_authenticated_user(request), chat_id)
    return _build_image_response(request, get_object_or_404(ChatFile, chat=chat, pk=id))


def _build_image_response(request: HttpRequest, file: File | ChatFile) -> HttpResponse:
    if file.media_type != PDF_MEDIA_TYPE:
        raise Http404
    offload_request()  # This limits the number of concurrent renderers.
    excerpt = _build_excerpt(request, file)
    with release_connection(), open_blob(file) as stream:
        try:
            image = render_page_image(stream.read(), excerpt.number, excerpt.highlighted_text)
        except FileParseError as error:
            return HttpResponse(str(error), content_type="text/plain", status=422)
    return HttpResponse(image, content_type="image/jpeg")


def _build_excerpt(request: HttpRequest, file: File | ChatFile) -> FileExcerpt:
    if file.characters > MAX_INLINE_CHARACTERS:
        offload_request()
    text, is_pdf = file.text, file.media_type == PDF_MEDIA_TYPE
    pages = file.list_pages()
    sections = pages or split_into_parts(text)
    number = get_int_parameter(request, "page") or 1
    section = next((section for section in sections if section.number >= number), sections[-1])
    if span := _find_highlight(request, file, section):
        section = find_section_at(sections, span[0])
    start_index, end_index = span or (section.start, section.start)
    # A passage can continue in the next part, but a `span` must not select the whole file.
    end_index = min(end_index, find_section_at(sections, section.end).end)
    return FileExcerpt(
        noun=("Page" if is_pdf else "Slide") if pages else "Part",
        number=section.number,
        last_number=sections[-1].number,
        text_before=text[section.start : start_index],
        highlighted_text=text[start_index:end_index],
        text_after=text[end_index : section.end].rstrip(),
        has_image=is_pdf and bool(pages),
        is_passage_missing="passage" in request.GET and not span,
    )


def _find_highlight(
    request: HttpRequest, file: File | ChatFile, section: Section
) -> tuple[int, int] | None:
    """Return the indexes in `file.text`. A repeated passage is taken from `section` if it can."""
    if span_text := request.GET.get("span"):
        if not (match := _SPAN_PATTERN.fullmatch(span_text)):
            raise BadRequest("span must be two whole numbers, as in 100-250.")
        return int(match[1]), max(int(match[1]), int(match[2]))
    passage_id = get_uuid_parameter(request, "passage")
    passages = Passage.objects.filter(source_id=file.id).values_list("text", flat=True)
    if not (passage_id and (passage_text := passages.filter(pk=passage_id).first())):
        return None
    if (start_index := file.text.find(passage_text, section.start)) < 0:
        start_index = file.text.find(passage_text)
    return (start_index, start_index + len(passage_text)) if start_index >= 0 else None
