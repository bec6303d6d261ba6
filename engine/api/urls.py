from django.urls import path

from engine.api import (
    bots,
    changes,
    chats,
    evaluations,
    export,
    files,
    mcp,
    search,
    skills,
    usage,
    workspaces,
)
from workspaces.api.base import create_router

router = create_router()
router.register("chats/<uuid:chat_id>/messages", chats.MessageViewSet)
router.register("chats/<uuid:chat_id>/executions", chats.ChatExecutionViewSet, "chat-execution")
router.register("chats/<uuid:chat_id>/learned/<uuid:memory_id>", chats.LessonViewSet, "lesson")
router.register("chats/<uuid:chat_id>/files", files.ChatFileViewSet, "chat-file")
router.register("chats", chats.ChatViewSet)
router.register("executions/<uuid:execution_id>/events", chats.EventViewSet)
router.register("executions/<uuid:execution_id>/changes", changes.ChangeViewSet)
router.register("executions", chats.ExecutionViewSet)
router.register(
    "workspaces/<uuid:workspace_id>/chats", chats.WorkspaceChatViewSet, "workspace-chat"
)
router.register("workspaces/<uuid:workspace_id>/bots", bots.BotViewSet, "api-bot")
router.register("workspaces/<uuid:workspace_id>/budgets", usage.BudgetViewSet)
router.register(
    "workspaces/<uuid:workspace_id>/evaluations/<uuid:evaluation_id>/results",
    evaluations.CaseResultViewSet,
)
router.register("workspaces/<uuid:workspace_id>/evaluations", evaluations.EvaluationViewSet)
router.register("workspaces/<uuid:workspace_id>/skills", skills.SkillViewSet)
router.register("workspaces/<uuid:workspace_id>/search", search.SearchViewSet, "search")
router.register("workspaces/<uuid:workspace_id>/mcp-servers", mcp.McpServerViewSet)
router.register("workspaces", workspaces.WorkspaceViewSet)

urlpatterns = [
    path("me/export/", export.ExportViewSet.as_view({"get": "export_account"}), name="export"),
    path(
        "workspaces/<uuid:workspace_id>/usage/", usage.UsageViewSet.as_view({"get": "get_totals"})
    ),
    path(
        "workspaces/<uuid:workspace_id>/usage/export/",
        usage.UsageViewSet.as_view({"get": "export_usage"}),
    ),
    *router.urls,
]
