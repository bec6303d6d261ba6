from typing import Any, TypedDict, Unpack
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.access_changes import update_project_item
from workspaces.actions.authorship import record_contribution, record_unknown_contribution
from workspaces.actions.writes import create_item
from workspaces.formats.documents import Document
from workspaces.models import File, Member, Task
from workspaces.storage import populate_file, read_upload


class FileParentFields(TypedDict, total=False):
    project_id: UUID | None
    task_id: UUID | None


def upload_file(*, actor: Member, file: Any, **parent_fields: Unpack[FileParentFields]) -> File:
    actor.require_writer()  # Before the upload is parsed.
    return create_file(actor, *read_upload(file), **parent_fields)


@transaction.atomic
def create_file(
    actor: Member,
    name: str,
    data: bytes,
    document: Document,
    **parent_fields: Unpack[FileParentFields],
) -> File:
    actor.require_writer()
    file = File(workspace_id=actor.workspace_id, **_resolve_parent_fields(actor, parent_fields))
    if file.task_id:
        record_contribution(actor, file.task_id)
    return create_item(actor, populate_file(file, name, data, document))


@transaction.atomic
def update_file(
    *, actor: Member, file_id: UUID, version: UUID | None = None, **fields: Any
) -> File:
    """`fields` can contain `name`, `project_id` and `task_id`. Moving a file detaches it."""
    file = get_for_update(filter_untrashed(File, actor), file_id)
    previous_task_id, previous_name = file.task_id, file.name
    if fields.get("project_id", file.project_id) != file.project_id and (
        fields.get("task_id", file.task_id) == file.task_id
    ):
        fields["task_id"] = None
    update_project_item(actor, file, _resolve_parent_fields(actor, fields), version)
    if file.task_id and file.task_id != previous_task_id:
        record_unknown_contribution(file.task_id)  # A file does not record who uploaded it.
    elif file.task_id and file.name != previous_name:
        record_contribution(actor, file.task_id)
    return file


def _resolve_parent_fields(actor: Member, fields: Any) -> Any:
    """If `fields` has a `task_id`, validate it and set `project_id` to that Task's project."""
    if not (task_id := fields.get("task_id")):
        return fields
    # The lock prevents the Task from moving concurrently, which would leave this file behind.
    tasks = filter_untrashed(Task, actor).select_for_update(no_key=True).only("project_id")
    if (task := tasks.filter(pk=task_id).first()) is None:
        raise ValidationError("task_id: This workspace has no such Task.")
    return {**fields, "project_id": task.project_id}
