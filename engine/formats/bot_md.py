"""Markdown format of a bot: settings in the front matter, instructions in the body."""

import re
from typing import Any

from django.core.exceptions import ValidationError

from engine.formats.front_matter import (
    join_front_matter,
    parse_list,
    parse_text,
    split_front_matter,
)
from engine.models import Bot

TEXT_FIELDS = ("name", "avatar", "purpose", "default_model_variant")
BOOLEAN_FIELDS = ("is_active", "accept_delegated_work")
LIST_FIELDS = ("allowed_tools", "allowed_skills")
INTEGER_FIELDS = ("record_approval_threshold",)
ALL_FIELDS = TEXT_FIELDS + BOOLEAN_FIELDS + LIST_FIELDS + INTEGER_FIELDS
BOOLEAN_VALUES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def serialize_bot(bot: Bot) -> str:
    fields = {name: getattr(bot, name) for name in ALL_FIELDS}
    fields |= {name: "all" for name in LIST_FIELDS if fields[name] is None}
    return join_front_matter(fields, bot.onnie_md)


def parse_bot(file: bytes) -> dict[str, Any]:
    """Return the bot fields in `file`. Settings that it omits are absent, and so stay unchanged."""
    raw_fields, body = split_front_matter(file, "A bot's file")
    fields = {
        field_name.replace("-", "_").replace(" ", "_"): value
        for field_name, value in raw_fields.items()
    }
    if "description" in fields:
        fields.setdefault("purpose", fields.pop("description"))
    # Ignoring a misspelt `allowed_tools` key would give the bot every tool.
    if unknown_keys := sorted(fields.keys() - set(ALL_FIELDS)):
        valid_names = ", ".join(ALL_FIELDS)
        raise ValidationError(
            f"A bot has no setting “{unknown_keys[0][:60]}”. It has: {valid_names}."
        )
    if not parse_text(fields.get("name")):
        raise ValidationError("The front matter has no name.")
    return {name: _parse_value(name, value) for name, value in fields.items()} | {"onnie_md": body}


def _parse_value(name: str, value: Any) -> Any:
    if isinstance(value, dict) or (isinstance(value, list) and name not in LIST_FIELDS):
        expected_type = "a list" if name in LIST_FIELDS else "one value"
        raise ValidationError(f"{name}: This takes {expected_type}.")
    keyword = parse_text(value).lower()
    if name in LIST_FIELDS:
        if value == "":
            raise ValidationError(f"{name}: Write all, none or a list.")
        if keyword in ("all", "null", "~"):
            return None
        return [] if keyword == "none" else parse_list(value)
    if name in INTEGER_FIELDS:
        if not re.fullmatch(r"[0-9]{1,10}", keyword):
            raise ValidationError(f"{name}: Write a whole number, such as 50.")
        return int(keyword)
    if name not in BOOLEAN_FIELDS:
        return keyword if name.endswith("variant") else parse_text(value)
    if keyword not in BOOLEAN_VALUES:
        raise ValidationError(f"{name}: Write true or false.")
    return BOOLEAN_VALUES[keyword]
