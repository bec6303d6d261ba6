from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import DO_NOTHING, Q

from workspaces.models.accounts import User, Workspace
from workspaces.models.base import (
    Entity,
    Item,
    build_history,
    build_trash_index,
    build_untrashed_index,
)
from workspaces.models.projects import Project, ProjectItem

MAX_TASK_TEXT_CHARACTERS = 100_000


class TaskStatus(models.TextChoices):
    TODO = "todo", "To do"
    IN_PROGRESS = "in_progress", "In progress"
    NEEDS_INPUT = "needs_input", "Needs input"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN_STATUSES = (TaskStatus.TODO, TaskStatus.IN_PROGRESS, TaskStatus.NEEDS_INPUT)


class Priority(models.TextChoices):
    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


class Tier(models.TextChoices):
    """Which of the instance's models answer a chat or work on a Task."""

    FAST = "fast"
    PRO = "pro"


class AuthoredItem(ProjectItem):
    """Text that a bot run can receive. `workspaces.actions.authorship` writes these fields."""

    # The users and bots that wrote the title and description. Null if they are unknown.
    author_ids = ArrayField(models.UUIDField(), null=True, blank=True, editable=False)
    # The only author of all its text, including a Task's comments and files. Otherwise null.
    sole_author_id = models.UUIDField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True


class Task(AuthoredItem):
    title = models.CharField(max_length=200)
    description = models.TextField(
        blank=True, validators=[MaxLengthValidator(MAX_TASK_TEXT_CHARACTERS)]
    )
    status = models.CharField(max_length=20, choices=TaskStatus, default=TaskStatus.TODO)
    priority = models.CharField(max_length=10, choices=Priority, default=Priority.NORMAL)
    tier = models.CharField(max_length=10, choices=Tier, default=Tier.FAST, db_default="fast")
    due_date = models.DateField(null=True, blank=True)
    creator = models.ForeignKey(User, DO_NOTHING, db_constraint=False, related_name="+")
    assignee_user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="+"
    )
    # Bots belong to the engine app, whose migration adds this foreign key.
    assignee_bot_id = models.UUIDField(null=True, blank=True, db_index=True)
    # The `version` of the template that it was created from.
    template_version = models.UUIDField(null=True, blank=True, editable=False)
    history = build_history("workspaces_task_history")
    child_relations = ("comments", "files")

    class Meta:
        db_table = "workspaces_tasks"
        constraints = [
            models.UniqueConstraint(fields=["workspace", "id"], name="task_in_workspace"),
            models.CheckConstraint(
                condition=Q(assignee_user=None) | Q(assignee_bot_id=None), name="one_assignee"
            ),
        ]
        indexes = [
            build_untrashed_index(
                "board",
                "status",
                "-updated_at",
                include=["project", "assignee_user", "assignee_bot_id"],
            ),
            build_untrashed_index("recent_tasks", "-updated_at", include=["project"]),
            build_trash_index("trashed_tasks"),
            models.Index(fields=["workspace", "created_at", "id"], name="tasks_in_order"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    def filter_parents(self) -> models.QuerySet[Task]:
        parents = Task.objects.filter(child_links__child=self, trashed_at=None)
        return parents.defer("description").order_by("child_links__created_at")

    def filter_children(self) -> models.QuerySet[Task]:
        children = Task.objects.filter(parent_links__parent=self, trashed_at=None)
        return children.defer("description").order_by("parent_links__created_at")


class TaskLink(Entity):
    """Records that a run of `parent` delegated `child`. The links have no cycle.

    Not a column of Task, because its policy shows a link only to readers of both Tasks.
    """

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    parent = models.ForeignKey(
        Task, DO_NOTHING, db_constraint=False, db_index=False, related_name="child_links"
    )
    child = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, related_name="parent_links")

    class Meta:
        db_table = "workspaces_task_links"
        constraints = [models.UniqueConstraint(fields=["parent", "child"], name="linked_once")]


class Comment(Item):
    task = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, related_name="comments")
    author = models.ForeignKey(User, DO_NOTHING, db_constraint=False, related_name="+")
    via_bot_id = models.UUIDField(null=True, blank=True)
    body = models.TextField(validators=[MaxLengthValidator(MAX_TASK_TEXT_CHARACTERS)])

    class Meta:
        db_table = "workspaces_comments"
        indexes = [models.Index(fields=["workspace", "trashed_at"], name="comments_by_workspace")]

    def __str__(self) -> str:
        return f"Comment on {self.task}"

    def get_absolute_url(self) -> str:
        return f"{self.task.get_absolute_url()}#comment-{self.id}"


class Notice(Entity):
    """An entry in one user's Inbox. It stores no text, and is deleted when its cause is undone."""

    class Reason(models.TextChoices):
        ASSIGNED = "assigned", "Assigned to you"
        NEEDS_INPUT = "needs_input", "Needs your answer"
        FINISHED = "finished"
        FAILED = "failed"
        UNASSIGNED = "unassigned", "Unassigned, since its bot was deleted"
        COMMENTED = "commented", "New comment"
        ORPHANED = "orphaned", "A private project has no members"

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False, db_index=False)
    # An `ORPHANED` notice has a `project`, and all others have a `task`.
    task = models.ForeignKey(Task, DO_NOTHING, db_constraint=False, null=True)
    project = models.ForeignKey(
        Project, DO_NOTHING, db_constraint=False, null=True, related_name="+"
    )
    reason = models.CharField(max_length=20, choices=Reason)
    # The cause is either `task_version` or `comment`.
    task_version = models.UUIDField(null=True, db_index=True)
    comment = models.ForeignKey(Comment, DO_NOTHING, db_constraint=False, null=True)
    read_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "workspaces_notices"
        indexes = [
            models.Index(fields=["user", "workspace", "-created_at"], name="inbox"),
            models.Index(fields=["user", "workspace"], condition=Q(read_at=None), name="unread"),
        ]
