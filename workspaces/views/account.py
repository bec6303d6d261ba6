from uuid import UUID

from django.contrib import messages
from django.contrib.auth import logout
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from workspaces.access import access_member, filter_api_tokens
from workspaces.actions.accounts import (
    create_api_token,
    delete_account,
    rename_account,
    revoke_api_token,
    set_time_zone,
)
from workspaces.auth.authentication import get_authenticated_user
from workspaces.core.errors import format_error
from workspaces.views.forms import TimeZoneForm, build_name_form, get_posted_id
from workspaces.views.one_time_secrets import redirect_with_secret, render_with_secret


def show_account(request: HttpRequest, workspace_id: UUID) -> HttpResponse:
    """Only the sidebar depends on `workspace_id`."""
    user = get_authenticated_user(request)
    member = access_member(user, workspace_id)
    rename_form, token_form = (
        build_name_form(request, "rename", user.name),
        build_name_form(request, "new-token"),
    )
    if rename_form.is_valid():
        rename_account(user=user, name=rename_form.cleaned_data["name"])
        messages.success(request, "Your name is saved.")
        return redirect(request.path)
    time_zone_form = TimeZoneForm(request, user.time_zone)
    if time_zone_form.is_valid():
        set_time_zone(user=user, time_zone=time_zone_form.cleaned_data["time_zone"])
        messages.success(request, "Your time zone is saved.")
        return redirect(request.path)
    if token_form.is_valid():
        _, secret = create_api_token(user=user, name=token_form.cleaned_data["name"])
        return redirect_with_secret(request, secret)
    if request.POST.get("do") == "revoke":
        revoke_api_token(user=user, token_id=get_posted_id(request))
        messages.success(request, "The token is revoked.")
        return redirect(request.path)
    if request.POST.get("do") == "delete":
        return handle_account_deletion(request)
    context = {
        "member": member,
        "rename_form": rename_form,
        "time_zone_form": time_zone_form,
        "new_token": token_form,
        "tokens": filter_api_tokens(user),
    }
    return render_with_secret(request, "account/page.html", context)


def handle_account_deletion(request: HttpRequest) -> HttpResponse:
    try:
        delete_account(user=get_authenticated_user(request), email=request.POST.get("email", ""))
    except ValidationError as error:
        messages.error(request, format_error(error))
        return redirect(request.path)
    logout(request)
    return redirect("account_login")
