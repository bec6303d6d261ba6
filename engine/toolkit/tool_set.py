"""The tools of one workspace, and which of them a bot is offered."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from uuid import UUID

import msgspec
from django.utils.module_loading import autodiscover_modules
from msgspec.structs import replace

from engine.models import Bot
from engine.providers.types import ToolCall, ToolSpec
from engine.toolkit.entity_names import parse_uuid
from engine.toolkit.registry import TOOLS, Tool
from engine.toolkit.wrapped_calls import CALL_TOOL_NAME, LOAD_TOOLS_NAME
from workspaces.core.text import truncate_text
from workspaces.models import Member
from workspaces.rendering.references import BOT_TYPE, find_reference_keys, load_entities

# A bot whose specs fit into this size has them all declared, which saves it a model call.
MAX_SHORT_LIST_BYTES = 6000
MAX_LISTED_SERVER_TOOLS = 8


class ToolSet(dict[str, Tool]):
    def __init__(self, extra_tools: Iterable[Tool] = ()) -> None:
        autodiscover_modules("tools")  # On first use, so that commands start faster.
        super().__init__([*sorted(TOOLS.items()), *((tool.name, tool) for tool in extra_tools)])

    def is_read_only(self, name: str) -> bool:
        return name in self and self[name].read_only

    def get_permitted_tools(self, bot: Bot, member: Member) -> list[Tool]:
        """Return the tools that `bot` may use for `member`, without the loaders."""
        return [
            tool
            for tool in self.values()
            if tool.is_available_to(bot)
            and not tool.is_loader
            and (member.can_write or tool.is_for_viewers)
            and (member.is_editor or not tool.is_editor_only)
        ]

    def get_offered_specs(
        self, bot: Bot, member: Member, *, is_long_chat: bool = False
    ) -> list[ToolSpec]:
        """Return the specs that a request declares. Loading a tool does not change them."""
        specs = {
            tool: tool.get_spec(bot)
            for tool in self.get_permitted_tools(bot, member)
            if is_long_chat or not tool.requires_long_chat
        }
        on_demand_names = [tool.name for tool in specs if tool.is_on_demand]
        all_specs = list(specs.values())
        if not on_demand_names or len(msgspec.json.encode(all_specs)) <= MAX_SHORT_LIST_BYTES:
            return all_specs
        loader_spec = self[LOAD_TOOLS_NAME].get_spec(bot)
        description = f"{loader_spec.description} {_format_names(on_demand_names)}."
        return [
            *(spec for tool, spec in specs.items() if not tool.is_on_demand),
            replace(loader_spec, description=description),
            self[CALL_TOOL_NAME].get_spec(bot),
        ]

    def format_unknown_tool(self, name: str, bot: Bot, member: Member) -> str:
        names = _format_names([tool.name for tool in self.get_permitted_tools(bot, member)])
        return f"there is no tool named {truncate_text(name, 64)}. The tools are: {names}."

    def narrate_call(self, call: ToolCall, workspace_id: UUID) -> str:
        def resolve_placeholder(match: re.Match[str]) -> str:
            value = str(json.loads(call.arguments).get(match[1], ""))
            if not match[1].endswith("_id"):
                return truncate_text(value, 100)
            type = BOT_TYPE if match[1] == "bot_id" else match[1].removesuffix("_id")
            reference_ids = (id for _, id in find_reference_keys(value))
            if (entity_id := next(reference_ids, parse_uuid(value))) is None:
                return truncate_text(value, 100)  # The entity's name.
            reference_key = (type, entity_id)
            return str(load_entities([reference_key], workspace_id).get(reference_key, ""))

        if (tool := self.get(call.name)) is None:
            return f"Calling {call.name}"
        return re.sub(r"{(\w+)}", resolve_placeholder, tool.narration_template).strip()


def _format_names(tool_names: list[str]) -> str:
    """Join `tool_names`. Those of a large MCP server become one pattern, which is loadable."""
    entries = []
    for prefix, group in groupby(tool_names, lambda name: "".join(name.partition("__")[:2])):
        names = list(group)
        is_large = len(names) > MAX_LISTED_SERVER_TOOLS
        entries += [f"{prefix}* ({len(names)} tools)"] if is_large else names
    return ", ".join(entries)
