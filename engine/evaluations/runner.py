"""Runs an evaluation in a worker, as a series of short steps.

Each step is one transaction under the lock of the evaluation's row, so another worker can continue
after a crash at any point. The case's turns run in the ordinary agent loop.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.db import OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from engine.evaluations import charges, requester, temporary_workspace
from engine.evaluations.cases import Case, Conversation, Suite
from engine.evaluations.learning import evaluate_conversation
from engine.evaluations.scoring import Response, score_case
from engine.evaluations.state import State
from engine.evaluations.temporary_workspace import TemporaryWorkspace
from engine.llm.slots import NO_MODEL_MESSAGE, Slot, resolve_slot
from engine.models import Bot, CaseOutcome, CaseResult, Evaluation, EvaluationStatus
from engine.providers.types import ProviderError
from engine.worker.lease_manager import LEASE_DURATION, lease_manager
from memory.knowledge.queue import count_pending_items
from workspaces.access import filter_membership, filter_untrashed
from workspaces.core.errors import format_error
from workspaces.db.transactions import (
    CONNECTION_ERRORS,
    open_operator_transaction,
    open_user_transaction,
)
from workspaces.models import Member, User
from workspaces.realtime.event_loop import submit_coroutine

logger = logging.getLogger(__name__)

MAX_INDEXING_WAIT = timedelta(seconds=30)
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.05, 1.0
MAX_STORED_EVALUATIONS = 50  # For each bot.
TIMEOUT_MESSAGE_TEMPLATE = "It exceeded the timeout of {:,} s."


class EvaluationEnded(Exception):
    """The evaluation is no longer running, or has been deleted."""


def sweep_evaluations() -> list[UUID]:
    """Delete temporary workspaces whose evaluation is gone. Return those that need a worker."""
    with open_operator_transaction():
        running_ids = _filter_running().values("id")
        orphans = User.objects.exclude(evaluation_id=None).exclude(evaluation_id__in=running_ids)
        for evaluation_id in set(orphans.values_list("evaluation_id", flat=True)):
            assert evaluation_id
            temporary_workspace.delete_workspace(evaluation_id)
        expired_runs = _filter_running().filter(lease_expires_at__lte=timezone.now())
        ids = list(expired_runs.select_for_update(skip_locked=True).values_list("id", flat=True))
        _filter_running().filter(pk__in=ids).update(
            lease_expires_at=timezone.now() + LEASE_DURATION
        )
        return ids


def run_evaluation(evaluation_id: UUID) -> None:
    # After an OperationalError the lease expires, and the sweep continues the evaluation.
    with suppress(EvaluationEnded, OperationalError):
        try:
            with _lock_evaluation(evaluation_id) as evaluation:
                suite = msgspec.json.decode(evaluation.encoded_suite, type=Suite)
            while not lease_manager.is_shutting_down:
                time.sleep(_run_step(evaluation_id, suite))
        except (EvaluationEnded, *CONNECTION_ERRORS):
            raise
        except Exception as error:
            end_evaluation(evaluation_id, EvaluationStatus.FAILED, _describe_error(error))


def end_evaluation(evaluation_id: UUID, status: EvaluationStatus, error: str = "") -> None:
    with suppress(EvaluationEnded), _lock_evaluation(evaluation_id) as evaluation:
        _write_end(evaluation, status, error)


def _filter_running() -> QuerySet[Evaluation]:
    return Evaluation.objects.filter(status=EvaluationStatus.RUNNING)


@contextmanager
def _lock_evaluation(evaluation_id: UUID) -> Iterator[Evaluation]:
    with open_operator_transaction():
        rows = _filter_running().filter(pk=evaluation_id)
        locked_rows = rows.select_for_update(no_key=True).defer("encoded_suite", "encoded_state")
        if (evaluation := locked_rows.first()) is None:
            raise EvaluationEnded
        _update_evaluation(evaluation, lease_expires_at=timezone.now() + LEASE_DURATION)
        yield evaluation


def _run_step(evaluation_id: UUID, suite: Suite) -> float:
    """Return the seconds to wait before the next step."""
    with _lock_evaluation(evaluation_id) as evaluation:
        if evaluation.done_count == evaluation.case_count:
            _write_end(evaluation, EvaluationStatus.COMPLETED)
            return 0
        if evaluation.is_stop_requested:
            _write_end(evaluation, EvaluationStatus.STOPPED)
            return 0
        if (slot := resolve_slot(evaluation.tier, evaluation.variant)) is None:
            raise ValidationError(NO_MODEL_MESSAGE)
        if not evaluation.model:
            _update_evaluation(evaluation, model=slot.model.name)
        case = suite.all_cases[evaluation.done_count]
        if isinstance(case, Case):
            return _advance_case(evaluation, suite, case)
    _run_conversation(evaluation, suite, case, slot)
    return 0


def _advance_case(evaluation: Evaluation, suite: Suite, stored_case: Case) -> float:
    editor, now = _require_editor(evaluation), timezone.now()
    started_at = evaluation.case_started_at or now
    case, data = suite.resolve_case(stored_case, started_at.date())
    poll_seconds = min(MIN_POLL_SECONDS + (now - started_at).total_seconds() / 20, MAX_POLL_SECONDS)
    if (workspace := temporary_workspace.find_workspace(evaluation.id)) is None:
        try:
            workspace = temporary_workspace.create_workspace_with_data(
                evaluation, editor, data, case.role
            )
        except ValidationError as error:
            message = f"Case “{case.name}” has invalid data: {format_error(error)}"
            raise ValidationError(message) from error
        encoded_state = msgspec.json.encode(workspace.load_state({})).decode()
        _update_evaluation(evaluation, case_started_at=now, encoded_state=encoded_state)
        charges.sync_budget(evaluation, workspace)
        return 0
    with open_user_transaction(workspace.requester.user_id):
        if (chat := requester.find_request_chat()) is None:
            if now - started_at > MAX_INDEXING_WAIT or not count_pending_items(workspace.requester):
                requester.send_request(workspace, evaluation, case)
            return poll_seconds
        seconds = (now - chat.created_at).total_seconds()
        timeout_error = ""
        if requester.has_pending_work(workspace.requester, chat, case):
            if seconds < evaluation.timeout_seconds:
                requester.answer_pauses(workspace.requester, chat, case)
                charges.sync_budget(evaluation, workspace)
                return poll_seconds
            timeout_error = TIMEOUT_MESSAGE_TEMPLATE.format(evaluation.timeout_seconds)
        response, trace = requester.load_response(chat, timeout_error), requester.load_trace()
    result = _build_result(evaluation, workspace, case, response)
    result.seconds, result.trace = seconds, trace
    temporary_workspace.delete_workspace(evaluation.id)
    _store_result(evaluation, suite, stored_case, result)
    return 0


def _build_result(
    evaluation: Evaluation, workspace: TemporaryWorkspace, case: Case, response: Response
) -> CaseResult:
    before = msgspec.json.decode(evaluation.encoded_state, type=State)
    outcome, failures = score_case(case.expect, before, workspace.load_state(before), response)
    inaction_outcome, _ = score_case(case.expect, before, before, Response())
    entries = charges.charge_calls(evaluation, workspace, is_final=True)
    return CaseResult(
        outcome=outcome,
        failures=failures,
        error=response.error,
        is_passed_by_inaction=inaction_outcome == CaseOutcome.CORRECT,
        **{
            name: sum(getattr(entry, name) for entry in entries)
            for name in ("input_tokens", "cached_tokens", "output_tokens", "credits")
        },
    )


def _run_conversation(
    evaluation: Evaluation, suite: Suite, conversation: Conversation, slot: Slot
) -> None:
    future = submit_coroutine(evaluate_conversation(slot, conversation))
    deadline = time.monotonic() + evaluation.timeout_seconds
    try:
        while not wait([future], MAX_POLL_SECONDS).done and time.monotonic() < deadline:
            with _lock_evaluation(evaluation.id) as locked_evaluation:  # Renews the lease.
                if lease_manager.is_shutting_down or locked_evaluation.is_stop_requested:
                    return
    finally:
        future.cancel()
    timeout_error = TIMEOUT_MESSAGE_TEMPLATE.format(evaluation.timeout_seconds)
    result = (
        CaseResult(outcome=CaseOutcome.UNCHANGED, error=timeout_error)
        if future.cancelled()
        else future.result()
    )
    result.is_passed_by_inaction = conversation.expect == "nothing"
    with _lock_evaluation(evaluation.id) as locked_evaluation:
        if locked_evaluation.done_count == evaluation.done_count:
            _store_result(locked_evaluation, suite, conversation, result)


def _store_result(
    evaluation: Evaluation, suite: Suite, case: Case | Conversation, result: CaseResult
) -> None:
    result.evaluation, result.position = evaluation, evaluation.done_count
    result.name, result.category = case.name, case.category
    result.digest = suite.compute_digest(case)
    result.save()
    _update_evaluation(
        evaluation, done_count=evaluation.done_count + 1, case_started_at=None, encoded_state=""
    )


def _require_editor(evaluation: Evaluation) -> Member | None:
    """Return the member who started `evaluation`, or None if it has no workspace."""
    if evaluation.workspace_id is None:
        return None
    if evaluation.user_id:
        with open_user_transaction(evaluation.user_id):
            for member in filter_membership(evaluation.user_id, evaluation.workspace_id):
                if not filter_untrashed(Bot, member).filter(pk=str(evaluation.bot_id)).exists():
                    raise ValidationError("The bot was deleted.")
                if member.is_editor:
                    return member
    raise ValidationError("The member who started this run is no longer an editor.")


def _write_end(evaluation: Evaluation, status: EvaluationStatus, error: str = "") -> None:
    if workspace := temporary_workspace.find_workspace(evaluation.id):
        charges.charge_calls(evaluation, workspace, is_final=True)
        temporary_workspace.delete_workspace(evaluation.id)
    _update_evaluation(evaluation, status=status, error=error, encoded_suite="", encoded_state="")
    history = Evaluation.objects.filter(bot=evaluation.bot_id).order_by("-created_at")
    old_runs = Evaluation.objects.filter(pk__in=history.values("id")[MAX_STORED_EVALUATIONS:])
    old_runs.exclude(status=EvaluationStatus.RUNNING).delete()


def _update_evaluation(evaluation: Evaluation, **fields: object) -> None:
    vars(evaluation).update(fields)
    evaluation.save(update_fields=fields)


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return format_error(error)
    if isinstance(error, ProviderError):
        return str(error)
    logger.error("An evaluation failed.", exc_info=error)
    return "An unexpected error occurred. The server's log has the details."
