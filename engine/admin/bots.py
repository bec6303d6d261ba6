import json
from itertools import chain
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path

from engine.actions.bots import create_bot, delete_bot, update_bot
from engine.admin.starters import STARTERS
from engine.models import Bot, Skill
from engine.models.bots import DEFAULT_RECORD_APPROVAL_THRESHOLD
from engine.prompts.builder import build_initial_prompt
from engine.prompts.workspace_config import load_workspace_config
from engine.toolkit.mcp_tools import load_remote_tools
from engine.toolkit.tool_set import ToolSet
from memory.access import get_owners
from memory.embeddings.types import Query
from memory.retrieval.prompt_selection import select_memories
from workspaces.admin import site
from workspaces.admin.markdown_settings import TextAdmin, VersionedForm
from workspaces.models import Member

ALLOW_LIST_FIELDS = {"tools": "allowed_tools", "skills": "allowed_skills"}


def _build_mode_field(label: str) -> forms.ChoiceField:
    choices = {"all": "All, later ones too", "some": "Only those ticked", "none": "None"}
    widget = forms.RadioSelect({"class": "allow-list-mode"})
    return forms.ChoiceField(label=label, choices=choices, widget=widget, required=False)


def _build_checkbox_field() -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple({"class": "checkbox-list"})
    return forms.MultipleChoiceField(label="", required=False, widget=widget)


class BotForm(VersionedForm):
    tools, allowed_tools = _build_mode_field("Tools"), _build_checkbox_field()
    skills, allowed_skills = _build_mode_field("Skills"), _build_checkbox_field()
    workspaces: list[UUID] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["record_approval_threshold"].required = False
        own_workspace_id = self.instance.workspace_id
        workspace_ids = [own_workspace_id] if own_workspace_id else self.workspaces
        skills = Skill.objects.filter(workspace__in=workspace_ids, trashed_at=None).order_by("name")
        tools = ToolSet(chain.from_iterable(map(load_remote_tools, workspace_ids)))
        choices = {
            "tools": {
                name: name
                for name, tool in tools.items()
                if not (tool.superagent_only or tool.is_loader)
            },
            "skills": dict(skills.values_list("key", "name")),
        }
        for mode_field, name in ALLOW_LIST_FIELDS.items():
            allow_list = self.initial.get(name)
            self.initial[mode_field] = (
                "all" if allow_list is None else "some" if allow_list else "none"
            )
            self.fields[name].choices = {key: key for key in allow_list or []} | choices[mode_field]  # type: ignore[attr-defined]

    def clean_record_approval_threshold(self) -> int:
        threshold: int | None = self.cleaned_data["record_approval_threshold"]
        return DEFAULT_RECORD_APPROVAL_THRESHOLD if threshold is None else threshold


@admin.register(Bot, site=site)
class BotAdmin(TextAdmin):
    """Onnie AI's own instructions, and the specialists that it can turn to."""

    form = BotForm
    list_display = ["name", "description", "is_active", "accept_delegated_work", "workspace"]
    create_action, update_action = create_bot, update_bot
    search_fields = ["name"]
    ordering = ["-is_superagent", "name"]
    deletion_message = (
        "It goes to the trash. Its open Tasks are unassigned, and chats with it stay readable."
    )

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        fields = ["workspace", "name", "avatar", "purpose", "onnie_md", "default_model_variant"]
        restriction_fields = ["is_active", "tools", "allowed_tools", "skills", "allowed_skills"]
        is_superagent = obj and obj.is_superagent
        return [
            *fields,
            "accept_delegated_work",
            "record_approval_threshold",
            *([] if is_superagent else restriction_fields),
            "seen",
        ]

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)
        form.workspaces = [member.workspace_id for member in self.get_memberships(request)]
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        initial_data = super().get_changeform_initial_data(request)
        if (name := request.GET.get("starter", "")) in STARTERS:
            initial_data |= {"name": name, "accept_delegated_work": True, **STARTERS[name]}
        return initial_data

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        return super().add_view(request, form_url, {"starters": STARTERS})

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request) and not (obj and obj.is_superagent)

    def save_item(self, actor: Member, item: Any, fields: dict[str, Any], *, is_new: bool) -> Any:
        for mode_field, name in ALLOW_LIST_FIELDS.items():
            mode = fields.pop(mode_field) or ("some" if fields[name] else "all")
            fields[name] = {"all": None, "some": fields[name], "none": []}[mode]
        return super().save_item(actor, item, fields, is_new=is_new)

    def delete_item(self, actor: Member, item: Bot) -> None:
        delete_bot(actor=actor, bot_id=item.id)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.show_preview)
        return [path("<path:object_id>/preview/", view, name="bot_preview"), *super().get_urls()]

    def show_preview(self, request: HttpRequest, object_id: str) -> HttpResponse:
        bot = self.get_object(request, object_id)
        user_id = self.get_actor(request, bot.workspace_id).user_id
        actor, config = load_workspace_config(user_id, bot.workspace_id)
        specs = config.tool_set.get_offered_specs(bot, actor)
        tools = [(spec, json.dumps(spec.parameters, indent=2)) for spec in specs]
        memories = select_memories(get_owners(actor), Query(""))
        prompt = build_initial_prompt(actor, config, bot, memories).text
        context = self.admin_site.each_context(request)
        context |= {"item": bot, "opts": self.opts, "prompt": prompt, "tools": tools}
        return render(request, "admin/preview.html", context)
