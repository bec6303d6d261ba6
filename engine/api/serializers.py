from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import serializers

from engine.billing.limits import TOO_LONG_MESSAGE
from engine.models import Chat, Event, Execution, LedgerEntry, Message, Variant
from workspaces.api.items import TextField, VersionedSerializer, build_optional_id_field
from workspaces.models import Workspace


class WorkspaceSerializer(VersionedSerializer):
    onnie_md = TextField()

    class Meta:
        model = Workspace
        fields = ["id", "name", "onnie_md", "version"]


class ChatSerializer(serializers.ModelSerializer[Chat]):
    project_id = build_optional_id_field()
    bot_id = build_optional_id_field()

    class Meta:
        model = Chat
        fields = [
            *("id", "workspace_id", "bot_id", "project_id", "task_id"),
            *("title", "tier", "off_record", "last_seq", "created_at"),
        ]


class DecisionSerializer(serializers.Serializer[Any]):
    call_id = serializers.CharField(required=False, help_text="Refused if another call waits.")
    always = serializers.BooleanField(required=False, help_text="Do not ask again for this tool.")


class SaveSerializer(serializers.Serializer[Any]):
    title = serializers.CharField(required=False)
    seq = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1)


class UndoSerializer(serializers.Serializer[Any]):
    remove_text = serializers.BooleanField(
        required=False,
        help_text="From an item that was edited since, remove the written text, history included.",
    )


class VerdictSerializer(serializers.Serializer[Any]):
    verdict = serializers.ChoiceField(["share", "keep_private", "undo"])


class RetrySerializer(serializers.Serializer[Any]):
    variant = serializers.ChoiceField(Variant.choices, required=False, allow_null=True)


class EditSerializer(RetrySerializer):
    content = serializers.CharField(trim_whitespace=False, help_text=TOO_LONG_MESSAGE)


class SendSerializer(EditSerializer):
    client_id = serializers.CharField(
        required=False,
        allow_blank=True,
        allow_null=True,
        max_length=200,
        help_text="Sending the same one again returns the same execution.",
    )

    @classmethod
    def parse_frame(cls, data: Any) -> dict[str, Any]:
        if not isinstance(data, dict) or data.get("type") != "send":
            raise ValidationError('A frame must be an object whose type is "send".')
        serializer = cls(data=data)
        if not serializer.is_valid():
            messages = [f"{name}: {errors[0]}" for name, errors in serializer.errors.items()]
            raise ValidationError(messages)
        return dict(serializer.validated_data)


class AcceptedSerializer(serializers.Serializer[Any]):
    execution_id = serializers.UUIDField()


class ToolCallSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    name = serializers.CharField()
    arguments = serializers.CharField(help_text="A JSON object.")


class MessageSerializer(serializers.ModelSerializer[Message]):
    tool_calls = ToolCallSerializer(many=True)

    class Meta:
        model = Message
        fields = [
            *("id", "role", "content", "tool_calls", "tool_call_id", "files"),
            *("execution_id", "created_at"),
        ]


class LedgerSerializer(serializers.ModelSerializer[LedgerEntry]):
    credits = serializers.FloatField()

    class Meta:
        model = LedgerEntry
        fields = [
            *("iteration", "model", "input_tokens", "cached_tokens", "cache_write_tokens"),
            *("output_tokens", "credits", "estimated"),
        ]


class ExecutionSerializer(serializers.ModelSerializer[Execution]):
    parent_execution_id = serializers.UUIDField(allow_null=True)
    ledger = LedgerSerializer(many=True)

    class Meta:
        model = Execution
        fields = [
            *("id", "chat_id", "kind", "variant", "status", "reason", "error"),
            *("parent_execution_id", "origin_id", "started_at", "ended_at", "ledger"),
        ]


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ["seq", "type", "narration", "data", "created_at"]
