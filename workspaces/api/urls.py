from django.urls import path

from workspaces.api import files, imports, pages, project_access, projects, tables, tasks, templates
from workspaces.api.accounts import CurrentUserView, TokenViewSet
from workspaces.api.activity import ActivityViewSet
from workspaces.api.archives import ArchiveExportViewSet, ArchiveImportViewSet
from workspaces.api.audit import AuditLogViewSet
from workspaces.api.base import create_router
from workspaces.api.members import InvitationViewSet, MemberViewSet
from workspaces.api.trash import TrashViewSet

WORKSPACE_PREFIX = "workspaces/<uuid:workspace_id>"

router = create_router()
router.register("tokens", TokenViewSet, "api-token")
for prefix, (view_set, basename) in {
    "members": (MemberViewSet, "api-members"),
    "invitations": (InvitationViewSet, "api-invitations"),
    "activity": (ActivityViewSet, "api-activity"),
    "audit-log": (AuditLogViewSet, "api-auditlog"),
    "projects": (projects.ProjectViewSet, "api-projects"),
    "projects/<uuid:project_id>/members": (
        project_access.ProjectMemberViewSet,
        "api-projectmembers",
    ),
    "projects/<uuid:project_id>/access-log": (project_access.AccessLogViewSet, "api-accesslog"),
    "orphaned-projects": (project_access.OrphanedProjectViewSet, "api-orphanedprojects"),
    "pages": (pages.PageViewSet, "api-pages"),
    "pages/<uuid:page_id>/versions": (pages.PageVersionViewSet, "api-pageversions"),
    "pages/<uuid:page_id>/backlinks": (pages.BacklinkViewSet, "api-backlinks"),
    "files": (files.FileViewSet, "api-files"),
    "tables": (tables.TableViewSet, "api-tables"),
    "tables/import": (imports.ImportViewSet, "api-imports"),
    "tables/<uuid:table_id>/records": (tables.RecordViewSet, "api-records"),
    "tasks": (tasks.TaskViewSet, "api-tasks"),
    "tasks/<uuid:task_id>/comments": (tasks.CommentViewSet, "api-comments"),
    "templates": (templates.TemplateViewSet, "api-templates"),
    "inbox": (tasks.InboxViewSet, "api-inbox"),
    "imports": (ArchiveImportViewSet, "api-archiveimports"),
    "exports": (ArchiveExportViewSet, "api-archiveexports"),
    "trash": (TrashViewSet, "api-trash"),
}.items():
    router.register(f"{WORKSPACE_PREFIX}/{prefix}", view_set, basename)

urlpatterns = [path("me/", CurrentUserView.as_view()), *router.urls]
