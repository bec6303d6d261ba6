from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models.accounts import User, Workspace, build_onnie_md_field
from workspaces.models.base import (
    Entity,
    Item,
    build_history,
    build_trash_index,
    build_untrashed_index,
)

MAX_PAGE_BYTES = 2**20
MAX_PAGE_DEPTH = 32  # A top-level page has depth 1.


class Visibility(models.TextChoices):
    WORKSPACE = "workspace"
    PRIVATE = "private"


class Project(Item):
    name = models.CharField(max_length=100)
    visibility = models.CharField(
        max_length=10, choices=Visibility, default=Visibility.WORKSPACE, db_default="workspace"
    )
    onnie_md = build_onnie_md_field()
    history = build_history("workspaces_project_history")
    child_relations = ("pages", "tables", "tasks", "templates", "files")
    restorable_fields = ("name", "onnie_md")

    class Meta:
        db_table = "workspaces_projects"
        constraints = [
            models.UniqueConstraint(fields=["workspace", "id"], name="project_in_workspace")
        ]
        indexes = [
            models.Index(
                fields=["workspace", "id"],
                condition=models.Q(visibility="private"),
                name="private_projects",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_private(self) -> bool:
        return self.visibility == Visibility.PRIVATE


class ProjectMember(Entity):
    """Grants access to a project while it is private. Deleted with the workspace membership."""

    workspace = models.ForeignKey(
        Workspace, DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    project = models.ForeignKey(Project, DO_NOTHING, db_constraint=False, related_name="members")
    user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )

    class Meta:
        db_table = "workspaces_project_members"
        constraints = [
            models.UniqueConstraint(fields=["user", "project"], name="project_member_once")
        ]


class AccessEvent(Entity):
    """An entry in a project's access log. Its policies permit no update and no deletion."""

    class Action(models.TextChoices):
        MADE_PRIVATE = "made_private", "made the project private"
        MADE_VISIBLE = "made_visible", "made the project visible to the workspace"
        ADDED = "added", "added"
        REMOVED = "removed", "removed"
        LEFT = "left", "left the project"
        TOOK_OVER = "took_over", "took over the project, which had no members"

    project = models.ForeignKey(
        Project, DO_NOTHING, db_constraint=False, related_name="access_events"
    )
    action = models.CharField(max_length=20, choices=Action)
    # User ids with no foreign key, so that the entry outlives a deleted account.
    actor_id = models.UUIDField()
    user_id = models.UUIDField(null=True, help_text="Who was added or removed.")

    class Meta:
        db_table = "workspaces_access_events"


class ProjectItem(Item):
    """An item that can belong to a project, and is then trashed and restored with it."""

    project = models.ForeignKey(
        Project, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="%(class)ss"
    )

    class Meta:
        abstract = True


def validate_page_size(text: str) -> None:
    if (size_bytes := len(text.encode())) > MAX_PAGE_BYTES:
        raise ValidationError(f"A page can be at most 1 MB. This one is {size_bytes:,} bytes.")


class Page(ProjectItem):
    title = models.CharField(max_length=200)
    body = models.TextField("text", blank=True, validators=[validate_page_size])
    # A subpage is always in its parent's project. A key enforces it, and a trigger moves subtrees.
    parent = models.ForeignKey(
        "self", DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="subpages"
    )
    history = build_history("workspaces_page_history")
    child_relations = ("subpages",)
    restorable_fields = ("title", "body")

    class Meta:
        db_table = "workspaces_pages"
        indexes = [
            build_untrashed_index("recent_pages", "-updated_at", include=["project"]),
            build_trash_index("trashed_pages"),
            models.Index(fields=["workspace", "created_at", "id"], name="pages_in_order"),
        ]

    def __str__(self) -> str:
        return self.title
