"""Request authentication, by Bearer token or by session cookie."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.contrib.auth import get_user
from django.http import HttpRequest

from workspaces.core.tokens import hash_secret
from workspaces.db.prepared import fetch_instances
from workspaces.models import User


def get_bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def authenticate_request(request: HttpRequest) -> User | None:
    # A token authenticates API and WebSocket requests, but not HTML pages.
    if (secret := get_bearer_secret(request)) is not None and request.path.startswith(
        ("/api/", "/ws/", "/v1/")
    ):
        owners = fetch_instances(User, "WHERE id = onnie.token_owner(%s)", hash_secret(secret))
        return next(iter(owners), None)
    user = get_user(request)
    return user if isinstance(user, User) else None


def get_authenticated_user(request: Any) -> User:
    """Return `request.user` in a view that requires a login."""
    assert isinstance(request.user, User)
    return request.user


class InvitationOnlyAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(
        self, request: HttpRequest, level: int, template: str, *args: Any, **kwargs: Any
    ) -> None:
        # Suppress login and logout messages: the next page already shows that state.
        if "logged_" not in template:
            super().add_message(request, level, template, *args, **kwargs)
