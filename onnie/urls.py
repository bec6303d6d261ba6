from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import include, path
from django.views.defaults import page_not_found
from drf_spectacular.views import SpectacularJSONAPIView

from engine.admin import site
from onnie.api_docs import CachedSchemaGenerator, show_api_docs
from onnie.diagnostics.health import check_health, export_metrics

urlpatterns = [
    path("api/v1/", include("engine.api.urls")),
    path("api/v1/", include("memory.api")),
    path("api/v1/", include("workspaces.api.urls")),
    path(
        "api/v1/schema/",
        SpectacularJSONAPIView.as_view(generator_class=CachedSchemaGenerator),
        name="schema",
    ),
    path("admin/", site.urls),
    path("api/docs/", show_api_docs, name="api_docs"),
    path("healthz", check_health),
    path("metrics", export_metrics),
    path("", include("onnie.auth.urls")),
    path("setup/<str:token>/", include("onnie.setup.first_run.urls")),
    path("", include("engine.urls")),
    path("", include("memory.views")),
    path("", include("workspaces.urls")),
]


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": "Not found."}, status=404)
    return page_not_found(request, exception)


handler404 = handle_not_found
