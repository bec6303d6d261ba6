"""The engine's receivers of `workspaces.signals`. `EngineConfig.ready` connects them."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.dispatch import receiver

from engine.executions.delegations import delete_undone_delegations
from engine.executions.signals import send_task
from engine.models import Kind
from engine.task_runs import queue
from memory import signals as memory_signals
from memory.knowledge.queue import delete_outdated_passages
from workspaces import signals
from workspaces.models import ArchiveJob, Comment, Member, Task


@receiver(signals.task_changed)
def handle_task_changed(
    actor: Member, task: Task, old_status: str | None, old_bot_id: UUID | None, **_: Any
) -> None:
    queue.handle_task_changed(actor, task, old_status, old_bot_id)


@receiver(signals.task_restored)
def handle_task_restored(actor: Member, task: Task, **_: Any) -> None:
    queue.handle_task_returned(actor, task)


@receiver(signals.comment_added)
def handle_comment_added(actor: Member, comment: Comment, **_: Any) -> None:
    queue.handle_comment_added(actor, comment)


@receiver(signals.member_leaving)
def handle_member_leaving(member: Member, successor: Member, **_: Any) -> None:
    from engine.actions.turns import stop_member_turns  # Too slow to import for every command.

    queue.end_member_runs(member, successor.user_id)
    stop_member_turns(member)


@receiver(signals.access_revoked)
def handle_access_revoked(
    actor: Member, project_id: UUID, user_ids: Collection[UUID], **_: Any
) -> None:
    queue.handle_access_revoked(actor, project_id, user_ids)


@receiver(signals.member_demoting)
def handle_member_demoting(member: Member, **_: Any) -> None:
    from engine.actions.turns import stop_member_turns

    queue.end_member_runs(member, None)
    stop_member_turns(member, Kind.TASK_RUN)


@receiver(memory_signals.indexing_requested)
def handle_indexing_requested(**_: Any) -> None:
    send_task("index_passages")


@receiver(memory_signals.embedding_requested)
def handle_embedding_requested(request_id: UUID, **_: Any) -> None:
    send_task("embed_search_text", request_id)


@receiver(signals.writes_reverted)
def handle_writes_reverted(actor: Member, item_ids: Collection[UUID], **_: Any) -> None:
    delete_outdated_passages(actor.workspace_id, item_ids)
    delete_undone_delegations(item_ids)


@receiver(signals.write_committed)
def handle_write_committed(model_name: str, **_: Any) -> None:
    queue.trigger_dispatch(model_name)


@receiver(signals.archive_job_created)
def handle_archive_job_created(job: ArchiveJob, **_: Any) -> None:
    send_task("run_archive_job", job.id, job.user_id)
