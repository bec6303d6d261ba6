from contextlib import suppress
from typing import Any

import kombu.exceptions
from allauth.core import ratelimit
from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import PasswordResetConfirmView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse_lazy

from onnie.auth.tasks import mail_reset_link
from workspaces.actions.accounts import mark_email_verified
from workspaces.models import User
from workspaces.realtime.event_loop import recheck_sockets


class EmailForm(forms.Form):
    email = forms.EmailField(
        label="E-mail", widget=forms.EmailInput({"autocomplete": "username", "autofocus": True})
    )


@login_not_required
def request_reset_link(request: HttpRequest) -> HttpResponse:
    """The response is the same whether or not the account exists."""
    if not settings.SENDS_EMAIL:
        raise Http404
    form = EmailForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        email = form.cleaned_data["email"].lower()
        if rate_limit_response := ratelimit.consume_or_429(
            request, action="reset_password", key=email
        ):
            return rate_limit_response  # type: ignore[no-any-return]
        user = User.objects.filter(email=email).first()
        # An SSO-only user must lose access when the provider's account is removed.
        if user and user.has_usable_password():
            with suppress(kombu.exceptions.OperationalError):
                mail_reset_link.delay(str(user.id))
    return render(request, "account/reset.html", {"form": form})


class SetPasswordView(PasswordResetConfirmView):
    template_name = "account/set_password.html"
    success_url = reverse_lazy("home")
    post_reset_login = True

    def form_valid(self, form: Any) -> HttpResponse:
        mark_email_verified(form.user)
        response = super().form_valid(form)
        recheck_sockets(form.user.id)
        return response
