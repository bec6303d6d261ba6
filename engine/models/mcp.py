import json
from urllib.parse import urlsplit

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import DO_NOTHING

from engine.models.base import UserOwned
from workspaces.core.secrets import decrypt_secret, encrypt_secret
from workspaces.models import Entity, Workspace


class McpServer(Entity):
    """`name` and `url` are immutable, because approvals and waivers depend on them."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    name = models.CharField(
        max_length=20,
        validators=[RegexValidator(r"^[a-z][a-z0-9-]*\Z", "Use a to z, digits and hyphens.")],
        help_text="The prefix of its tools.",
    )
    host = models.CharField(max_length=300)
    # Encrypted, since a URL can contain an API key.
    encrypted_url = models.TextField()
    encrypted_headers = models.TextField(blank=True)
    # JSON as text: jsonb would reorder the schemas' keys.
    encoded_tools = models.TextField(default="[]")
    listed_at = models.DateTimeField()

    class Meta:
        db_table = "engine_mcp_servers"
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="server_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def url(self) -> str:
        return decrypt_secret(self.encrypted_url)

    @url.setter
    def url(self, url: str) -> None:
        self.encrypted_url, self.host = encrypt_secret(url), urlsplit(url).netloc.rpartition("@")[2]

    @property
    def headers(self) -> dict[str, str]:
        return dict(json.loads(decrypt_secret(self.encrypted_headers) or "{}"))

    @headers.setter
    def headers(self, headers: dict[str, str]) -> None:
        self.encrypted_headers = encrypt_secret(json.dumps(headers))

    @property
    def tools(self) -> list[dict[str, object]]:
        return list(json.loads(self.encoded_tools))


class Waiver(Entity, UserOwned):
    """A user's permission to call one tool of `server` without an approval request."""

    server = models.ForeignKey(McpServer, DO_NOTHING, db_constraint=False)
    tool = models.CharField(max_length=64)

    class Meta:
        db_table = "engine_waivers"
        constraints = [
            models.UniqueConstraint(fields=["user", "server", "tool"], name="waived_once")
        ]
