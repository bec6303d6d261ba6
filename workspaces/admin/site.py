from typing import Any

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, reverse

from workspaces.access import filter_user_memberships
from workspaces.auth.authentication import get_authenticated_user
from workspaces.models import Member
from workspaces.views.parameters import get_uuid_parameter


def get_editor_memberships(request: HttpRequest) -> list[Member]:
    """Return the user's editor and admin memberships. Superuser status grants nothing here."""
    if "_memberships" not in vars(request):
        members = filter_user_memberships(get_authenticated_user(request))
        vars(request)["_memberships"] = [member for member in members if member.is_editor]
    return vars(request)["_memberships"]  # type: ignore[no-any-return]


def get_current_membership(request: HttpRequest) -> Member:
    """Return the membership in the workspace whose Settings link the user last followed."""
    requested_id = request.GET.get("workspace") or request.session.get("settings_of")
    members = get_editor_memberships(request)
    return next(
        (membership for membership in members if str(membership.workspace_id) == requested_id),
        members[0],
    )


class SettingsSite(admin.AdminSite):
    index_title = "Settings"
    final_catch_all_view = False
    enable_nav_sidebar = False
    registered_models: list[Any] = []  # In the order of their sections.

    def register(self, model_or_iterable: Any, *args: Any, **options: Any) -> None:
        super().register(model_or_iterable, *args, **options)
        self.registered_models += model_or_iterable  # `admin.register` passes a tuple.

    def has_permission(self, request: HttpRequest) -> bool:
        if request.user.is_authenticated and not get_editor_memberships(request):
            raise PermissionDenied("Only editors and admins can open the settings.")
        return request.user.is_authenticated

    def get_urls(self) -> list[URLResolver | URLPattern]:
        # Accounts have pages of their own, and nothing here links to the site by content type.
        excluded_names = {"logout", "password_change", "password_change_done", "view_on_site"}
        return [url for url in super().get_urls() if getattr(url, "name", "") not in excluded_names]

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next", reverse("admin:index")))

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        sections = [model for app in self.get_app_list(request) for model in app["models"]]
        sections.sort(key=lambda section: self.registered_models.index(section["model"]))
        for section in sections:
            section["description"] = self.get_model_admin(section["model"]).__doc__
        return {"member": get_current_membership(request), "sections": sections}

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        if workspace_id := get_uuid_parameter(request, "workspace"):
            request.session["settings_of"] = str(workspace_id)
        return super().index(request, extra_context)


site = SettingsSite(name="admin")
site.disable_action("delete_selected")
