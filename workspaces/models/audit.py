from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models.accounts import Workspace
from workspaces.models.base import Entity

OPERATOR_ACTOR = "operator"


class AuditAction(models.TextChoices):
    SIGN_IN_SUCCEEDED = "sign_in.succeeded", "Signed in"
    SIGN_IN_FAILED = "sign_in.failed", "Failed to sign in"
    INVITATION_CREATED = "invitation.created", "Created an invitation"
    INVITATION_REVOKED = "invitation.revoked", "Revoked an invitation"
    INVITATION_ACCEPTED = "invitation.accepted", "Accepted an invitation"
    MEMBER_ADDED = "member.added", "Added a member"
    MEMBER_ROLE_CHANGED = "member.role_changed", "Changed a role"
    MEMBER_REMOVED = "member.removed", "Removed a member"
    MEMBER_LEFT = "member.left", "Left the workspace"
    BOT_CREATED = "bot.created", "Created a bot"
    BOT_UPDATED = "bot.updated", "Changed a bot"
    BOT_TRASHED = "bot.trashed", "Moved a bot to the trash"
    BOT_RESTORED = "bot.restored", "Restored a bot"
    BOT_DELETED = "bot.deleted", "Deleted a bot permanently"
    MCP_SERVER_ADDED = "mcp_server.added", "Added an MCP server"
    MCP_SERVER_UPDATED = "mcp_server.updated", "Refreshed an MCP server"
    MCP_SERVER_REMOVED = "mcp_server.removed", "Removed an MCP server"
    BUDGET_SET = "budget.set", "Set a budget"
    BUDGET_REMOVED = "budget.removed", "Removed a budget"
    TOKEN_CREATED = "token.created", "Created an API token"
    TOKEN_REVOKED = "token.revoked", "Revoked an API token"


class AuditEntry(Entity):
    """Append-only. Its ids are not foreign keys, so that it outlives its actor and its target."""

    workspace = models.ForeignKey(
        Workspace, DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    action = models.CharField(max_length=40)  # An AuditAction. A new one needs no migration.
    actor_id = models.UUIDField(null=True)  # A user's id, or null for the operator.
    actor = models.CharField(max_length=254)  # That user's e-mail address, or OPERATOR_ACTOR.
    via_bot_id = models.UUIDField(null=True)
    target_id = models.UUIDField(null=True)
    # Empty for a bot whose name may come from a chat. Readers then look up its current name.
    target = models.CharField(max_length=254, blank=True)
    details = models.TextField(blank=True)

    class Meta:
        db_table = "workspaces_audit_entries"
        indexes = [
            models.Index(fields=["workspace", *prefix, "created_at", "id"], name=name)
            for name, prefix in [
                ("audit_by_time", []),
                ("audit_by_actor", ["actor"]),
                ("audit_by_action", ["action"]),
            ]
        ]
