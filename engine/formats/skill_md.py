"""A skill as a SKILL.md file of the Agent Skills format, which keeps our own fields as metadata."""

import re
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.text import slugify

from engine.formats.front_matter import (
    join_front_matter,
    lowercase_keys,
    parse_list,
    parse_text,
    split_front_matter,
)
from engine.models import Skill


def serialize_skill(skill: Skill) -> str:
    name = re.sub(r"[-_]+", "-", slugify(skill.key.replace(".", "-"))).strip("-") or "skill"
    # The format allows only strings in `metadata`, and fewer characters in `name` than in a key.
    metadata = {"title": skill.name, "keywords": ", ".join(skill.keywords)}
    fields = {
        "name": name,
        "description": skill.description or skill.name,
        "metadata": metadata if name == skill.key else {**metadata, "key": skill.key},
    }
    return join_front_matter(fields, skill.body)


def parse_skill(file: bytes) -> dict[str, Any]:
    fields, body = split_front_matter(file, "A SKILL.md")
    metadata = lowercase_keys(fields.get("metadata"))
    if not (name := parse_text(fields.get("name"))):
        raise ValidationError("The front matter has no name.")
    keywords = metadata.get("keywords", fields.get("keywords", re.sub(r"[-_]", " ", name)))
    title = parse_text(metadata.get("title")) or re.sub(r"[-_]", " ", name).capitalize()
    description = parse_text(fields.get("description"))
    return {
        "key": parse_text(metadata.get("key")) or slugify(name, allow_unicode=True),
        "name": title,
        "description": "" if description == title else description,
        "keywords": parse_list(keywords),
        "body": body,
    }
