from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypedDict, Unpack
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils.text import slugify

from engine.formats import skill_md
from engine.models import Bot, Skill
from workspaces.access import filter_untrashed, get_for_update, require_role
from workspaces.actions.writes import create_item, update_item
from workspaces.models import Member, Role


class SkillFields(TypedDict, total=False):
    key: str
    name: str
    description: str
    keywords: list[str]
    body: str


def create_skill(*, actor: Member, **fields: Unpack[SkillFields]) -> Skill:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    fields["key"] = fields.get("key") or _derive_key(fields.get("name", ""))
    with _enforce_unique_key():
        return create_item(actor, Skill(workspace_id=actor.workspace_id, **fields))


def update_skill(
    *, actor: Member, skill_id: UUID, version: UUID | None = None, **fields: Unpack[SkillFields]
) -> Skill:
    with _enforce_unique_key():
        skill = get_for_update(filter_untrashed(Skill, actor), skill_id)
        require_role(actor, Role.EDITOR, Role.ADMIN)
        old_key = skill.key
        fields["key"] = fields.get("key") or old_key
        update_item(actor, skill, fields, version)
        if skill.key != old_key:
            _rename_allowed_skill(actor, old_key, skill.key)
        return skill


def _rename_allowed_skill(actor: Member, old_key: str, new_key: str) -> None:
    """Replace `old_key` in `allowed_skills`, also in trashed bots and revisions (restorable)."""

    def replace_key(skill_keys: list[str] | None) -> list[str]:
        return list(
            dict.fromkeys(
                new_key if skill_key == old_key else skill_key for skill_key in skill_keys or ()
            )
        )

    has_old_key = Q(workspace=actor.workspace_id, allowed_skills__contains=[old_key])
    for bot in Bot.objects.filter(has_old_key).select_for_update(no_key=True).order_by("pk"):
        update_item(actor, bot, {"allowed_skills": replace_key(bot.allowed_skills)})
    revisions = list(Bot.history.filter(has_old_key).only("allowed_skills"))
    for revision in revisions:
        revision.allowed_skills = replace_key(revision.allowed_skills)
    Bot.history.model.objects.bulk_update(revisions, ["allowed_skills"])


def import_skill(*, actor: Member, file: bytes) -> Skill:
    """Import a SKILL.md `file`. If a skill has the same key, save it as a new version."""
    require_role(actor, Role.EDITOR, Role.ADMIN)
    fields = SkillFields(**skill_md.parse_skill(file))  # type: ignore[typeddict-item]
    if existing_skill := filter_untrashed(Skill, actor).filter(key=fields["key"]).first():
        return update_skill(actor=actor, skill_id=existing_skill.id, **fields)
    return create_skill(actor=actor, **fields)


def _derive_key(name: str) -> str:
    return slugify(name, allow_unicode=True)[:64] or "skill"


@contextmanager
def _enforce_unique_key() -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError as error:
        raise ValidationError("key: Another skill has this key.") from error
