from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import Q, QuerySet
from django.urls import reverse

from engine.models.connections import Variant
from workspaces.core.text import truncate_text
from workspaces.models import Item, Task
from workspaces.models.accounts import MAX_ONNIE_MD_CHARACTERS
from workspaces.models.base import build_history
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS, EntityKind

MAX_ALLOWLIST_SIZE = 500
DEFAULT_RECORD_APPROVAL_THRESHOLD = 5
BOT_UNAVAILABLE_MESSAGE = (
    "This chat's bot has been deleted or switched off. Start a new chat to continue."
)


class Bot(Item):
    name = models.CharField(max_length=100)
    avatar = models.CharField(max_length=16, blank=True, help_text="An emoji, or a letter or two.")
    purpose = models.CharField(
        max_length=200,
        blank=True,
        help_text="Onnie AI picks a bot by this. By default it is the start of the instructions.",
    )
    onnie_md = models.TextField(
        "instructions (onnie_md)",
        blank=True,
        validators=[MaxLengthValidator(MAX_ONNIE_MD_CHARACTERS)],
    )
    is_superagent = models.BooleanField(default=False)
    is_active = models.BooleanField("active", default=True)
    # Null allows all tools or skills.
    allowed_tools = ArrayField(
        models.CharField(max_length=64), size=MAX_ALLOWLIST_SIZE, null=True, blank=True
    )
    allowed_skills = ArrayField(
        models.CharField(max_length=64), size=MAX_ALLOWLIST_SIZE, null=True, blank=True
    )
    accept_delegated_work = models.BooleanField("accepts Tasks", default=False)
    default_model_variant = models.CharField(
        "model variant", max_length=10, choices=Variant, default=Variant.STANDARD
    )
    record_approval_threshold = models.PositiveIntegerField(
        "records changed without approval",
        default=DEFAULT_RECORD_APPROVAL_THRESHOLD,
        db_default=DEFAULT_RECORD_APPROVAL_THRESHOLD,
        help_text="A call that changes more records than this shows them and waits for approval. "
        "A deletion always does.",
    )
    history = build_history("engine_bot_history")
    is_editor_only = True
    child_relations = ("tasks",)
    restorable_fields = (
        *("name", "avatar", "purpose", "is_active", "allowed_tools", "allowed_skills"),
        *("accept_delegated_work", "default_model_variant", "record_approval_threshold"),
        "onnie_md",
    )

    class Meta:
        db_table = "engine_bots"
        constraints = [
            # A trigger prevents deleting or demoting the Superagent.
            models.UniqueConstraint(
                fields=["workspace"], condition=Q(is_superagent=True), name="one_superagent"
            ),
            models.UniqueConstraint(fields=["workspace", "id"], name="bot_in_workspace"),
            models.CheckConstraint(
                condition=Q(is_superagent=False)
                | Q(is_active=True, trashed_at=None, allowed_tools=None),
                name="superagent_unrestricted",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("bot", args=[self.workspace_id, self.id])

    @property
    def description(self) -> str:
        return self.purpose or truncate_text(
            " ".join(self.onnie_md[:400].replace("#", "").split()), 200
        )

    @property
    def is_available(self) -> bool:
        return self.is_active and not self.trashed_at

    @property
    def accepts_tasks(self) -> bool:
        return self.accept_delegated_work and self.is_available

    @property
    def tasks(self) -> QuerySet[Task]:
        return Task.objects.filter(assignee_bot_id=self.id)


ENTITY_KINDS[BOT_TYPE] = EntityKind(BOT_TYPE, "bot", Bot, "name")
