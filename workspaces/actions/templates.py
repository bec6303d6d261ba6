from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Unpack
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.access_changes import update_project_item
from workspaces.actions.authorship import TEXT_FIELDS, get_initial_authorship, record_text_edit
from workspaces.actions.tasks import (
    DOUBLE_CLICK_INTERVAL,
    Assignee,
    add_comment,
    check_assignee,
    clear_previous_assignee,
    insert_task,
    set_status,
)
from workspaces.actions.writes import broadcast_change, create_item
from workspaces.models import Member, Task, TaskStatus, Template
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS
from workspaces.schedules import iterate_due_times

RERUN_INTERVAL = timedelta(seconds=10)
RUN_FIELDS = {"schedule", "time_zone", "assignee_bot_id", "tier"}


class TemplateFields(Assignee, total=False):
    title: str
    description: str
    priority: str
    tier: str
    project_id: UUID | None
    schedule: str
    time_zone: str
    is_paused: bool


@transaction.atomic
def create_template(*, actor: Member, **fields: Unpack[TemplateFields]) -> Template:
    check_assignee(actor, dict(fields), [fields.get("project_id")])
    fields.setdefault("time_zone", actor.user.time_zone)
    authorship = get_initial_authorship(actor)
    template = create_item(actor, Template(workspace_id=actor.workspace_id, **fields, **authorship))
    return _schedule_next_run(template, scheduler_id=actor.id)


@transaction.atomic
def update_template(
    *,
    actor: Member,
    template_id: UUID,
    version: UUID | None = None,
    **fields: Unpack[TemplateFields],
) -> Template:
    template = get_for_update(filter_untrashed(Template, actor), template_id)
    bot_context, bot_id = actor.bot_context, template.assignee_bot_id
    if bot_context and not bot_context.can_delegate and bot_id not in (None, bot_context.bot_id):
        raise PermissionDenied("This schedule is another bot's, so you cannot change it.")
    changes = {name: value for name, value in fields.items() if value != getattr(template, name)}
    check_assignee(actor, changes, [fields.get("project_id", template.project_id)])
    had_scheduler = bool(template.scheduler_id)
    update_project_item(actor, template, clear_previous_assignee(changes), version)
    if changes.keys() & TEXT_FIELDS:
        record_text_edit(actor, template)
        _store_schedule(template, scheduler_id=actor.id)
    # `actor` becomes the scheduler, so nobody can alter runs that execute as another member.
    is_resumed = changes.get("is_paused") is False
    if is_resumed or changes.keys() & RUN_FIELDS or not had_scheduler:
        _schedule_next_run(template, scheduler_id=actor.id)
    elif template.is_paused:
        _schedule_next_run(template)
    return template


def reschedule_templates(templates: Iterable[Template]) -> None:
    """Recompute `next_run_at` after Undo has restored the fields of the locked `templates`."""
    for template in templates:
        _schedule_next_run(template)


@transaction.atomic
def instantiate_template(*, actor: Member, template_id: UUID) -> Task:
    """Create a Task now. A repeated request from `actor` returns the Task of the first."""
    template = get_for_update(filter_untrashed(Template, actor), template_id)
    now = timezone.now()
    recent_tasks = filter_untrashed(Task, actor).filter(
        template_version=template.version,
        creator=actor.user_id,
        created_at__gt=now - RERUN_INTERVAL,
    )
    last_task = recent_tasks.order_by("created_at").last()
    if last_task and (last_task.is_open or last_task.created_at > now - DOUBLE_CLICK_INTERVAL):
        return last_task
    return _create_task(actor, template)


@transaction.atomic
def run_due_template(*, actor: Member, template_id: UUID) -> None:
    """Create one Task if the template is due, however many scheduled times were missed."""
    if template := _lock_due_template(actor, template_id):
        _schedule_next_run(template)
        _create_task(actor, template)


@transaction.atomic
def report_schedule_failure(*, actor: Member, template_id: UUID, cause: str) -> Task | None:
    """Skip a due time at which `run_due_template` failed. Return a failed Task with `cause`."""
    if (template := _lock_due_template(actor, template_id)) is None:
        return None
    try:
        _schedule_next_run(template)
    except KeyError:  # zoneinfo no longer has `time_zone`.
        _store_schedule(template, scheduler_id=None)
        cause = f"The time zone {template.time_zone} is unknown, so the schedule is paused."
    task = insert_task(actor, _get_task_fields(template))
    add_comment(
        actor=actor, task_id=task.id, body=f"The schedule could not start this Task. {cause}"
    )
    set_status(actor, task, TaskStatus.FAILED)
    return task


def _create_task(actor: Member, template: Template) -> Task:
    bot_id = template.assignee_bot_id
    if (
        bot_id
        and not ENTITY_KINDS[BOT_TYPE]
        .filter_by_workspace(actor.workspace_id)
        .filter(pk=bot_id)
        .exists()
    ):
        raise ValidationError("Its bot was deleted. Give the template another assignee.")
    return insert_task(actor, _get_task_fields(template) | _get_assignee_fields(template))


def _lock_due_template(actor: Member, template_id: UUID) -> Template | None:
    """Filters by `scheduler` too, since an edit may have changed it after `actor` was chosen."""
    due_templates = filter_untrashed(Template, actor).filter(
        scheduler=actor.id, next_run_at__lte=timezone.now()
    )
    return due_templates.select_for_update(no_key=True).filter(pk=template_id).first()


def _schedule_next_run(template: Template, **changes: Any) -> Template:
    return _store_schedule(template, next_run_at=_get_next_run_time(template), **changes)


def _store_schedule(template: Template, **changes: Any) -> Template:
    vars(template).update(changes)
    Template.objects.filter(pk=template.id).update(**changes)
    broadcast_change(template.workspace_id, Template, template.project_id)
    return template


def _get_next_run_time(template: Template) -> datetime | None:
    if template.is_paused or not template.schedule:
        return None
    return next(iterate_due_times(template.schedule, template.time_zone, timezone.now()), None)


def _get_task_fields(template: Template) -> dict[str, Any]:
    names = (*TEXT_FIELDS, "priority", "tier", "project_id", "author_ids", "sole_author_id")
    return {name: getattr(template, name) for name in names} | {
        "template_version": template.version
    }


def _get_assignee_fields(template: Template) -> dict[str, Any]:
    return {name: getattr(template, name) for name in Assignee.__annotations__}
