from django.core.exceptions import BadRequest
from django.http import HttpRequest

from workspaces.api.audit import AuditFilter
from workspaces.audit_queries import filter_audit_entries, list_audit_actors
from workspaces.models import AuditAction, Member
from workspaces.views.base import PAGE_SIZE, Context, workspace_view


@workspace_view("workspace/audit_log.html")
def show_audit_log(request: HttpRequest, member: Member) -> Context:
    actors = list_audit_actors(member)
    if not (filters := AuditFilter(data=request.GET, context={"member": member})).is_valid():
        raise BadRequest(f"Invalid audit log filter: {', '.join(filters.errors)}.")
    entries = list(filter_audit_entries(member, **filters.validated_data)[: PAGE_SIZE + 1])
    return {
        "rows": [(entry, AuditAction(entry.action).label) for entry in entries[:PAGE_SIZE]],
        "next_before": entries[PAGE_SIZE - 1].id if len(entries) > PAGE_SIZE else None,
        "actors": actors,
        "actions": AuditAction.choices,
    }
