"""Sign-in through an OpenID Connect provider, and password reset by e-mail."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest


def get_sign_in_options(request: HttpRequest) -> dict[str, Any]:
    sso_name = settings.ONNIE_OIDC_URL and settings.ONNIE_OIDC_NAME
    return {"sends_email": settings.SENDS_EMAIL, "sso_name": sso_name}
