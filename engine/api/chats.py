from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine import access
from engine.actions import approvals, changes, chats, turns
from engine.actions.files import save_as_page
from engine.actions.lessons import apply_lesson_verdict
from engine.api import serializers
from engine.billing.limits import TOO_LONG_MESSAGE
from engine.models import Chat, Event, Execution, Message
from workspaces.api.base import ViewSet
from workspaces.api.pages import PageSerializer

accepted_schema = extend_schema(responses={202: serializers.AcceptedSerializer})


def build_accepted_response(execution_id: UUID) -> Response:
    return Response({"execution_id": execution_id}, 202)


class ChatViewSet(mixins.RetrieveModelMixin, ViewSet):
    serializer_class = serializers.ChatSerializer
    queryset = Chat.objects.none()

    def get_queryset(self) -> QuerySet[Chat]:
        return access.filter_own_chats(self.user)

    def partial_update(self, request: Request, **_: Any) -> Response:
        chat_id = self.get_object().id
        return self.build_response(
            chats.update_chat(user=self.user, chat_id=chat_id, **self.parse_body())
        )

    def destroy(self, request: Request, **_: Any) -> Response:
        chats.delete_chat(user=self.user, chat_id=self.get_object().id)
        return Response(status=204)


class LessonViewSet(ViewSet):
    serializer_class = serializers.VerdictSerializer

    @extend_schema(responses={204: None})
    def create(self, request: Request, chat_id: UUID, memory_id: UUID) -> Response:
        """Share, keep private or undo something that was learned from this chat."""
        access.access_chat(self.user, chat_id)
        verdict = self.parse_body()["verdict"]
        apply_lesson_verdict(user=self.user, chat_id=chat_id, memory_id=memory_id, verdict=verdict)
        return Response(status=204)


class WorkspaceChatViewSet(mixins.ListModelMixin, ChatViewSet):
    def get_queryset(self) -> QuerySet[Chat]:
        return access.list_recent_chats(self.member)

    def create(self, request: Request, workspace_id: UUID) -> Response:
        return self.build_response(chats.create_chat(actor=self.member, **self.parse_body()), 201)


class MessageViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    queryset = Message.objects.none()
    text_limit_message = TOO_LONG_MESSAGE

    def get_queryset(self) -> QuerySet[Message]:
        return access.list_chat_messages(access.access_chat(self.user, self.kwargs["chat_id"]))

    def get_serializer_class(self) -> Any:
        is_create_action = self.action == "create"
        return serializers.SendSerializer if is_create_action else serializers.MessageSerializer

    @accepted_schema
    def create(self, request: Request, chat_id: UUID) -> Response:
        """Start a turn, queue it behind the one under way, or answer the open question."""
        execution_id = turns.send_message(user=self.user, chat_id=chat_id, **self.parse_body())
        return build_accepted_response(execution_id)


class ChatExecutionViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    serializer_class = serializers.ExecutionSerializer
    queryset = Execution.objects.none()

    def get_queryset(self) -> QuerySet[Execution]:
        chat = access.access_chat(self.user, self.kwargs["chat_id"])
        return Execution.objects.filter(chat=chat).prefetch_related("ledger").order_by("created_at")


class ExecutionViewSet(mixins.RetrieveModelMixin, ViewSet):
    serializer_class = serializers.ExecutionSerializer
    queryset = Execution.objects.none()
    text_limit_message = TOO_LONG_MESSAGE

    def get_queryset(self) -> QuerySet[Execution]:
        return access.filter_own_executions(self.user)

    @accepted_schema
    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="stop", url_name="stop")
    def stop_execution(self, request: Request, id: UUID) -> Response:
        """Stop a turn and keep its text so far. A queued turn is withdrawn."""
        turns.stop_execution(user=self.user, execution_id=id)
        return build_accepted_response(id)

    @accepted_schema
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.RetrySerializer,
        url_path="retry",
        url_name="retry",
    )
    def retry_execution(self, request: Request, id: UUID) -> Response:
        """A failed turn goes on from where it broke off. Any other is replaced by a new one."""
        execution_id = turns.retry_execution(user=self.user, execution_id=id, **self.parse_body())
        return build_accepted_response(execution_id)

    @accepted_schema
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.EditSerializer,
        url_path="edit",
        url_name="edit",
    )
    def edit_message(self, request: Request, id: UUID) -> Response:
        """Replace the last turn with one for another message."""
        execution_id = turns.edit_last_message(user=self.user, execution_id=id, **self.parse_body())
        return build_accepted_response(execution_id)

    @accepted_schema
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.DecisionSerializer,
        url_path="approve",
        url_name="approve",
    )
    def approve_call(self, request: Request, id: UUID) -> Response:
        """Let the call that waits run, once."""
        return self._decide_approval(is_approved=True)

    @accepted_schema
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.DecisionSerializer,
        url_path="decline",
        url_name="decline",
    )
    def decline_call(self, request: Request, id: UUID) -> Response:
        """The model is told, and goes on without it."""
        return self._decide_approval(is_approved=False)

    @extend_schema(responses={201: PageSerializer})
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.SaveSerializer,
        url_path="save",
        url_name="save",
    )
    def save_reply(self, request: Request, id: UUID) -> Response:
        """Make a page of its reply, or of the table or picture at `seq`."""
        page = save_as_page(user=self.user, execution_id=self.get_object().id, **self.parse_body())
        return Response(PageSerializer(page).data, 201)

    def _decide_approval(self, *, is_approved: bool) -> Response:
        id = self.get_object().id
        approvals.decide_approval(
            user=self.user, execution_id=id, is_approved=is_approved, **self.parse_body()
        )
        return build_accepted_response(id)

    @extend_schema(responses={204: None})
    @action(
        detail=True,
        methods=["post"],
        serializer_class=serializers.UndoSerializer,
        url_path="undo",
        url_name="undo",
    )
    def undo_changes(self, request: Request, id: UUID) -> Response:
        """Take back all that it wrote to the workspace, or refuse and take back nothing."""
        changes.undo_changes(user=self.user, execution_id=id, **self.parse_body())
        return Response(status=204)


class EventViewSet(mixins.ListModelMixin, ViewSet):
    serializer_class = serializers.EventSerializer
    queryset = Event.objects.none()

    def get_queryset(self) -> QuerySet[Event]:
        execution = access.access_execution(self.user, self.kwargs["execution_id"])
        return Event.objects.filter(execution=execution).order_by("seq")
