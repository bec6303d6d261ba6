from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from workspaces.access import get_for_update, require_role
from workspaces.actions.writes import update_item
from workspaces.models import Member, Page, Role, Versioned


@transaction.atomic
def restore_version[V: Versioned](
    *, actor: Member, queryset: QuerySet[V], item_id: UUID, version: UUID
) -> V:
    """Save the fields of `version` as a new version, so the replaced one stays in the history."""
    item = get_for_update(queryset, item_id)
    if not isinstance(item, Page):  # All other restorable texts are instructions for bots.
        require_role(actor, Role.EDITOR, Role.ADMIN)
    revision = get_object_or_404(item.history, version=version)  # type: ignore[attr-defined]
    return update_item(
        actor, item, {name: getattr(revision, name) for name in item.restorable_fields}
    )
