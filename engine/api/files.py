from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.access import access_chat
from engine.actions import files
from engine.models import ChatFile
from workspaces.api.files import (
    FILE_FIELDS,
    FileSerializer,
    UploadSerializer,
    UploadViewSet,
    download_schema,
)
from workspaces.db.slow_requests import offload_request
from workspaces.storage import build_download_response


class ChatFileSerializer(serializers.ModelSerializer[ChatFile]):
    class Meta:
        model = ChatFile
        fields = [*FILE_FIELDS, "is_made", "is_waiting", "shared_id", "created_at"]


class ChatFileViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, UploadViewSet):
    queryset = ChatFile.objects.none()

    def get_queryset(self) -> QuerySet[ChatFile]:
        chat = access_chat(self.user, self.kwargs["chat_id"])
        return ChatFile.objects.filter(chat=chat).order_by("created_at")

    def get_serializer_class(self) -> Any:
        return UploadSerializer if self.action == "create" else ChatFileSerializer

    @extend_schema(responses={201: ChatFileSerializer})
    def create(self, request: Request, chat_id: UUID) -> Response:
        """Attach a file. It goes with the next message."""
        access_chat(self.user, chat_id)
        file = files.attach_file(user=self.user, chat_id=chat_id, **self.parse_body())
        return Response(ChatFileSerializer(file).data, 201)

    def destroy(self, request: Request, chat_id: UUID, id: UUID) -> Response:
        files.delete_file(user=self.user, chat_id=chat_id, file_id=id)
        return Response(status=204)

    @download_schema
    @action(detail=True, url_path="content", url_name="content")
    def download_content(self, request: Request, **_: UUID) -> FileResponse:
        return build_download_response(self.get_object())

    @extend_schema(request=None, responses={201: FileSerializer})
    @action(detail=True, methods=["post"], url_path="share", url_name="share")
    def share_file(self, request: Request, chat_id: UUID, id: UUID) -> Response:
        """Copy it into the workspace. The chat stays private."""
        offload_request("files")
        file = files.share_file(user=self.user, chat_id=chat_id, file_id=id)
        return Response(FileSerializer(file).data, 201)
