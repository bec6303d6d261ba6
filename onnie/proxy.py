from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port

View = Callable[[HttpRequest], HttpResponse]


def public_url_middleware(get_response: View) -> View:
    """Behind a TLS proxy, take the scheme and host from ONNIE_URL instead of proxy headers."""
    public_url = settings.PUBLIC_URL
    if public_url.scheme != "https":
        raise MiddlewareNotUsed

    def middleware(request: HttpRequest) -> HttpResponse:
        request.META["wsgi.url_scheme"] = "https"
        if split_domain_port(request.META.get("HTTP_HOST", ""))[0] in settings.ALLOWED_HOSTS:
            request.META["HTTP_HOST"] = public_url.netloc
        return get_response(request)

    return middleware
