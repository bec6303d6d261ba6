"""Compares what the clients and the model recorded with the rows in the database."""

import json
from collections import Counter, defaultdict

from tests.faults.model import DIRECTIVE_PATTERN

# These can kill a worker between a reply's last byte and its commit.
FATAL_FAULTS = ("kill worker", "kill everything", "terminate worker")
FATAL_WINDOW_SECONDS = 2  # On an overloaded machine, a worker reads its streams over a second late.
RECOVERY_SECONDS = 10  # For Postgres to restart and the pool to reconnect.
LEDGER_EXECUTIONS_SQL = "SELECT execution_id::text FROM engine_token_ledger"
RESUMED_EXECUTIONS_SQL = (
    "SELECT execution_id::text FROM engine_execution_events WHERE type = 'execution_resumed'"
)
SPENDING_MISMATCHES_SQL = """
    SELECT workspace_id FROM engine_token_ledger AS entry GROUP BY 1 HAVING sum(credits) <> (
        SELECT coalesce(sum(credits), 0) FROM engine_spending WHERE whose = entry.workspace_id
    )
"""


class InvariantChecker:
    def __init__(self, database, simulated_users, model, faults):
        self.simulated_users, self.model, self.faults = simulated_users, model, faults
        self.fetch_rows = lambda sql: database.execute(sql).fetchall()
        self.turns = [turn for user in simulated_users for turn in user.turns]
        self.tasks = {id: turn for user in simulated_users for id, turn in user.tasks.items()}
        self.executions = {
            row[0]: row[1:]
            for row in self.fetch_rows(
                "SELECT id::text, status, error, chat_id::text FROM engine_executions"
            )
        }
        self.messages_by_execution = defaultdict(list)
        for execution, *message in self.fetch_rows(
            "SELECT execution_id::text, role, content, encoded_calls, tool_call_id"
            " FROM engine_messages ORDER BY position"
        ):
            self.messages_by_execution[execution].append(message)
        self.ledger_counts = self.fetch_rows(
            "SELECT count(*), count(*) FILTER (WHERE estimated) FROM engine_token_ledger"
        )
        self.charge_counts = Counter(
            response_serial
            for (response_serial,) in self.fetch_rows(
                "SELECT input_tokens FROM engine_token_ledger WHERE NOT estimated"
            )
        )

    def find_violations(self):
        check_methods = (
            self.check_replies,
            self.check_task_runs,
            self.check_writes,
            self.check_calls,
            self.check_clients,
            self.check_ledger,
        )
        return [violation for check_method in check_methods for violation in check_method()]

    def count_failures(self):
        return Counter(error for status, error, _ in self.executions.values() if status == "failed")

    def get_estimated_responses(self):
        """Return the answers that were sent completely but have only an estimated ledger row."""
        responses = self.model.responses.items()
        return {
            response_serial: model_response
            for response_serial, model_response in responses
            if model_response.completed_at and not self.charge_counts[response_serial]
        }

    def check_replies(self):
        text_counts = Counter(
            text for rows in self.messages_by_execution.values() for _, text, *_ in rows
        )
        for turn in self.turns:
            status, error, _ = self.executions.get(turn.execution_id, ("missing", "", ""))
            messages = self.messages_by_execution[turn.execution_id]
            responses = [
                text for role, text, calls, _ in messages if role == "assistant" and not calls
            ]
            if turn.duration_seconds is None or text_counts[turn.directive] == 0:
                yield f"lost: {turn.turn_key} is {status}, and its sender saw no end"
            elif text_counts[turn.directive] > 1 or len(responses) > 1:
                yield (
                    f"doubled: {turn.turn_key} has {text_counts[turn.directive]} messages"
                    f" and {responses}"
                )
            elif status == "completed" and not (
                responses and responses[0].startswith(turn.turn_key)
            ):
                yield f"lost: {turn.turn_key} completed with {responses}"
            elif status != "completed" and responses:
                yield f"doubled: {turn.turn_key} has both a reply and a failure"
            elif status != "completed" and not error:
                yield f"lost: {turn.turn_key} is {status} and does not say why"
        for (id,) in self.fetch_rows(
            "SELECT execution_id FROM engine_execution_events WHERE type = 'execution_end'"
            " GROUP BY 1 HAVING count(*) > 1"
        ):
            yield f"doubled: {id} ended twice"
        yield from (
            f"crashed: {message}" for message in self.count_failures() if "inside Onnie" in message
        )
        yield from (f"running: {id}" for id, row in self.executions.items() if row[0] == "running")

    def check_task_runs(self):
        for id, status, comments in self.fetch_rows(
            "SELECT t.id::text, status, count(c.id) FROM workspaces_tasks t"
            " LEFT JOIN workspaces_comments c ON c.task_id = t.id GROUP BY 1, 2"
        ):
            if id in self.tasks and (status not in ("done", "failed") or comments != 1):
                yield f"task: {self.tasks[id].turn_key} is {status} with {comments} comments"

    def check_writes(self):
        titles = Counter(
            title for (title,) in self.fetch_rows("SELECT title FROM workspaces_pages")
        )
        steps = Counter(title.rsplit(" ", 1)[0] for title in titles.elements())
        yield from (
            f"doubled: the write {step}"
            for step, occurrence_count in steps.items()
            if occurrence_count > 1
        )
        confirmed_keys = set()
        for messages in self.messages_by_execution.values():
            results = {call_id: text for _, text, _, call_id in messages}
            for call in _list_calls(messages):
                if results.get(call["id"], "").startswith("Created page"):
                    confirmed_keys.add(json.loads(call["arguments"])["title"])
        yield from (
            f"write: {title} and its result disagree" for title in confirmed_keys ^ set(titles)
        )

    def check_calls(self):
        for execution, messages in self.messages_by_execution.items():
            if sorted(tool_call["id"] for tool_call in _list_calls(messages)) != sorted(
                id for *_, id in messages if id
            ):
                yield f"unanswered: the calls of {execution} do not match their results"

    def check_clients(self):
        texts = defaultdict(dict)
        for chat, position, text in self.fetch_rows(
            "SELECT chat_id::text, position, content FROM engine_messages WHERE role = 'assistant'"
        ):
            texts[chat][position] = text
        for tab in (tab for user in self.simulated_users for tab in user.tabs):
            if tab.texts != texts[tab.chat_id]:
                yield f"screen: {tab.chat_id} differs from what is stored"
            if tab.sequence_numbers != list(range(1, len(tab.sequence_numbers) + 1)):
                yield f"screen: {tab.chat_id} missed or repeated an event"
            if any(self.executions[id][2] != tab.chat_id for id in tab.executions):
                yield f"leak: {tab.chat_id} got another chat's frame"

    def check_ledger(self):
        yield from (
            f"doubled: {response_serial} is charged twice"
            for response_serial in self.model.responses
            if self.charge_counts[response_serial] > 1
        )
        for messages in self.messages_by_execution.values():
            for role, text, *_ in messages:
                if role == "assistant" and not self.charge_counts[int(text.split()[1])]:
                    yield f"ledger: the stored reply {text[:20]} has no row"
        outage_timestamps = [
            fault.started_at for fault in self.faults if fault.name == "kill postgres"
        ]
        fatal_faults = [fault for fault in self.faults if fault.name in FATAL_FAULTS]
        for serial_number, model_response in self.get_estimated_responses().items():
            # No ledger row can be finalised while Postgres is down.
            min_timestamp = model_response.completed_at - FATAL_WINDOW_SECONDS
            max_timestamp = model_response.completed_at + FATAL_WINDOW_SECONDS
            if any(
                model_response.completed_at - RECOVERY_SECONDS < started_at < max_timestamp
                for started_at in outage_timestamps
            ):
                max_timestamp = model_response.completed_at + RECOVERY_SECONDS
            if not any(min_timestamp < fault.started_at < max_timestamp for fault in fatal_faults):
                nearby_offsets_seconds = [
                    (fault.name, round(offset_seconds, 1))
                    for fault in self.faults
                    if abs(offset_seconds := fault.started_at - model_response.completed_at) < 30
                ]
                yield (
                    f"ledger: {serial_number} is only estimated;"
                    f" seconds to faults: {nearby_offsets_seconds}"
                )
        yield from self.check_row_counts()
        for (workspace_id,) in self.fetch_rows(SPENDING_MISMATCHES_SQL):
            yield f"ledger: the spending total of {workspace_id} differs from its rows"

    def check_row_counts(self):
        """Each billable request has a row. Only a restart leaves a row with no request."""
        keys_by_execution = {
            execution: directive_match[1]
            for execution, messages in self.messages_by_execution.items()
            if (directive_match := DIRECTIVE_PATTERN.search(messages[0][1] if messages else ""))
        }
        row_counts, restart_counts = (
            Counter(keys_by_execution.get(execution, "") for (execution,) in self.fetch_rows(sql))
            for sql in (LEDGER_EXECUTIONS_SQL, RESUMED_EXECUTIONS_SQL)
        )
        for turn_key, request_count in list(self.model.request_counts.items()):
            if row_counts[turn_key] < (expected := self.model.billable_counts[turn_key]):
                yield (
                    f"ledger: {turn_key or 'learning'} has {row_counts[turn_key]} rows"
                    f" for {expected} calls"
                )
            elif turn_key and row_counts[turn_key] > request_count + restart_counts[turn_key]:
                yield (
                    f"doubled: {turn_key} has {row_counts[turn_key]} rows for {request_count} calls"
                )


def _list_calls(messages):
    return [call for _, _, calls, _ in messages for call in json.loads(calls or "[]")]
