from workspaces.models.accounts import (
    ApiToken,
    BotContext,
    Invitation,
    Member,
    Role,
    User,
    Workspace,
)
from workspaces.models.activity import ActivityAction, ActivityEvent
from workspaces.models.archives import ArchiveJob, ArchiveJobKind, ArchiveJobStatus, ImportedItem
from workspaces.models.audit import AuditAction, AuditEntry
from workspaces.models.base import Entity, Item, Versioned
from workspaces.models.files import File
from workspaces.models.projects import (
    AccessEvent,
    Page,
    Project,
    ProjectItem,
    ProjectMember,
    Visibility,
)
from workspaces.models.tables import Record, Table, TableImport
from workspaces.models.tasks import Comment, Notice, Priority, Task, TaskLink, TaskStatus, Tier
from workspaces.models.templates import Template

__all__ = [
    "AccessEvent",
    "ActivityAction",
    "ActivityEvent",
    "ApiToken",
    "ArchiveJob",
    "ArchiveJobKind",
    "ArchiveJobStatus",
    "AuditAction",
    "AuditEntry",
    "BotContext",
    "Comment",
    "Entity",
    "File",
    "ImportedItem",
    "Invitation",
    "Item",
    "Member",
    "Notice",
    "Page",
    "Priority",
    "Project",
    "ProjectItem",
    "ProjectMember",
    "Record",
    "Role",
    "Table",
    "TableImport",
    "Task",
    "TaskLink",
    "TaskStatus",
    "Template",
    "Tier",
    "User",
    "Versioned",
    "Visibility",
    "Workspace",
]
