from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxLengthValidator, RegexValidator
from django.db import models
from django.urls import reverse

from workspaces.models import Item
from workspaces.models.accounts import MAX_ONNIE_MD_CHARACTERS
from workspaces.models.base import build_history

MAX_KEYWORDS = 100


class Skill(Item):
    """Instructions that are added to a chat when a message contains one of `keywords`."""

    key = models.CharField(
        max_length=64,
        blank=True,
        validators=[RegexValidator(r"^[\w.-]+\Z", "Use letters, digits and hyphens.")],
        help_text="What a bot's list of skills calls it. By default it is made from the name.",
    )
    name = models.CharField(max_length=100)
    description = models.CharField(max_length=1024, blank=True)
    keywords = ArrayField(
        models.CharField(max_length=100),
        size=MAX_KEYWORDS,
        default=list,
        blank=True,
        help_text="Words or phrases, parted by commas. Letter case and accents do not matter.",
    )
    body = models.TextField(blank=True, validators=[MaxLengthValidator(MAX_ONNIE_MD_CHARACTERS)])
    history = build_history("engine_skill_history")
    is_editor_only = True
    restorable_fields = ("name", "description", "keywords", "body")

    class Meta:
        db_table = "engine_skills"
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "key"],
                condition=models.Q(trashed_at=None),
                name="skill_key_once",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:engine_skill_change", args=[self.id])
