from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from workspaces.actions import members
from workspaces.admin.base import ScopedAdmin
from workspaces.admin.site import site
from workspaces.models import Invitation, Member
from workspaces.views.one_time_secrets import consume_secret, redirect_with_secret


@admin.register(Member, site=site)
class MemberAdmin(ScopedAdmin):
    """Who belongs to the workspace, and in which role."""

    is_admin_only = True
    fields = ["email", "workspace", "role"]
    readonly_fields = ["email"]
    list_display = ["name", "email", "role", "workspace"]
    list_select_related = ["user", "workspace"]
    search_fields = ["user__name", "user__email"]
    ordering = ["user__email"]
    deletion_message = "They lose access at once. Their chats stay closed to everyone else."

    def name(self, member: Member) -> str:
        return str(member)

    @admin.display(description="E-mail")
    def email(self, member: Member) -> str:
        return member.user.email

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_item(
        self, actor: Member, item: Member, fields: dict[str, Any], *, is_new: bool
    ) -> Member:
        return members.set_role(actor=actor, member_id=item.id, **fields)

    def delete_item(self, actor: Member, item: Member) -> None:
        members.remove_member(actor=actor, member_id=item.id)

    def response_change(self, request: HttpRequest, obj: Member) -> HttpResponse:
        if obj.user_id != request.user.pk or obj.is_admin:
            return super().response_change(request, obj)
        messages.success(request, f"Your role is now {obj.role}.")
        return redirect("members", obj.workspace_id)

    def response_delete(self, request: HttpRequest, obj_display: str, obj_id: Any) -> HttpResponse:
        if any(member.id == obj_id for member in self.get_memberships(request)):
            return redirect("home")
        return super().response_delete(request, obj_display, obj_id)


@admin.register(Invitation, site=site)
class InvitationAdmin(ScopedAdmin):
    """Links that each let one person in."""

    is_admin_only = True
    fields = ["workspace", "role"]
    list_display = ["__str__", "workspace", "invited_by", "expires_at"]
    list_select_related = ["workspace", "invited_by__user"]
    ordering = ["-created_at"]
    deletion_message = "Its link becomes invalid."

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).filter(expires_at__gt=timezone.now())

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_item(
        self, actor: Member, item: Any, fields: dict[str, Any], *, is_new: bool
    ) -> Invitation:
        invitation, item.secret = members.create_invitation(actor=actor, **fields)
        return invitation

    def delete_item(self, actor: Member, item: Invitation) -> None:
        members.revoke_invitation(actor=actor, invitation_id=item.id)

    def response_add(self, request: HttpRequest, obj: Any, *_: Any) -> HttpResponse:
        link = request.build_absolute_uri(reverse("join", args=[obj.secret]))
        changelist_url = reverse("admin:workspaces_invitation_changelist")
        return redirect_with_secret(request, link, changelist_url)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        render_changelist = super().changelist_view
        return consume_secret(
            request, lambda secret: render_changelist(request, {"secret": secret})
        )
