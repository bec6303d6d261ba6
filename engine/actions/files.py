"""Manages a chat's files, and copies chat content to the workspace. The chat stays private."""

from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from engine.access import access_chat, access_execution, find_chat_project_id, lock_own_chat
from engine.executions import events
from engine.executions.audience import build_file_source, find_private_project_ids
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.citations import export_citations
from engine.models import ChatFile, Event, Execution, Message
from workspaces.access import access_member, filter_untrashed
from workspaces.actions.files import create_file
from workspaces.actions.pages import create_page
from workspaces.core.errors import ConflictError
from workspaces.db.prepared import get_first_or_404
from workspaces.models import File, Member, Page, User
from workspaces.rendering.references import format_reference
from workspaces.storage import populate_file, read_file_contents, read_upload

MAX_FILES_PER_MESSAGE = 20


@transaction.atomic
def attach_file(*, user: User, chat_id: UUID, file: Any) -> ChatFile:
    """Store `file` as an attachment of the chat's next message."""
    if access_chat(user, chat_id).task_id:
        raise ConflictError("A Task's bot reads no private file. Add the file to the Task.")
    upload_contents = read_upload(file)
    chat = get_first_or_404(lock_own_chat(user.id, chat_id))
    if ChatFile.objects.filter(chat=chat, is_waiting=True).count() >= MAX_FILES_PER_MESSAGE:
        raise ValidationError(f"A message can have at most {MAX_FILES_PER_MESSAGE} files.")
    chat_file = populate_file(ChatFile(chat=chat, user=user, is_waiting=True), *upload_contents)
    chat_file.save()
    chat.has_waiting_files = True
    chat.save(update_fields=["has_waiting_files"])
    return chat_file


def consume_pending_files(writer: ChatWriter) -> list[dict[str, object]]:
    if not writer.chat.has_waiting_files:
        return []
    pending_files = ChatFile.objects.filter(chat=writer.chat, is_waiting=True)
    files = list(pending_files.order_by("created_at"))
    pending_files.update(is_waiting=False)
    writer.chat_changes["has_waiting_files"] = False
    # The prompt includes an image's content, but only the name of any other file.
    writer.add_sources(build_file_source(file, is_name_only=not file.is_image) for file in files)
    return [file.as_attachment() for file in files]


def delete_file(*, user: User, chat_id: UUID, file_id: UUID) -> None:
    get_object_or_404(ChatFile, chat=access_chat(user, chat_id), pk=file_id).delete()


@transaction.atomic
def share_file(*, user: User, chat_id: UUID, file_id: UUID) -> File:
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        actor = access_member(user, writer.chat.workspace_id)
        is_generated = _filter_creation_events(writer, file_id).exists()
        if is_generated and find_private_project_ids(actor, writer) - {
            find_chat_project_id(writer.chat)
        }:
            raise ConflictError(
                "A bot made this file in a chat that has read a private project. "
                "Save the reply as a page, which shows who will see it, or download the file."
            )
        return _copy_to_workspace(writer, actor, file_id)


@transaction.atomic
def save_as_page(
    *, user: User, execution_id: UUID, title: str = "", seq: int | None = None
) -> Page:
    """Save a turn's reply, tables and images as a page. With `seq`, save only that event."""
    execution = access_execution(user, execution_id)
    with open_chat_writer(lock_own_chat(user.id, execution.chat_id)) as writer:
        actor = access_member(user, writer.chat.workspace_id)
        rows = Event.objects.filter(execution=execution).order_by("seq")
        message_texts = dict(
            Message.objects.filter(execution=execution).values_list("position", "content")
        )
        parts = []
        for row in rows.filter(seq=seq) if seq else rows:
            match events.parse_payload(row.type, row.data):
                case events.FileCreated(id=file_id):
                    file = _copy_to_workspace(writer, actor, UUID(file_id))
                    parts.append(f"!{format_reference(file)}")
                case events.TableCreated(markdown=markdown):
                    parts.append(markdown)
                case events.Replied():
                    reply = message_texts.get(row.seq, "")
                    parts.append(export_citations(writer.chat, reply, execution.id))
        if not (body := "\n\n".join(filter(str.strip, parts))):
            raise ConflictError("There is nothing in this turn to save.")
        # The chat's title is its first message, which is private.
        title = title or "Saved from a chat"
        return create_page(
            actor=actor, title=title, body=body, project_id=find_chat_project_id(writer.chat)
        )


def _copy_to_workspace(writer: ChatWriter, actor: Member, file_id: UUID) -> File:
    file = get_object_or_404(ChatFile, chat=writer.chat, pk=file_id)
    if file.shared_id and (
        shared_file := filter_untrashed(File, actor).filter(pk=file.shared_id).first()
    ):
        return shared_file
    shared_file = create_file(
        actor, *read_file_contents(file), project_id=find_chat_project_id(writer.chat)
    )
    ChatFile.objects.filter(pk=file.id).update(shared_id=shared_file.id)
    messages = Message.objects.filter(chat=writer.chat, files__contains=[{"id": str(file.id)}])
    if creation_event := _filter_creation_events(writer, file.id).first() or messages.first():
        payload = events.FileShared(str(file.id), format_reference(shared_file))
        writer.emit_event(Execution(pk=creation_event.execution_id), payload, f"Shared {file}")
    return shared_file


def _filter_creation_events(writer: ChatWriter, file_id: UUID) -> QuerySet[Event]:
    return Event.objects.filter(
        chat=writer.chat, type=events.FileCreated.tag, data__id=str(file_id)
    )
