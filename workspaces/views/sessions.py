"""The three views of django-allauth that Onnie uses."""

from typing import Any

from allauth.account import views as allauth
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from workspaces.auth.authentication import InvitationOnlyAdapter, get_authenticated_user
from workspaces.realtime.event_loop import recheck_sockets
from workspaces.views.forms import ChangePasswordForm, LogInForm


class AccountAdapter(InvitationOnlyAdapter):
    error_messages = InvitationOnlyAdapter.error_messages | {
        "email_password_mismatch": "The e-mail or the password is wrong.",
        "too_many_login_attempts": "Too many failed attempts. Try again in 5 minutes.",
        "enter_current_password": "This is not your current password.",
    }


class LoginView(allauth.LoginView):  # type: ignore[misc]
    form_class = LogInForm


class LogoutView(allauth.LogoutView):  # type: ignore[misc]
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated:
            recheck_sockets(get_authenticated_user(request).id)
        response: HttpResponse = super().post(request, *args, **kwargs)
        response["Clear-Site-Data"] = '"storage"'  # Deletes unsent drafts.
        return response


class ChangePasswordView(allauth.PasswordChangeView):  # type: ignore[misc]
    form_class = ChangePasswordForm

    def get_default_success_url(self) -> str:
        return reverse("home")

    def form_valid(self, form: ChangePasswordForm) -> HttpResponse:
        response: HttpResponse = super().form_valid(form)
        recheck_sockets(form.user.id)
        return response
