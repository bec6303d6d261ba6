import shutil
import tempfile
import zipfile
from typing import IO, Any

import msgspec
from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from engine.access import filter_own_chats, list_chat_messages
from engine.models import Chat, ChatFile
from memory.models import Memory
from workspaces.api.base import ViewSet
from workspaces.db.slow_requests import offload_request
from workspaces.models import User
from workspaces.storage import open_blob


class ExportViewSet(ViewSet):
    @extend_schema(responses={(200, "application/zip"): bytes})
    def export_account(self, request: Request) -> FileResponse:
        """The caller's chats with their files, and their personal memory, as a ZIP of JSON."""
        offload_request("files")
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
        _write_archive(self.user, file)
        file.seek(0)
        return FileResponse(file, as_attachment=True, filename="onnie-export.zip")


def _write_archive(user: User, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        memories = Memory.objects.filter(user=user, scope="user").order_by("created_at")
        fields = ("id", "workspace_id", "kind", "content", "replaced_by", "created_at")
        archive.writestr("memory.json", _encode_json(list(memories.values(*fields))))
        chats = filter_own_chats(user)
        for chat in chats.select_related("workspace", "bot").defer("bot__onnie_md"):
            archive.writestr(f"chats/{chat.id}.json", _encode_json(_serialize_chat(chat)))
        for chat_file in ChatFile.objects.filter(chat__in=chats):
            name = f"files/{chat_file.id}-{chat_file.name.replace(chr(92), '-')}"
            with open_blob(chat_file) as source, archive.open(name, "w") as archive_entry:
                shutil.copyfileobj(source, archive_entry)


def _serialize_chat(chat: Chat) -> dict[str, Any]:
    fields = ("role", "content", "tool_calls", "files", "created_at")
    messages = [{name: getattr(row, name) for name in fields} for row in list_chat_messages(chat)]
    names = {"title": chat.title, "workspace": chat.workspace.name}
    return {"id": chat.id, **names, "bot": chat.bot and chat.bot.name, "messages": messages}


def _encode_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))
