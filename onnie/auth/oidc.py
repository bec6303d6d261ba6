from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.contrib.auth.decorators import login_not_required
from django.db import connection, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import resolve, reverse

from workspaces.actions.accounts import create_account, mark_email_verified
from workspaces.actions.members import accept_invitation
from workspaces.db.slow_requests import release_connection
from workspaces.models import User

SIGN_IN_FAILED_MESSAGE = "The provider did not sign you in, or could not be reached. Try again."


def _render_denial(request: HttpRequest, reason: str) -> HttpResponse:
    return render(request, "account/sso_denied.html", {"reason": reason}, status=403)


def _wrap_allauth_view(name: str) -> Any:
    @login_not_required
    def view(request: HttpRequest, provider_id: str) -> HttpResponse:
        from allauth.socialaccount.providers.openid_connect import views

        try:
            with release_connection():
                response: HttpResponse = getattr(views, name)(request, provider_id)
        except ImmediateHttpResponse as error:
            return error.response  # type: ignore[no-any-return]
        except OSError:  # The base class of the requests library's exceptions.
            return _render_denial(request, SIGN_IN_FAILED_MESSAGE)
        return response

    return view


log_in, callback = _wrap_allauth_view("login"), _wrap_allauth_view("callback")


class OidcAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    """A linked identity logs in. Others need a verified e-mail, and an account or invitation."""

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        sociallogin.state["process"] = "login"
        if sociallogin.is_existing:
            return
        verified_emails = [
            entry.email.lower() for entry in sociallogin.email_addresses if entry.verified
        ]
        if not verified_emails:
            self._deny_login(request, "The provider has not verified your e-mail address.")
        if user := User.objects.filter(email=verified_emails[0]).first():
            mark_email_verified(user)
        else:
            user = self._create_invited_user(request, sociallogin, verified_emails[0])
        sociallogin.connect(request, user)

    def get_requests_session(self) -> Any:
        if not connection.in_atomic_block:
            connection.close()  # Release it to the pool while allauth calls the provider.
        return super().get_requests_session()

    def on_authentication_error(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        self._deny_login(request, SIGN_IN_FAILED_MESSAGE)

    def _create_invited_user(self, request: HttpRequest, sociallogin: Any, email: str) -> User:
        name = str(sociallogin.account.get_provider_account().get_user_data().get("name") or "")
        try:
            if (next_match := resolve(sociallogin.state.get("next") or "/")).url_name != "join":
                raise Http404
            with transaction.atomic():
                user = create_account(email=email, password=None, name=name[:100])
                member = accept_invitation(user=user, secret=next_match.kwargs["secret"])
        except Http404:
            reason = f"{email} has no account here. Ask an admin for an invitation."
            self._deny_login(request, reason)
        sociallogin.state["next"] = reverse("new_chat", args=[member.workspace_id])
        return user

    def _deny_login(self, request: HttpRequest, reason: str) -> NoReturn:
        raise ImmediateHttpResponse(_render_denial(request, reason))
