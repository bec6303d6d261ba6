from typing import Any
from uuid import UUID

from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_notices, filter_untrashed
from workspaces.actions import inbox, tasks
from workspaces.api.base import ViewSet
from workspaces.api.items import (
    VERSION_FIELDS,
    ItemViewSet,
    ProjectFilter,
    ProjectItemSerializer,
    TextField,
    VersionedSerializer,
    build_optional_id_field,
)
from workspaces.api.project_access import ProjectItemViewSet
from workspaces.models import Comment, Notice, Task, TaskLink, TaskStatus

_LINKS = TaskLink.objects.order_by("created_at")
_LINK_PREFETCHES = (
    Prefetch("parent_links", _LINKS.filter(parent__trashed_at=None), "untrashed_parent_links"),
    Prefetch("child_links", _LINKS.filter(child__trashed_at=None), "untrashed_child_links"),
)


class TaskSerializer(ProjectItemSerializer):
    description = TextField()
    assignee_user_id = build_optional_id_field()
    assignee_bot_id = build_optional_id_field()
    parent_id = serializers.SerializerMethodField(help_text="The Task whose run last delegated it.")
    child_ids = serializers.SerializerMethodField(help_text="The Tasks that its runs delegated.")

    class Meta:
        model = Task
        fields = [
            *("id", "title", "description", "status", "priority", "due_date", "project_id"),
            *("assignee_user_id", "assignee_bot_id", "tier", "parent_id", "child_ids"),
            *("creator_id", *VERSION_FIELDS),
        ]

    def to_representation(self, instance: Task) -> Any:
        prefetch_related_objects([instance], *_LINK_PREFETCHES)  # A list has them already.
        return super().to_representation(instance)

    def get_parent_id(self, task: Any) -> UUID | None:
        return next((link.parent_id for link in reversed(task.untrashed_parent_links)), None)

    def get_child_ids(self, task: Any) -> list[UUID]:
        return [link.child_id for link in task.untrashed_child_links]


class TaskFilter(ProjectFilter):
    status = serializers.ChoiceField(TaskStatus.choices, required=False)
    assignee_user_id = serializers.UUIDField(required=False)
    assignee_bot_id = serializers.UUIDField(required=False)
    parent_id = serializers.UUIDField(required=False, source="parent_links__parent")


class TaskIdsSerializer(serializers.Serializer[Any]):
    task_ids = serializers.ListField(child=serializers.UUIDField())


class AssignmentSerializer(TaskIdsSerializer):
    assignee_user_id = build_optional_id_field()
    assignee_bot_id = build_optional_id_field()


@extend_schema_view(list=extend_schema(parameters=[TaskFilter]))
class TaskViewSet(ProjectItemViewSet):
    serializer_class = TaskSerializer
    queryset = Task.objects.none()
    create_action, update_action = tasks.create_task, tasks.update_task
    filters = TaskFilter

    def get_queryset(self) -> QuerySet[Task]:
        return super().get_queryset().prefetch_related(*_LINK_PREFETCHES)

    @extend_schema(responses={204: None})
    @action(
        detail=False,
        methods=["post"],
        serializer_class=AssignmentSerializer,
        url_path="assign",
        url_name="assign",
    )
    def assign_batch(self, request: Request, workspace_id: UUID) -> Response:
        """All of them or none. With no assignee they are unassigned."""
        tasks.assign_tasks(actor=self.member, **self.parse_body())
        return Response(status=204)

    @extend_schema(responses={204: None})
    @action(
        detail=False,
        methods=["post"],
        serializer_class=TaskIdsSerializer,
        url_path="retry",
        url_name="retry",
    )
    def retry_batch(self, request: Request, workspace_id: UUID) -> Response:
        """Start those again that a bot failed at."""
        tasks.retry_tasks(actor=self.member, **self.parse_body())
        return Response(status=204)


class CommentSerializer(VersionedSerializer):
    body = TextField(required=True)

    class Meta:
        model = Comment
        fields = ["id", "body", "author_id", "via_bot_id", *VERSION_FIELDS]
        read_only_fields = ["via_bot_id"]


class CommentViewSet(ItemViewSet):
    serializer_class = CommentSerializer
    queryset = Comment.objects.none()
    create_action, update_action = tasks.add_comment, tasks.edit_comment

    def get_parent_ids(self) -> dict[str, UUID]:
        tasks = filter_untrashed(Task, self.member).only("id")
        return {"task_id": get_object_or_404(tasks, pk=self.kwargs["task_id"]).id}

    def get_queryset(self) -> QuerySet[Comment]:
        return super().get_queryset().filter(**self.get_parent_ids())


class NoticeSerializer(serializers.ModelSerializer[Notice]):
    title = serializers.CharField(source="task.title", default="")

    class Meta:
        model = Notice
        fields = [
            *("id", "reason", "task_id", "title", "comment_id", "project_id"),
            *("created_at", "read_at"),
        ]


class ReadSerializer(serializers.Serializer[Any]):
    task_id = build_optional_id_field()


class InboxViewSet(mixins.ListModelMixin, ViewSet):
    serializer_class = NoticeSerializer
    queryset = Notice.objects.none()

    def get_queryset(self) -> QuerySet[Notice]:
        return filter_notices(self.member).select_related("task").defer("task__description")

    @extend_schema(responses={204: None})
    @action(
        detail=False,
        methods=["post"],
        serializer_class=ReadSerializer,
        url_path="read",
        url_name="read",
    )
    def mark_read(self, request: Request, workspace_id: UUID) -> Response:
        """Mark the notices of one Task as read, or else all."""
        inbox.mark_notices_read(actor=self.member, **self.parse_body())
        return Response(status=204)
