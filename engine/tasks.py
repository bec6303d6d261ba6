"""Celery's entry points. Their arguments are ids, never text."""

import gc
import os
import threading
from contextlib import suppress
from importlib import import_module
from smtplib import SMTPException
from typing import Any
from uuid import UUID

from celery import bootsteps, shared_task, signals
from django.core.exceptions import ImproperlyConfigured

from engine.executions.signals import send_task
from engine.task_runs.dispatch import dispatch_all
from engine.task_runs.mail import send_owner_email
from engine.worker.lease_manager import LEASE_DURATION, lease_manager
from engine.worker.priority import wait_for_interactive_runs
from workspaces.db.transactions import execute_query, require_unprivileged_role
from workspaces.storage import delete_discarded_blobs

CHAT_BATCH_SIZE = 10
_reread_lock = threading.Lock()


@shared_task
def run_execution(execution_id: str, user_id: str, *, is_swept: bool = False) -> None:
    from engine.agent.loop import claim_and_execute

    with lease_manager.track_lease(UUID(execution_id)) as lease:
        if not lease_manager.is_shutting_down:
            claim_and_execute(lease, UUID(user_id), is_swept=is_swept)


@shared_task
def dispatch() -> None:
    dispatch_all()


@shared_task(autoretry_for=(SMTPException, OSError), retry_backoff=10, max_retries=6)
def mail(task_id: str, user_id: str) -> None:
    send_owner_email(UUID(task_id), UUID(user_id))


@shared_task
def delete_files() -> None:
    delete_discarded_blobs()


@shared_task
def reread_files() -> None:
    from engine.actions.file_rereading import reread_next_file

    if _reread_lock.acquire(blocking=False):  # One file at a time in each worker.
        try:
            while not lease_manager.is_shutting_down and reread_next_file():
                wait_for_interactive_runs()
        finally:
            _reread_lock.release()


@shared_task
def dispatch_learning() -> None:
    from memory.embeddings.backfill import backfill_embeddings

    for chat_and_user_ids in execute_query(
        "SELECT * FROM onnie.claim_quiet_chats(%s)", CHAT_BATCH_SIZE
    ):
        send_task("learn", *chat_and_user_ids)
    backfill_embeddings(wait_for_interactive_runs)


class IndexingInterrupt(BaseException):
    """Not an `Exception`, which the indexer would log and skip."""


@shared_task
def index_passages() -> None:
    from memory.knowledge.vector_indexing import index_vectors
    from memory.knowledge.word_indexing import index_words

    def pause() -> None:
        if lease_manager.is_shutting_down:
            raise IndexingInterrupt
        wait_for_interactive_runs()

    with suppress(IndexingInterrupt):
        index_words(pause)
        index_vectors(pause)


@shared_task
def embed_search_text(request_id: str) -> None:
    from memory.embeddings.query_vectors import answer_vector_request

    answer_vector_request(UUID(request_id))


@shared_task
def learn(chat_id: str, user_id: str) -> None:
    from engine.learning.pipeline import learn_from_chat

    learn_from_chat(UUID(chat_id), UUID(user_id))


@shared_task
def compact_memory() -> None:
    from engine.learning.compaction import compact_member_memory

    while due_members := execute_query("SELECT * FROM onnie.claim_compactions(1)"):
        compact_member_memory(*due_members[0])


@shared_task
def dispatch_archive_jobs() -> None:
    from workspaces.actions.archives.runner import sweep_jobs

    for job_and_user_ids in sweep_jobs():
        send_task("run_archive_job", *job_and_user_ids)


@shared_task
def run_archive_job(job_id: str, user_id: str) -> None:
    from workspaces.actions.archives.job_lease import JobInterruptedError
    from workspaces.actions.archives.runner import run_job

    def wait_for_priority_work() -> None:
        if lease_manager.is_shutting_down:
            raise JobInterruptedError
        wait_for_interactive_runs()

    if run_job(UUID(job_id), UUID(user_id), wait_for_priority_work):
        dispatch_archive_jobs()  # Another job may have waited for this one.


@shared_task
def dispatch_evaluations() -> None:
    from engine.evaluations.runner import sweep_evaluations

    for evaluation_id in sweep_evaluations():
        send_task("run_evaluation", evaluation_id)


@shared_task
def run_evaluation(evaluation_id: str) -> None:
    from engine.evaluations import runner

    runner.run_evaluation(UUID(evaluation_id))


class LeaseStep(bootsteps.StartStopStep):
    """Starts the lease manager before the worker connects to the broker, which may be down."""

    requires = ("celery.worker.components:Pool",)

    def start(self, parent: Any) -> None:
        def submit_execution(*ids: UUID) -> None:
            """Put the task straight into this worker's pool: recovery must not need the broker."""
            arguments = (tuple(map(str, ids)), {"is_swept": True})
            parent.pool.apply_async(run_execution.apply, arguments, callback=lambda result: None)

        lease_manager.start(submit_execution)


@signals.worker_init.connect
def prepare_worker(sender: Any, **_: Any) -> None:
    import_module("engine.agent.loop")  # Here, because beat does not need the model libraries.
    # A frozen worker must release its row locks, or no other worker could claim its runs.
    timeout_option = f" -c idle_in_transaction_session_timeout={LEASE_DURATION.seconds}s"
    os.environ["PGOPTIONS"] = os.environ.get("PGOPTIONS", "") + timeout_option
    try:
        require_unprivileged_role()
    except ImproperlyConfigured as error:
        raise SystemExit(error) from error  # Celery only logs other exceptions from a signal.
    sender.app.steps["worker"].add(LeaseStep)
    gc.freeze()  # Excludes all imported objects from later garbage collections.


@signals.worker_ready.connect
def dispatch_on_startup(**_: Any) -> None:
    dispatch.delay()


@signals.worker_shutting_down.connect
def interrupt_executions(**_: Any) -> None:
    lease_manager.interrupt_executions()
