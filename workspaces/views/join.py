from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from workspaces.access import access_invitation, filter_user_memberships
from workspaces.actions.accounts import create_account
from workspaces.actions.members import accept_invitation
from workspaces.auth.authentication import get_authenticated_user
from workspaces.core.errors import ConflictError
from workspaces.models import Invitation
from workspaces.views.forms import JoinForm


@login_not_required
@never_cache
def join_workspace(request: HttpRequest, secret: str) -> HttpResponse:
    handler = _join_as_existing_user if request.user.is_authenticated else _join_as_new_user
    try:
        return handler(request, access_invitation(secret), secret)
    except Http404:
        return render(request, "account/invitation_invalid.html", status=404)


def _join_as_existing_user(
    request: HttpRequest, invitation: Invitation, secret: str
) -> HttpResponse:
    user = get_authenticated_user(request)
    if request.method == "POST":
        return redirect("new_chat", accept_invitation(user=user, secret=secret).workspace_id)
    is_member = filter_user_memberships(user).filter(workspace_id=invitation.workspace_id).exists()
    return render(
        request, "account/accept.html", {"invitation": invitation, "is_member": is_member}
    )


def _join_as_new_user(request: HttpRequest, invitation: Invitation, secret: str) -> HttpResponse:
    form = JoinForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            with transaction.atomic():  # Roll back the account if the invitation was just used.
                user = create_account(**form.cleaned_data, is_verified=False)
                member = accept_invitation(user=user, secret=secret)
        except ConflictError as error:
            form.add_error("email", error)
        else:
            login(request, user)
            return redirect("new_chat", member.workspace_id)
    return render(request, "account/join.html", {"invitation": invitation, "form": form})
