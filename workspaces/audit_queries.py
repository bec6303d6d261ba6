"""Reading the audit log, which only admins may do."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Case, CharField, F, OuterRef, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.shortcuts import get_object_or_404

from workspaces.access import require_role
from workspaces.models import AuditEntry, Member, Role
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS


def filter_audit_entries(
    member: Member,
    *,
    actor: str = "",
    action: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
    before: UUID | None = None,
) -> QuerySet[AuditEntry]:
    """Return the entries newest first, annotated with `via_bot` and `target_name`."""
    entries = _filter_workspace_entries(member)
    if before:
        timestamp = get_object_or_404(entries, pk=before).created_at
        entries = entries.filter(created_at__lte=timestamp)
        entries = entries.exclude(created_at=timestamp, id__gte=before)
    lookups = {
        "actor": actor.lower(),
        "action": action,
        "created_at__gte": since,
        "created_at__lte": until,
    }
    entries = entries.filter(**{name: value for name, value in lookups.items() if value})
    return entries.order_by("-created_at", "-id").annotate(
        via_bot=Case(When(via_bot_id__isnull=False, then=_build_bot_name("via_bot_id"))),
        target_name=Case(
            When(target="", target_id__isnull=False, then=_build_bot_name("target_id")),
            default=F("target"),
        ),
    )


def list_audit_actors(member: Member) -> list[str]:
    """Return every `actor` in the log, former members included."""
    actors = _filter_workspace_entries(member).values_list("actor", flat=True)
    return list(actors.order_by("actor").distinct())


def _filter_workspace_entries(member: Member) -> QuerySet[AuditEntry]:
    require_role(member, Role.ADMIN)
    return AuditEntry.objects.filter(workspace=member.workspace_id)


def _build_bot_name(id_column: str) -> Any:
    bots = ENTITY_KINDS[BOT_TYPE].model.objects.filter(pk=OuterRef(id_column))
    return Coalesce(Subquery(bots.values("name")), Value("a deleted bot"), output_field=CharField())
