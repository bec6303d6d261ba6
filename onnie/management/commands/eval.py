import json
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from django.conf import settings
from django.core.management import CommandError, CommandParser

from engine.access import list_workspace_bots
from engine.evaluations import actions
from engine.evaluations.case_files import MAX_FILE_BYTES
from engine.evaluations.reports import RESULT_FIELDS, Report, Totals
from engine.evaluations.runner import end_evaluation
from engine.models import CaseResult, Evaluation, EvaluationStatus, Tier, Variant
from onnie.management.base import ServicesCommand
from onnie.supervisor import pids
from onnie.supervisor.application import create_python_child
from onnie.supervisor.child import ChildProcess, stop_children
from workspaces.core.text import decode_text, sanitize_text
from workspaces.db.transactions import (
    execute_query,
    open_operator_transaction,
    open_user_transaction,
)
from workspaces.models import Member, Role

POLL_INTERVAL_SECONDS = 0.2
_HAS_WORKER_SQL = """
    SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND classid = onnie.worker_lock_class()::oid
    AND datname = current_database()
"""


class Command(ServicesCommand):
    help = "Runs evaluation cases on the configured model, in temporary workspaces."

    def add_arguments(self, parser: CommandParser) -> None:
        add_argument = parser.add_argument
        add_argument("file", nargs="?", type=Path, help="a case file; by default the shipped cases")
        add_argument("--case", action="append", default=[], help="run this case; repeatable")
        add_argument("--category", action="append", default=[], help="run these cases; repeatable")
        add_argument("--workspace", type=sanitize_text, help="evaluate its bot, and charge it")
        add_argument("--bot", type=sanitize_text, help="by default the Superagent")
        add_argument("--instructions", type=Path, help="a file to use in place of the bot's own")
        add_argument("--tier", choices=Tier.values, default=Tier.FAST)
        add_argument("--variant", choices=Variant.values)
        add_argument(
            "--timeout",
            type=int,
            default=actions.DEFAULT_TIMEOUT_SECONDS,
            help="seconds for each case (default: %(default)s)",
        )
        add_argument("--output", type=Path, help="append each result to this file, as a JSON line")
        add_argument("--traces", action="store_true", help="print each case's trace")

    def handle(self, *args: Any, **options: Any) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        output_path = options["output"]
        try:
            output_file = output_path.open("a", encoding="utf-8") if output_path else nullcontext()
        except OSError as error:
            raise CommandError(f"Cannot write {output_path}: {error.strerror}.") from error
        with output_file as output:
            evaluation = start_evaluation(options)
            try:
                with ensure_worker() as worker:
                    while self.print_new_results(evaluation, output, options["traces"]):
                        if worker and not worker.is_running:
                            raise CommandError("The worker has exited. Its output is above.")
                        time.sleep(POLL_INTERVAL_SECONDS)
            finally:
                end_evaluation(evaluation.id, EvaluationStatus.STOPPED)
                self.print_totals(evaluation)
        if evaluation.status != EvaluationStatus.COMPLETED:
            raise CommandError(evaluation.error or "The evaluation was stopped.")

    def print_new_results(
        self, evaluation: Evaluation, output: IO[str] | None, should_print_traces: bool
    ) -> bool:
        """Return whether `evaluation` is still running."""
        printed_count = evaluation.done_count
        with open_operator_transaction():
            evaluation.refresh_from_db(fields=["status", "error", "model", "done_count"])
            positions = range(printed_count, evaluation.done_count)
            results = list(evaluation.results.filter(position__in=positions))
            report = Report.load(evaluation) if results else Report([], None, {})
        for result in results:
            lines = format_result(result, report.get_previous_result(result), should_print_traces)
            self.stdout.write("\n".join(map(escape_control_characters, lines)))
            self.stdout.flush()
            if output:
                fields = {name: getattr(result, name) for name in RESULT_FIELDS}
                print(json.dumps(fields, default=float), file=output, flush=True)
        return evaluation.is_running

    def print_totals(self, evaluation: Evaluation) -> None:
        with open_operator_transaction():
            report = Report.load(evaluation)
        if not report.results:
            return
        counts = f"{len(report.results)} of {evaluation.case_count} cases"
        self.stdout.write(f"\n{evaluation.model} ({evaluation.tier}), {counts}")
        if previous_run := report.previous_evaluation:
            started_at = f"{previous_run.created_at:%Y-%m-%d %H:%M} UTC"
            self.stdout.write(
                f"Previous run: {previous_run.model} ({previous_run.tier}), {started_at}"
            )
        for label, totals, previous_totals in report.list_totals():
            self.stdout.write(escape_control_characters(f"{label}: {format_totals(totals)}"))
            if previous_totals:
                self.stdout.write(f"  previous: {format_totals(previous_totals)}")


def start_evaluation(options: dict[str, Any]) -> Evaluation:
    instructions = options["instructions"] and read_file(options["instructions"])
    evaluation_options = actions.EvaluationOptions(
        source=options["file"] and read_file(options["file"]),
        names=options["case"],
        categories=options["category"],
        instructions=None if instructions is None else sanitize_text(decode_text(instructions)[0]),
        tier=options["tier"],
        variant=options["variant"],
        timeout_seconds=options["timeout"],
    )
    with open_operator_transaction():
        if not options["workspace"]:
            if options["bot"]:
                raise CommandError("--bot needs --workspace.")
            return actions.start_operator_evaluation(evaluation_options)
        editor = find_editor(options["workspace"])
        with open_user_transaction(editor.user_id):
            bot_id = find_bot_id(editor, options["bot"])
            return actions.start_evaluation(actor=editor, bot_id=bot_id, options=evaluation_options)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from error


def find_editor(workspace_name: str) -> Member:
    """Return the workspace's earliest admin, or else its earliest editor."""
    matches = execute_query("SELECT * FROM onnie.workspaces_called(%s)", workspace_name)
    if len(matches) != 1:
        raise CommandError(
            f"{len(matches)} workspaces are called {workspace_name}. Pass the name or id of one."
        )
    [(workspace_id, user_id)] = matches
    with open_user_transaction(user_id):
        editors = Member.objects.filter(workspace=workspace_id, role__in=[Role.ADMIN, Role.EDITOR])
        if editor := editors.order_by("role", "created_at").first():
            return editor
    raise CommandError(f"{workspace_name} has no admin or editor.")


def find_bot_id(editor: Member, name: str | None) -> UUID:
    bots = list_workspace_bots(editor)
    matches = list(bots.filter(name__iexact=name) if name else bots.filter(is_superagent=True))
    if len(matches) != 1:
        bot_names = ", ".join(bot.name for bot in bots)
        raise CommandError(f"{len(matches)} bots are called {name}. The bots are: {bot_names}.")
    return matches[0].id


@contextmanager
def ensure_worker() -> Iterator[ChildProcess | None]:
    """Run a worker for the duration of the block, unless the instance has one."""
    directory = settings.DATA_DIRECTORY
    with open_operator_transaction():
        has_worker = bool(execute_query(_HAS_WORKER_SQL))
    if has_worker or pids.find_process(directory, pids.SUPERVISOR_NAME):
        yield None
        return
    arguments = [
        "celery",
        "--app=onnie",
        "--quiet",
        "worker",
        "--loglevel=WARNING",
        "--without-mingle",
    ]
    worker = create_python_child(directory, "eval-worker", arguments, {"C_FORCE_ROOT": "1"})
    worker.start()
    try:
        yield worker
    finally:
        stop_children([worker])


def format_result(
    result: CaseResult, previous_result: CaseResult | None, has_trace: bool
) -> Iterator[str]:
    comparison = f", previous: {previous_result.outcome}" if previous_result else ""
    tokens = f"{result.input_tokens:,} in ({result.cached_tokens:,} cached)"
    tokens += f", {result.output_tokens:,} out"
    yield f"{result.outcome:10}{result.name} ({result.seconds:.0f} s, {tokens}{comparison})"
    for message in filter(None, [result.error, *result.failures]):
        yield f"{'':10}- {message}"
    for step in result.trace if has_trace else ():
        for line in f"[{step['thread']}] {step['type']}: {step['text']}".splitlines():
            yield f"{'':10}| {line}"


def format_totals(totals: Totals) -> str:
    counts = ", ".join(f"{count} {outcome}" for outcome, count in totals.outcome_counts.items())
    errors = f" ({totals.error_count} did not finish)" if totals.error_count else ""
    cost = f"{totals.tokens:,} tokens, {totals.credits:.4f} credits, {totals.seconds:.0f} s"
    return f"{counts} of {totals.case_count}{errors}; {cost}"


def escape_control_characters(line: str) -> str:
    """A model's text must not reach the terminal as escape sequences."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in line
    )
