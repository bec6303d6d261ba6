"""Users, workspaces and memberships."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import ClassVar
from uuid import UUID
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import DO_NOTHING
from django.db.models.functions import Lower
from django.utils import timezone

from workspaces.core.errors import ReadOnlyRoleError
from workspaces.models.base import Entity, Versioned, build_history

MAX_ONNIE_MD_CHARACTERS = 100_000


def build_onnie_md_field() -> models.TextField[str, str]:
    limit = MaxLengthValidator(MAX_ONNIE_MD_CHARACTERS)
    return models.TextField("context (onnie_md)", blank=True, validators=[limit])


def get_next_compaction_time() -> datetime:
    return timezone.now() + timedelta(weeks=1)


class UserManager(BaseUserManager["User"]):
    def create_user(
        self, email: str, password: str | None = None, name: str = "", **flags: bool
    ) -> User:
        user = User(email=email.strip().lower(), name=name.strip(), **flags)
        user.set_password(password)
        user.validate()
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None) -> User:
        return self.create_user(email, password, is_superuser=True)


class User(Entity, AbstractBaseUser, PermissionsMixin):
    """An account. The operator is a superuser, which grants no access to other users' chats."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=100, blank=True)
    # False for an account created from an invitation, whose holder can enter any address.
    email_is_proven = models.BooleanField(default=True)
    time_zone = models.CharField(max_length=64, default="UTC")
    # False until the user sets `time_zone` or their browser reports it.
    has_time_zone = models.BooleanField(default=False)
    # Set on the temporary users of an evaluation, whose runs reach nothing outside Onnie.
    evaluation_id = models.UUIDField(null=True, blank=True, editable=False, db_index=True)

    objects: ClassVar[UserManager] = UserManager()
    USERNAME_FIELD = "email"

    class Meta:
        db_table = "workspaces_users"
        constraints = [
            models.CheckConstraint(condition=models.Q(email=Lower("email")), name="email_is_lower")
        ]

    @property
    def is_active(self) -> bool:  # type: ignore[override]
        """Whether the user can log in."""
        return self.evaluation_id is None

    @property
    def display_name(self) -> str:
        return self.name or self.email.partition("@")[0]

    @property
    def can_create_workspaces(self) -> bool:
        return self.is_superuser or settings.ONNIE_ALLOW_WORKSPACE_CREATION

    def get_local_date(self, timestamp: datetime | None = None) -> date:
        """Return the date of `moment` (default: now) in the user's time zone."""
        return timezone.localdate(timestamp, ZoneInfo(self.time_zone))


class Workspace(Versioned):
    name = models.CharField(max_length=100)
    onnie_md = build_onnie_md_field()
    history = build_history("workspaces_workspace_history")
    restorable_fields = ("onnie_md",)

    class Meta:
        db_table = "workspaces_workspaces"

    def __str__(self) -> str:
        return self.name

    @property
    def workspace_id(self) -> UUID:  # type: ignore[override]
        return self.id


class Role(models.TextChoices):
    VIEWER = "viewer"
    MEMBER = "member"
    EDITOR = "editor"
    ADMIN = "admin"


@dataclass(frozen=True)
class BotContext:
    """Identifies the bot run that acts with a member's permissions."""

    bot_id: UUID | None
    execution_id: UUID
    unattended: bool = False
    can_delegate: bool = False
    # A Task run with text by other authors: it has a plain member's permissions and no waivers.
    is_restricted: bool = False
    is_approved: bool = False  # The owner approved the current call, which lifts the restriction.


class Member(Entity):
    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False)
    role = models.CharField(max_length=10, choices=Role)
    compact_at = models.DateTimeField(
        default=get_next_compaction_time,
        editable=False,
        help_text="When their memory is next compacted.",
    )
    # Not stored. A run sets it, so that its writes record the bot that acted for this member.
    bot_context: BotContext | None = None

    class Meta:
        db_table = "workspaces_members"
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="member_once")]

    def __str__(self) -> str:
        return self.user.display_name

    @property
    def via_bot_id(self) -> UUID | None:
        return self.bot_context.bot_id if self.bot_context else None

    @property
    def is_restricted(self) -> bool:
        return bool(self.bot_context and self.bot_context.is_restricted)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_editor(self) -> bool:
        """Admins are editors too."""
        return self.role in (Role.EDITOR, Role.ADMIN)

    @property
    def can_write(self) -> bool:
        """Whether the member may write anything that the workspace shares."""
        return self.role != Role.VIEWER

    def require_writer(self) -> None:
        if not self.can_write:
            raise ReadOnlyRoleError


class Invitation(Entity):
    """A single-use link to join a workspace. Only the digest of its secret is stored."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False)
    invited_by = models.ForeignKey(Member, DO_NOTHING, db_constraint=False)
    role = models.CharField(max_length=10, choices=Role)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    class Meta:
        db_table = "workspaces_invitations"

    def __str__(self) -> str:
        return f"Invitation as {self.role}"


class ApiToken(Entity):
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False)
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)

    class Meta:
        db_table = "workspaces_api_tokens"
