from collections.abc import Callable

from django.contrib.auth.models import AnonymousUser
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from workspaces.auth.authentication import authenticate_request
from workspaces.db.slow_requests import offload_request, open_request_transaction, rerun_on_timeout

MAX_INLINE_BODY_BYTES = 256 * 2**10


class IdentityMiddleware:
    """Runs the view and its rendering in one transaction, as the authenticated user."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        user = authenticate_request(request)
        request.user = user or AnonymousUser()
        request.identity = user  # type: ignore[attr-defined]  # DRF shadows `request.user`.
        if user is None:
            return self.get_response(request)
        with open_request_transaction(user.id):
            if request.content_type == "multipart/form-data" and request.path.startswith("/api/"):
                offload_request("files")
            elif int(request.META.get("CONTENT_LENGTH") or 0) > MAX_INLINE_BODY_BYTES:
                offload_request()
            response = self.get_response(request)
            if response.status_code >= 400:
                transaction.set_rollback(True)
        # Keep private data out of proxy caches, and out of the browser cache after logout.
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> None:
        rerun_on_timeout(exception)
