"""Admin for Markdown settings: an editor with a token count, a history and version restore."""

from collections.abc import Callable
from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string

from workspaces.actions.history import restore_version
from workspaces.actions.trash import trash_item
from workspaces.admin.base import ScopedAdmin
from workspaces.core.errors import StaleVersionError
from workspaces.models import Item, Member
from workspaces.views.forms import get_posted_id
from workspaces.views.history import build_history_context, render_field_diffs


class MarkdownEditor(forms.Textarea):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        context = {"name": name, "value": value or "", "id": attrs["id"], "has_token_count": True}
        return render_to_string("partials/editor.html", context)

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return data.get(name, "").replace("\r\n", "\n")


class VersionedForm(forms.ModelForm[Any]):
    seen = forms.UUIDField(required=False, widget=forms.HiddenInput)
    # The version that populated the form. Unlike `seen`, it stays the same after a conflict.
    opened = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["seen"] = self.initial["opened"] = self.instance.version


class StaleFormError(StaleVersionError):
    def __init__(self, current_item: Any, field_names: list[str]) -> None:
        super().__init__(current_item)
        self.field_names = field_names


def _filter_edited_fields(
    item: Any, opened_version: UUID | None, fields: dict[str, Any]
) -> dict[str, Any]:
    """If `opened_version` is outdated, drop the `fields` that still have that version's values."""
    if not opened_version or opened_version == item.version:
        return fields
    if (original_revision := item.history.filter(version=opened_version).first()) is None:
        return fields

    def normalize_value(value: Any) -> Any:
        return sorted(value) if isinstance(value, list) else value  # Checkboxes reorder a list.

    return {
        name: value
        for name, value in fields.items()
        if normalize_value(value) != normalize_value(getattr(original_revision, name))
    }


class TextAdmin(ScopedAdmin):
    form = VersionedForm
    formfield_overrides = {models.TextField: {"widget": MarkdownEditor, "strip": False}}
    deletion_message = "It goes to the trash, where it can be restored."
    create_action: ClassVar[Callable[..., Any]]
    update_action: ClassVar[Callable[..., Any]]

    def update_item(self, actor: Member, id: UUID, fields: dict[str, Any]) -> Any:
        return type(self).update_action(actor=actor, **{f"{self.opts.model_name}_id": id}, **fields)

    def save_item(self, actor: Member, item: Any, fields: dict[str, Any], *, is_new: bool) -> Any:
        version, opened_version = fields.pop("seen"), fields.pop("opened")
        if is_new:
            return type(self).create_action(actor=actor, **fields)
        fields = _filter_edited_fields(item, opened_version or version, fields)
        try:
            return self.update_item(actor, item.id, {**fields, "version": version})
        except StaleVersionError as error:
            raise StaleFormError(error.current_item, list(fields)) from error

    def delete_item(self, actor: Member, item: Any) -> None:
        trash_item(actor=actor, model=self.model, item_id=item.id)

    def get_queryset(self, request: HttpRequest) -> Any:
        queryset = super().get_queryset(request)
        return queryset.filter(trashed_at=None) if issubclass(self.model, Item) else queryset

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context["has_history"] = True
        if isinstance(stale_error := vars(request).get("validation_error"), StaleFormError):
            submitted_item = context["adminform"].form.instance
            context["field_diffs"] = render_field_diffs(
                submitted_item, submitted_item, stale_error.current_item, stale_error.field_names
            )
        return super().render_change_form(request, context, *args, **kwargs)

    def history_view(self, request: HttpRequest, object_id: str, *_: Any) -> HttpResponse:
        item = self.get_object(request, object_id)
        actor = self.get_actor(request, item.workspace_id)
        if request.method == "POST":
            queryset, version = self.get_queryset(request), get_posted_id(request)
            restore_version(actor=actor, queryset=queryset, item_id=item.id, version=version)
            messages.success(request, "That version is restored.")
            return redirect(request.path)
        context = self.admin_site.each_context(request) | {"item": item, "opts": self.opts}
        context |= build_history_context(request, actor, item)
        return render(request, "admin/history.html", context)
