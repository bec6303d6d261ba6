"""Display names by id for a workspace's members and bots, loaded once per page or tool result."""

from functools import cached_property
from typing import Any
from uuid import UUID

from workspaces.access import filter_workspace_members
from workspaces.models import Member, Task, Template
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS


class DisplayNameLookup:
    def __init__(self, actor: Member, *, should_include_bots: bool = True) -> None:
        self.actor, self.should_include_bots = actor, should_include_bots

    @cached_property
    def members(self) -> dict[UUID | None, str]:
        names = {member.user_id: str(member) for member in filter_workspace_members(self.actor)}
        return dict(sorted(names.items(), key=lambda entry: entry[1].casefold()))

    @cached_property
    def bots(self) -> dict[UUID | None, Any]:
        queryset = ENTITY_KINDS[BOT_TYPE].filter_by_workspace(self.actor.workspace_id)
        bots = queryset.defer("onnie_md").order_by("name") if self.should_include_bots else []
        return {bot.id: bot for bot in bots}

    def get_name(self, user_id: UUID | None, bot_id: UUID | None) -> str:
        if bot_id:
            return str(self.bots.get(bot_id, "a bot"))
        return self.members.get(user_id, "a former member") if user_id else ""

    def get_assignee_name(self, task: Task | Template) -> str:
        return self.get_name(task.assignee_user_id, task.assignee_bot_id)

    def get_author_name(self, user_id: UUID | None, via_bot_id: UUID | None) -> str:
        user_name = self.get_name(user_id, None)
        return f"{self.get_name(None, via_bot_id)} for {user_name}" if via_bot_id else user_name
