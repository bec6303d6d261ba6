from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from workspaces.access import access_member, filter_pending_invitations, filter_workspace_members
from workspaces.actions import members
from workspaces.actions.workspaces import delete_workspace, update_workspace
from workspaces.auth.authentication import get_authenticated_user
from workspaces.core.errors import format_error
from workspaces.models import Member, Role
from workspaces.views.forms import build_name_form, get_posted_id
from workspaces.views.one_time_secrets import redirect_with_secret, render_with_secret


def show_members(request: HttpRequest, workspace_id: UUID) -> HttpResponse:
    member = access_member(get_authenticated_user(request), workspace_id)
    rename_form = build_name_form(request, "rename", member.workspace.name)
    if rename_form.is_valid():
        update_workspace(actor=member, name=rename_form.cleaned_data["name"])
        messages.success(request, "The workspace's name is saved.")
        return redirect(request.path)
    if request.method == "POST" and not rename_form.is_bound:
        try:
            return _handle_action(request, member)
        except ValidationError as error:
            messages.error(request, format_error(error))
            return redirect(request.path)
    workspace_members = list(filter_workspace_members(member))
    context = {
        "member": member,
        "members": workspace_members,
        "is_only_admin": [
            other_member for other_member in workspace_members if other_member.is_admin
        ]
        == [member],
        "roles": Role.choices,
        "invitations": filter_pending_invitations(member).select_related("invited_by__user")
        if member.is_admin
        else None,
        "lifetime": members.INVITATION_LIFETIME,
        "rename_form": rename_form,
    }
    return render_with_secret(request, "workspace/members.html", context)


def _handle_action(request: HttpRequest, actor: Member) -> HttpResponse:
    role = request.POST.get("role", "")
    match request.POST.get("do"):
        case "invite":
            _, secret = members.create_invitation(actor=actor, role=role)
            link = request.build_absolute_uri(reverse("join", args=[secret]))
            return redirect_with_secret(request, link)
        case "revoke":
            members.revoke_invitation(actor=actor, invitation_id=get_posted_id(request))
            messages.success(request, "The invitation is revoked.")
        case "set-role":
            updated_member = members.set_role(
                actor=actor, member_id=get_posted_id(request), role=role
            )
            messages.success(
                request, f"The role of {updated_member.user.display_name} is now {role}."
            )
        case "remove" if get_posted_id(request) != actor.id:
            members.remove_member(actor=actor, member_id=get_posted_id(request))
            messages.success(request, "The member is removed.")
        case "remove":
            members.remove_member(actor=actor, member_id=actor.id)
            return redirect("home")
        case "delete":
            delete_workspace(actor=actor)
            return redirect("home")
        case _:
            raise BadRequest
    return redirect(request.path)
