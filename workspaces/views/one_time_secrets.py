"""Passes a new secret across a redirect, so that a reload neither shows it nor creates another.

It is stored in a cookie, because the session would write it to the database.
"""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

COOKIE_NAME = "onnie_shown_once"
MAX_AGE_SECONDS = 60


def redirect_with_secret(request: HttpRequest, secret: str, url: str = "") -> HttpResponse:
    response = redirect(url or request.path)
    response.set_signed_cookie(
        COOKIE_NAME,
        secret,
        salt=str(request.user.pk),
        max_age=MAX_AGE_SECONDS,
        path=url or request.path,
        secure=request.is_secure(),
        httponly=True,
        samesite="Strict",
    )
    return response


def render_with_secret(
    request: HttpRequest, template: str, context: dict[str, Any]
) -> HttpResponse:
    return consume_secret(
        request, lambda secret: render(request, template, {**context, "secret": secret})
    )


def consume_secret(
    request: HttpRequest, build_response: Callable[[str | None], HttpResponse]
) -> HttpResponse:
    secret = request.get_signed_cookie(
        COOKIE_NAME, None, salt=str(request.user.pk), max_age=MAX_AGE_SECONDS
    )
    response = build_response(secret)
    if secret:
        response.delete_cookie(COOKIE_NAME, path=request.path)
    return response
