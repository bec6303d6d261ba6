"""Records sign-ins in the audit log. `OnnieConfig.ready` connects these receivers."""

from typing import Any

from django.contrib.auth.signals import user_logged_in, user_login_failed
from django.dispatch import receiver
from django.http import HttpRequest

from workspaces.actions.audit import record_account_entry
from workspaces.models import AuditAction, User

METHODS_BY_URL_NAME: dict[str | None, str] = {
    "account_login": "password",
    "openid_connect_callback": "single sign-on",
    "join": "invitation",
    "set_password": "password reset link",
}


@receiver(user_logged_in)
def record_sign_in(request: HttpRequest, user: User, **_: Any) -> None:
    url_name = request.resolver_match.url_name if request.resolver_match else None
    method = METHODS_BY_URL_NAME.get(url_name, "")
    record_account_entry(user, AuditAction.SIGN_IN_SUCCEEDED, details=method)


@receiver(user_login_failed)
def record_failed_sign_in(credentials: dict[str, str], **_: Any) -> None:
    """An unknown address is not recorded: no workspace owns it, and it may be a password."""
    if user := User.objects.filter(email=credentials.get("email", "").lower()).first():
        record_account_entry(user, AuditAction.SIGN_IN_FAILED, details="password")
