"""A ModelAdmin that is scoped to the caller's workspaces, and writes only through actions."""

from abc import abstractmethod
from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from workspaces.admin.site import get_current_membership, get_editor_memberships
from workspaces.core.errors import StaleVersionError, format_error
from workspaces.models import Member, Workspace


class WorkspaceFilter(admin.SimpleListFilter):
    title = parameter_name = "workspace"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        members = model_admin.get_memberships(request)
        choices = [(str(member.workspace_id), member.workspace.name) for member in members]
        return choices if len(choices) > 1 else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        is_valid_choice = self.value() in dict(self.lookup_choices)
        return queryset.filter(workspace=self.value()) if is_valid_choice else queryset


class ScopedAdmin(admin.ModelAdmin[Any]):
    is_admin_only: ClassVar[bool] = False
    workspace_field: ClassVar[str] = "workspace"
    deletion_message: ClassVar[str] = ""  # Shown on the delete confirmation page.
    list_filter: ClassVar[Any] = [WorkspaceFilter]
    show_facets = admin.ShowFacets.NEVER
    view_on_site = False

    @abstractmethod
    def save_item(self, actor: Member, item: Any, fields: dict[str, Any], *, is_new: bool) -> Any:
        """Call the create or update action, and return the stored item."""

    @abstractmethod
    def delete_item(self, actor: Member, item: Any) -> None:
        """Call the delete action."""

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if url.name]  # The unnamed URL is a redirect.

    # Permissions and scoping

    def get_memberships(self, request: HttpRequest) -> list[Member]:
        members = get_editor_memberships(request)
        return [member for member in members if member.is_admin or not self.is_admin_only]

    def get_actor(self, request: HttpRequest, workspace_id: UUID) -> Member:
        return next(
            membership
            for membership in self.get_memberships(request)
            if membership.workspace_id == workspace_id
        )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        ids = [member.workspace_id for member in self.get_memberships(request)]
        return super().get_queryset(request).filter(**{f"{self.workspace_field}__in": ids})

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        if (item := super().get_object(request, object_id, from_field)) is None:
            raise Http404
        return item

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(self.get_memberships(request))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    has_add_permission = has_change_permission = has_delete_permission = has_view_permission

    def formfield_for_foreignkey(
        self, db_field: models.ForeignKey[Any, Any], request: HttpRequest, **kwargs: Any
    ) -> Any:
        ids = [member.workspace_id for member in self.get_memberships(request)]
        return forms.ModelChoiceField(Workspace.objects.filter(pk__in=ids), empty_label=None)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.is_relation:  # Without the links to add and change workspaces.
            return self.formfield_for_foreignkey(db_field, request)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"workspace": get_current_membership(request).workspace_id}

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, *(["workspace"] if obj else [])]

    # Writing

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        fields = {name: value for name, value in form.cleaned_data.items() if name != "workspace"}
        actor = self.get_actor(request, obj.workspace_id)
        stored_item = self.save_item(actor, obj, fields, is_new=not change)
        vars(obj).update(vars(stored_item))

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except ValidationError as error:  # Render the form again, with the submitted values.
            vars(request)["validation_error"] = error
            if isinstance(error, StaleVersionError):
                request.POST = request.POST.copy()  # type: ignore[assignment]
                request.POST["seen"] = str(error.current_item.version)  # type: ignore[misc]
            return super().changeform_view(request, *args, **kwargs)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        class Form(super().get_form(request, *args, **kwargs)):  # type: ignore[misc]
            def clean(self) -> None:
                if error := vars(request).get("validation_error"):
                    raise ValidationError(format_error(error))

        return Form

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        return [self.deletion_message], {}, set(), []

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_item(self.get_actor(request, obj.workspace_id), obj)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().delete_view(request, *args, **kwargs)
        except ValidationError as error:
            messages.error(request, format_error(error))
            return redirect(request.path)

    def history_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        raise Http404

    def log_addition(self, *args: Any, **kwargs: Any) -> Any:
        """Skip the admin log: the actions record the history for every interface."""

    log_change = log_deletions = log_addition
