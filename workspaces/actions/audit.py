"""Appends to the audit log, in the transaction of the action that it records.

Admins read the log, and nothing can be removed from it. So an entry gets no free text that a chat
or a private project could have supplied, and no secret.
"""

from collections.abc import Iterable
from typing import Any, TypedDict, Unpack
from uuid import UUID

from workspaces.db.transactions import execute_query, open_user_transaction
from workspaces.models import AuditAction, AuditEntry, Member, User
from workspaces.models.audit import OPERATOR_ACTOR
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS


class EntryFields(TypedDict, total=False):
    target_id: UUID | None
    target: str
    details: str


def record_entry(actor: Member, action: AuditAction, **fields: Unpack[EntryFields]) -> None:
    AuditEntry.objects.create(
        workspace_id=actor.workspace_id,
        action=action,
        via_bot_id=actor.via_bot_id,
        **_get_actor_fields(actor.user),
        **fields,
    )


def record_account_entry(user: User, action: AuditAction, **fields: Unpack[EntryFields]) -> None:
    """Record `action` in each workspace of `user`, since a session or a token opens them all."""
    with open_user_transaction(user.id):
        workspace_ids = Member.objects.filter(user=user).values_list("workspace", flat=True)
        entry_fields: dict[str, Any] = {"action": action, **_get_actor_fields(user), **fields}
        AuditEntry.objects.bulk_create(
            AuditEntry(workspace_id=id, **entry_fields) for id in workspace_ids
        )


def record_member_entry(actor: Member, action: AuditAction, member: Member, details: str) -> None:
    record_entry(actor, action, target_id=member.user_id, target=member.user.email, details=details)


def record_bot_entry(actor: Member, action: AuditAction, bot: Any, details: str = "") -> None:
    """Call this before a bot's revisions are deleted, and after its new one is stored."""
    # Undo must be able to remove all text that a tool wrote, so such a name is not copied.
    has_tool_writes = bot.history.filter(via_bot_id__isnull=False).exists()
    name = "" if has_tool_writes else bot.name
    record_entry(actor, action, target_id=bot.id, target=name, details=details)


def record_bot_update(actor: Member, bot: Any, field_names: Iterable[str], note: str = "") -> None:
    """Record the fields of `bot` that changed, with their values unless those are free text."""
    changed_names = set(field_names)
    if "trashed_at" in changed_names:
        action = AuditAction.BOT_TRASHED if bot.trashed_at else AuditAction.BOT_RESTORED
    else:
        action = AuditAction.BOT_UPDATED
    changes = (_format_field(bot, name) for name in bot.restorable_fields if name in changed_names)
    record_bot_entry(actor, action, bot, ", ".join(filter(None, [note, *changes])))


def is_bot(item: object) -> bool:
    return isinstance(item, ENTITY_KINDS[BOT_TYPE].model)


def _format_field(bot: Any, name: str) -> str:
    value = getattr(bot, name)
    if name.startswith("allowed_"):
        return f"{name}: {'all' if value is None else len(value)}"
    if isinstance(value, bool | int) or bot._meta.get_field(name).choices:
        return f"{name}: {str(value).lower()}"
    return name


def _get_actor_fields(user: User) -> dict[str, Any]:
    """The operator's commands borrow a member's identity, and must not be attributed to them."""
    if execute_query("SELECT current_setting('onnie.operator', true)") == [("on",)]:
        return {"actor_id": None, "actor": OPERATOR_ACTOR}
    return {"actor_id": user.id, "actor": user.email}
