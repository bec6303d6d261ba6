"""The instance's models. They belong to the operator, not to a workspace."""

from django.db import models
from django.db.models import DO_NOTHING

from workspaces.core.secrets import decrypt_secret, encrypt_secret
from workspaces.models import Entity, Tier


class Variant(models.TextChoices):
    STANDARD = "standard"
    HIGH = "high"


class ModelConnection(Entity):
    name = models.SlugField(unique=True)
    base_url = models.CharField(max_length=500)
    api = models.CharField(
        max_length=10, choices=[("chat", "Chat Completions"), ("responses", "Responses")]
    )
    encrypted_key = models.TextField(blank=True)

    class Meta:
        db_table = "engine_model_connections"

    @property
    def api_key(self) -> str:
        return decrypt_secret(self.encrypted_key)

    @api_key.setter
    def api_key(self, key: str) -> None:
        self.encrypted_key = encrypt_secret(key)


class ModelSlot(Entity):
    """The model that serves one tier and variant."""

    tier = models.CharField(max_length=10, choices=Tier)
    variant = models.CharField(max_length=10, choices=Variant)
    connection = models.ForeignKey(ModelConnection, DO_NOTHING, db_constraint=False)
    model = models.CharField(max_length=200)
    calls_tools = models.BooleanField(default=True)
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    # Credits per million tokens. If unset, the genai-prices catalog applies.
    input_price = models.DecimalField(max_digits=12, decimal_places=6, null=True, blank=True)
    cached_price = models.DecimalField(max_digits=12, decimal_places=6, null=True, blank=True)
    output_price = models.DecimalField(max_digits=12, decimal_places=6, null=True, blank=True)

    class Meta:
        db_table = "engine_model_slots"
        constraints = [models.UniqueConstraint(fields=["tier", "variant"], name="slot_once")]
