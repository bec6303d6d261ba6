"""What a Task run may read, and whether it has its owner's rights or a plain member's."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from uuid import UUID

from engine.models import Execution, Kind
from workspaces.models import Member, Task
from workspaces.visibility import WORKSPACE_AUDIENCE_ID, restrict_reads


def apply_restriction(member: Member, task_id: UUID | None) -> None:
    """Restrict the run of `member`, unless they wrote all the text of `task_id`.

    Call this before each tool call, since a teammate can edit the Task during the run.
    """
    assert member.bot_context
    is_sole_author = (
        task_id and Task.objects.filter(pk=task_id, sole_author_id=member.user_id).exists()
    )
    member.bot_context = replace(member.bot_context, is_restricted=not is_sole_author)


def restrict_run_reads(root: Execution) -> AbstractContextManager[None]:
    """If `root` is a Task run, hide what not all of its Task's current readers may read."""
    if root.kind != Kind.TASK_RUN:
        return nullcontext()
    task_id, project_ids = root.chat.task_id, Task.objects.values_list("project", flat=True)
    return restrict_reads(
        (task_id and project_ids.filter(pk=task_id).first()) or WORKSPACE_AUDIENCE_ID
    )
