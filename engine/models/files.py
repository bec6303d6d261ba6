from django.db import models
from django.db.models import DO_NOTHING
from django.urls import reverse

from engine.models.base import UserOwned
from engine.models.chats import Chat
from workspaces.models import Entity
from workspaces.models.files import StoredFile, build_reread_index


class ChatFile(StoredFile, Entity, UserOwned):
    """A file uploaded to a chat or generated in it. Only the chat's owner can read it."""

    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False)
    is_made = models.BooleanField(default=False, help_text="By a tool, and not uploaded.")
    is_waiting = models.BooleanField(default=False, help_text="It goes with the next message.")
    shared_id = models.UUIDField(null=True, blank=True, help_text="Its copy in the workspace.")

    class Meta:
        db_table = "engine_chat_files"
        indexes = [build_reread_index("chat_files_to_reread")]

    def get_absolute_url(self) -> str:
        return reverse("chat_file", args=[self.chat_id, self.id])

    @property
    def content_url(self) -> str:
        return reverse("chat-file-content", args=[self.chat_id, self.id])

    def as_attachment(self) -> dict[str, object]:
        return {"id": str(self.id), "name": self.name, "is_image": self.is_image}
