"""Fetch and authorise in one step. Forbidden and missing rows both raise Http404."""

from typing import Any
from uuid import UUID

from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, F, Model, OuterRef, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from workspaces.core.errors import ApprovalRequiredError, ReadOnlyRoleError
from workspaces.core.tokens import hash_secret
from workspaces.db.prepared import Select, get_first_or_404
from workspaces.db.transactions import execute_query, open_user_transaction
from workspaces.models import (
    ApiToken,
    ArchiveJob,
    ArchiveJobKind,
    Comment,
    Invitation,
    Item,
    Member,
    Notice,
    Page,
    ProjectItem,
    Role,
    TableImport,
    Task,
    User,
    Workspace,
)

MEMBER_SQL = """
    FROM workspaces_members AS member
    JOIN workspaces_workspaces AS workspace ON workspace.id = member.workspace_id
    JOIN workspaces_users AS account ON account.id = member.user_id
    WHERE member.user_id = %s AND member.workspace_id = %s
"""
MEMBER_MODELS: dict[str, Any] = {"member": Member, "workspace": Workspace, "account": User}
_MEMBER_SELECT = Select("SELECT {member}, {workspace}, {account}" + MEMBER_SQL, **MEMBER_MODELS)


def filter_user_memberships(user: User) -> QuerySet[Member]:
    return Member.objects.filter(user=user).select_related("workspace").order_by("created_at")


def filter_membership(user_id: UUID, workspace_id: UUID) -> list[Member]:
    for member, workspace, user in _MEMBER_SELECT.fetch(user_id, workspace_id):
        member.workspace, member.user = workspace, user
        return [member]
    return []


def access_member(user: User, workspace_id: UUID) -> Member:
    """Return the membership of `user` in `workspace_id`, or raise Http404."""
    return get_first_or_404(filter_membership(user.id, workspace_id))


def require_role(actor: Member, *roles: Role) -> None:
    if actor.role not in roles:
        raise PermissionDenied(f"Only {' and '.join(f'{role}s' for role in roles)} can do this.")
    if Role.MEMBER not in roles:
        require_unrestricted(actor)


def require_unrestricted(actor: Member, action: str = "") -> None:
    """Raise ApprovalRequiredError in a restricted run. Call before a privileged operation."""
    if actor.bot_context and actor.bot_context.is_restricted and not actor.bot_context.is_approved:
        raise ApprovalRequiredError(action)


def filter_workspace_members(actor: Member) -> QuerySet[Member]:
    members = Member.objects.filter(workspace_id=actor.workspace_id)
    return members.select_related("user").order_by("created_at")


def filter_pending_invitations(actor: Member) -> QuerySet[Invitation]:
    require_role(actor, Role.ADMIN)
    return Invitation.objects.filter(
        workspace_id=actor.workspace_id, expires_at__gt=timezone.now()
    ).order_by("created_at")


def access_invitation(secret: str) -> Invitation:
    """Return the unexpired invitation for `secret`, if its sender is still an admin."""
    digest = hash_secret(secret)
    [(inviter_id,)] = execute_query("SELECT onnie.inviter(%s)", digest)
    if not inviter_id:
        raise Http404
    with open_user_transaction(inviter_id):
        return get_object_or_404(
            Invitation.objects.select_related("workspace", "invited_by__user"),
            digest=digest,
            expires_at__gt=timezone.now(),
            invited_by__role=Role.ADMIN,
        )


def filter_api_tokens(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user).order_by("created_at")


def filter_untrashed[It: Item](model: type[It], actor: Member) -> QuerySet[It]:
    return model._default_manager.filter(workspace_id=actor.workspace_id, trashed_at=None)


def get_for_update[M: Model](queryset: QuerySet[M], id: UUID) -> M:
    try:
        return get_object_or_404(queryset.select_for_update(of=["self"], no_key=True), pk=id)
    except Http404:
        # A locking read applies the UPDATE policies, which hide shared rows from a viewer.
        if queryset.filter(pk=id).exists():
            raise ReadOnlyRoleError from None
        raise


def filter_table_imports(actor: Member) -> QuerySet[TableImport]:
    """Return the actor's own undoable imports, newest first, without their undo data."""
    imports = TableImport.objects.filter(user=actor.user_id, workspace=actor.workspace_id)
    return imports.filter(table__trashed_at=None).defer("writes").order_by("-created_at")


def filter_archive_jobs(actor: Member, kind: ArchiveJobKind) -> QuerySet[ArchiveJob]:
    """Return the actor's own imports or unexpired exports, newest first."""
    jobs = ArchiveJob.objects.filter(user=actor.user_id, workspace=actor.workspace_id, kind=kind)
    return jobs.exclude(expires_at__lte=timezone.now()).order_by("-created_at")


def _get_trash_querysets(actor: Member) -> list[QuerySet[Any]]:
    return [
        model._default_manager.filter(workspace_id=actor.workspace_id, trashed_at__isnull=False)
        for model in apps.get_models()
        if issubclass(model, Item)
    ]


def list_trashed_items(actor: Member, limit: int) -> list[Item]:
    """Return the `limit` latest trashed items, except those trashed with their container."""
    items: list[Item] = []
    for queryset in _get_trash_querysets(actor):
        if issubclass(queryset.model, ProjectItem):
            queryset = queryset.exclude(project__trashed_at=F("trashed_at"))
        if queryset.model is Page:
            queryset = queryset.exclude(parent__trashed_at=F("trashed_at"))
        field_names = {field.name for field in queryset.model._meta.fields}
        parent_fields = field_names & {"table", "task"}
        queryset = queryset.select_related(*parent_fields) if parent_fields else queryset
        items += queryset.defer(*field_names & {"body", "description"}).order_by("-trashed_at")[
            :limit
        ]
    return sorted(items, key=lambda item: (item.trashed_at, item.id), reverse=True)[:limit]


def access_trashed_item(actor: Member, item_id: UUID) -> Item:
    """Lock and return the trashed item `item_id`, of any model."""
    for queryset in _get_trash_querysets(actor):
        for item in queryset.select_for_update().filter(pk=item_id):
            return item  # type: ignore[no-any-return]
    raise Http404


def filter_notices(actor: Member) -> QuerySet[Notice]:
    # With NOT EXISTS, a count reads only trashed rows instead of every Task and comment.
    untrashed_conditions = (
        ~Exists(model.objects.filter(pk=OuterRef(name), trashed_at__isnull=False))
        for name, model in (("task", Task), ("comment", Comment))
    )
    user_notices = Notice.objects.filter(user_id=actor.user_id, workspace_id=actor.workspace_id)
    return user_notices.filter(*untrashed_conditions).order_by("-created_at")


def filter_unread_notices(actor: Member) -> QuerySet[Notice]:
    return filter_notices(actor).filter(read_at=None)
