"""Starts, stops and fetches evaluations."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from engine.access import list_workspace_bots
from engine.evaluations.case_files import load_shipped_suite, parse_suite, select_cases
from engine.evaluations.charges import require_remaining_budget
from engine.executions.signals import send_task
from engine.models import Bot, Evaluation, EvaluationStatus, Tier, Variant
from engine.worker.lease_manager import LEASE_DURATION
from workspaces.access import require_role
from workspaces.core.errors import ConflictError
from workspaces.models import Member, Role
from workspaces.models.accounts import MAX_ONNIE_MD_CHARACTERS

DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 1800, 86_400


@dataclass(frozen=True)
class EvaluationOptions:
    source: bytes | None = None  # A case file. By default, the shipped cases.
    names: Collection[str] = ()
    categories: Collection[str] = ()
    instructions: str | None = None  # By default, the bot's own.
    tier: str = Tier.FAST
    variant: str | None = None  # By default, the bot's own.
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS


def filter_evaluations(actor: Member) -> QuerySet[Evaluation]:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    evaluations = Evaluation.objects.filter(workspace=actor.workspace_id)
    return evaluations.defer("encoded_suite", "encoded_state").order_by("-created_at")


def start_evaluation(*, actor: Member, bot_id: UUID, options: EvaluationOptions) -> Evaluation:
    require_role(actor, Role.EDITOR, Role.ADMIN)
    bot = get_object_or_404(list_workspace_bots(actor), pk=bot_id)
    evaluation = Evaluation(workspace_id=actor.workspace_id, user_id=actor.user_id, bot=bot)
    require_remaining_budget(evaluation)
    return _enqueue_evaluation(evaluation, bot, options)


def start_operator_evaluation(options: EvaluationOptions) -> Evaluation:
    """Evaluate a new Superagent, at no workspace's cost. Call in an operator transaction."""
    default_bot = Bot(is_superagent=True, default_model_variant=Variant.STANDARD)
    return _enqueue_evaluation(Evaluation(), default_bot, options)


def stop_evaluation(*, actor: Member, evaluation_id: UUID) -> None:
    """The results so far are kept."""
    evaluation = get_object_or_404(filter_evaluations(actor), pk=evaluation_id)
    running_rows = Evaluation.objects.filter(pk=evaluation.id, status=EvaluationStatus.RUNNING)
    running_rows.update(is_stop_requested=True)


def _enqueue_evaluation(evaluation: Evaluation, bot: Bot, options: EvaluationOptions) -> Evaluation:
    if not 0 < options.timeout_seconds <= MAX_TIMEOUT_SECONDS:
        raise ValidationError(f"The timeout must be 1 to {MAX_TIMEOUT_SECONDS:,} seconds.")
    instructions = bot.onnie_md if options.instructions is None else options.instructions
    if len(instructions) > MAX_ONNIE_MD_CHARACTERS:
        limit = MAX_ONNIE_MD_CHARACTERS
        raise ValidationError(f"Instructions can have at most {limit:,} characters.")
    source, categories = options.source, options.categories
    suite = load_shipped_suite(categories) if source is None else parse_suite(source)
    suite = select_cases(suite, options.names, categories)
    if suite.conversations and evaluation.workspace_id:
        raise ValidationError(
            "Conversations score the model and not a bot. "
            "The operator can run them with `onnie eval`, without --workspace."
        )
    suite.cases = [case for case in suite.cases if bot.is_superagent or not case.superagent_only]
    if not suite.all_cases:
        raise ValidationError(f"These cases are only for the Superagent, which {bot} is not.")
    evaluation.instructions = instructions
    evaluation.is_draft = instructions.splitlines() != bot.onnie_md.splitlines()
    evaluation.tier, evaluation.variant = options.tier, options.variant or bot.default_model_variant
    evaluation.timeout_seconds = options.timeout_seconds
    evaluation.encoded_suite = msgspec.json.encode(suite).decode()
    evaluation.case_count = len(suite.all_cases)
    evaluation.lease_expires_at = timezone.now() + LEASE_DURATION
    try:
        with transaction.atomic():
            evaluation.save()
    except IntegrityError as error:
        raise ConflictError("This workspace is running an evaluation already.") from error
    transaction.on_commit(lambda: send_task("run_evaluation", evaluation.id))
    return evaluation
