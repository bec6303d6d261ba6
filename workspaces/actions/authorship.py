"""Recording who wrote the text that a Task run reads, which decides the run's rights.

Undo and the trash never revert these records, because a thread may have read the text already.
"""

from uuid import UUID

from workspaces.models import Member, Task, Template

TEXT_FIELDS = {"title", "description"}


def get_initial_authorship(actor: Member) -> dict[str, object]:
    """Return the `Authored` fields of a Task or template that `actor` creates."""
    return {"author_ids": _get_author_ids(actor), "sole_author_id": _get_accountable_id(actor)}


def record_text_edit(actor: Member, item: Task | Template) -> None:
    """Record that `actor` changed the title or description of the locked `item`."""
    if item.author_ids is not None:
        item.author_ids = list(dict.fromkeys([*item.author_ids, *_get_author_ids(actor)]))
    if item.sole_author_id != _get_accountable_id(actor):
        item.sole_author_id = None
    stored_items = type(item).objects.filter(pk=item.id)
    stored_items.update(author_ids=item.author_ids, sole_author_id=item.sole_author_id)


def record_contribution(actor: Member, task_id: UUID) -> None:
    """Record that `actor` wrote a comment or a file of the Task `task_id`."""
    tasks = Task.objects.filter(pk=task_id, sole_author_id__isnull=False)
    tasks.exclude(sole_author_id=_get_accountable_id(actor)).update(sole_author_id=None)


def record_unknown_contribution(task_id: UUID) -> None:
    Task.objects.filter(pk=task_id).update(sole_author_id=None)


def _get_author_ids(actor: Member) -> list[UUID]:
    return list(filter(None, [actor.user_id, actor.via_bot_id]))


def _get_accountable_id(actor: Member) -> UUID | None:
    """Return None for a restricted run, whose output other people may have dictated."""
    return None if actor.is_restricted else actor.user_id
