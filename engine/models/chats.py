import msgspec
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING, Q
from django.utils import timezone

from engine.models.base import UserOwned
from engine.models.bots import Bot
from engine.providers.types import ToolCall
from workspaces.models import Entity, Project, Task, Tier, User, Workspace


class Chat(Entity):
    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False)
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False, db_index=False)
    # Null after the bot is permanently deleted.
    bot = models.ForeignKey(Bot, DO_NOTHING, db_constraint=False, null=True, blank=True)
    # Set if this chat holds the runs of a Task.
    task = models.ForeignKey(
        Task, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    title = models.CharField(max_length=200, blank=True)
    tier = models.CharField(max_length=10, choices=Tier, default=Tier.FAST)
    project = models.ForeignKey(Project, DO_NOTHING, db_constraint=False, null=True, blank=True)
    # Snapshots of parts of the system prompt, so that providers can cache it.
    overview = models.TextField(blank=True)
    # The `ConfigRevision.access_revision` under which `overview` was last built or verified.
    access_revision = models.UUIDField(null=True, blank=True, editable=False)
    skill_ids = ArrayField(models.UUIDField(), default=list, blank=True)
    memory_ids = ArrayField(models.UUIDField(), null=True, blank=True)  # Null until selected.
    summary = models.TextField(blank=True, help_text="Of the messages that are left out.")
    off_record = models.BooleanField(default=False, help_text="Nothing is learned from it.")
    is_confidential = models.BooleanField(default=False, help_text="No lesson of it is shared.")
    # Message positions: where `off_record` was last cleared, and where each kind of pass ended.
    recorded_from = models.PositiveIntegerField(default=0, editable=False)
    learned_seq = models.PositiveIntegerField(default=0, editable=False)
    condensed_seq = models.PositiveIntegerField(default=0, editable=False)
    learn_at = models.DateTimeField(null=True, blank=True, editable=False)
    learning_failures = models.PositiveIntegerField(default=0, editable=False)
    # Denormalised flags. Each saves a query in most turns.
    has_changes = models.BooleanField(default=False)
    has_waiting_files = models.BooleanField(default=False)
    last_seq = models.PositiveIntegerField(default=0, editable=False)
    last_sent_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        db_table = "engine_chats"
        constraints = [
            models.UniqueConstraint(fields=["id", "user"], name="chat_of_user"),
            models.UniqueConstraint(fields=["task", "user", "bot"], name="one_thread"),
        ]
        indexes = [
            models.Index(fields=["user", "workspace", "-last_sent_at"], name="recent_chats"),
            models.Index(fields=["learn_at"], condition=~Q(learn_at=None), name="to_learn_from"),
        ]


class MessageRole(models.TextChoices):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Message(Entity, UserOwned):
    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False, db_index=False)
    execution = models.ForeignKey("Execution", DO_NOTHING, db_constraint=False)
    # The `seq` of the event that added it to the history. Null while the message is queued.
    position = models.PositiveIntegerField(null=True)
    role = models.CharField(max_length=10, choices=MessageRole)
    content = models.TextField(blank=True)
    # JSON as text: jsonb would reorder keys, and a prompt's bytes must never change.
    encoded_calls = models.TextField(blank=True)
    # Set on a tool result, and on a user's answer to `request_input`.
    tool_call_id = models.CharField(max_length=64, blank=True)
    provider_state = models.TextField(blank=True)
    client_id = models.CharField(max_length=200, blank=True)
    # The untrusted parts of `content`, as pairs of indexes. See engine.executions.untrusted.
    untrusted_spans = models.JSONField(null=True, blank=True)
    # Context sent with a user message: resolved mentions, and ids of skills and corrections.
    # `note` is escaped and marked already.
    note = models.TextField(blank=True)
    injected_ids = ArrayField(models.UUIDField(), default=list, blank=True)
    files = models.JSONField(null=True, blank=True)  # See ChatFile.as_attachment.
    # The sender's time zone at send time. A later change must not alter old prompts.
    time_zone = models.CharField(max_length=64, default="UTC", db_default="UTC")
    # True in a consultation, which has a separate history.
    in_consultation = models.BooleanField(default=False)
    # Still displayed, but no longer sent to the model, to fit the context window.
    is_omitted = models.BooleanField(default=False)
    max_sent_bytes = models.PositiveIntegerField(
        null=True, help_text="The bytes of it that are sent."
    )

    class Meta:
        db_table = "engine_messages"
        constraints = [
            models.UniqueConstraint(fields=["chat", "position"], name="message_order"),
            models.UniqueConstraint(
                fields=["chat", "client_id"], condition=~Q(client_id=""), name="sent_once"
            ),
        ]
        indexes = [
            models.Index(fields=["chat"], condition=Q(is_omitted=False), name="prompt_messages")
        ]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return decode_calls(self.encoded_calls)


def decode_calls(encoded_calls: str) -> list[ToolCall]:
    return msgspec.json.decode(encoded_calls, type=list[ToolCall]) if encoded_calls else []
