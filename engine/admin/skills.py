from django.contrib import admin

from engine.actions.skills import create_skill, update_skill
from engine.models import Skill
from workspaces.admin import site
from workspaces.admin.markdown_settings import TextAdmin


@admin.register(Skill, site=site)
class SkillAdmin(TextAdmin):
    """Instructions that join a chat when a message has one of their keywords."""

    fields = ["workspace", "name", "key", "description", "keywords", "body", "seen"]
    list_display = ["name", "key", "keywords", "workspace"]
    create_action, update_action = create_skill, update_skill
    search_fields = ["name", "key"]
    ordering = ["name"]
