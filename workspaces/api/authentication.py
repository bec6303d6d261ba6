from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from workspaces.auth.authentication import get_bearer_secret
from workspaces.models import User


class BearerAuthentication(BaseAuthentication):
    """Uses the user that IdentityMiddleware resolved from the token. Needs no CSRF check."""

    def authenticate(self, request: Request) -> tuple[User, None] | None:
        if get_bearer_secret(request) is None:
            return None
        if not isinstance(user := request.identity, User):  # type: ignore[attr-defined]
            raise exceptions.AuthenticationFailed("This token is unknown or was revoked.")
        return user, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
