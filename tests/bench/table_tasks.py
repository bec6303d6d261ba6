"""Solves each WorkBench table case with reference calls: one pattern for each template.

A pattern reads only the request and the result of `explore_table`, never the expected changes.
The calls run in a chat on a real `onnie up`, and each case ends with Undo.
"""

import argparse
import csv
import io
import json
import re
from collections import defaultdict
from datetime import date, datetime
from pathlib import Path

from tests.bench.site import start_bench_instance
from tests.support.scripted_model import Call, Completion

DATASET_TODAY = date(2023, 11, 30)
MAX_CALLS = 3
OWNER = "assigned_to_email"
ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
VALUE_LIST_PATTERN = re.compile(r"^- (\w+): .*record counts: (.*)$", re.MULTILINE)


class Request:
    """What a reader finds in a request, given the values that `explore_table` has listed."""

    def __init__(self, text, table_description, date_shift):
        self.text, self.date_shift = text, date_shift
        self.values_by_column = {
            column: [entry.rpartition(" (")[0] for entry in next(csv.reader([line]))]
            for column, line in VALUE_LIST_PATTERN.findall(table_description)
        }

    def find_values(self, column, text=None):
        """Return the values of `column` that the request mentions, in its order."""
        matches = {
            value: re.search(rf"\b{value.partition('.')[0]}", text or self.text, re.IGNORECASE)
            for value in self.values_by_column[column]
        }
        return sorted(filter(matches.get, matches), key=lambda value: matches[value].start())

    def find_value(self, column):
        return self.find_values(column)[0]

    @property
    def customer(self):
        return " ".join(re.search(r"([A-Z][a-z]+ ?){2,}", self.text)[0].split()[-2:])

    @property
    def customer_owner(self):
        return self.find_values(OWNER, self.text.replace(self.customer, ""))[0]

    @property
    def old_owner(self):
        possessive = re.search(r"\b(?!It)\w+'s", self.text)
        return self.find_values(OWNER, possessive and possessive[0])[0]

    @property
    def new_owner(self):
        return next(email for email in self.find_values(OWNER) if email != self.old_owner)

    @property
    def new_task(self):
        name = re.search(r"called (.*?) (to the|and assign)", self.text)[1]
        other_text = self.text.replace(name, "")
        due_text = re.search(r"due on (\w+ \d+)", self.text)[1]
        due_date = datetime.strptime(f"{due_text} {DATASET_TODAY.year}", "%B %d %Y").date()
        return {
            "task_name": name,
            "due_date": str(due_date + self.date_shift),
            **{
                column: self.find_values(column, other_text)[0]
                for column in (OWNER, "board", "list_name")
            },
        }

    def filter_by_owner(self, *filters, **values):
        return [*build_filters(**{OWNER: self.old_owner}, **values), *filters]

    def filter_by_product(self, status):
        return self.filter_by_owner(
            {"column": "status", "op": "in", "value": status},
            product_interest=self.find_value("product_interest"),
        )


def build_filters(**values):
    return [{"column": column, "value": value} for column, value in values.items()]


def build_date_filter(column, day):
    return {"column": column, "op": "lt", "value": day}


def build_update(filters, values, **options):
    return "update_records", {"filters": filters, "values": values, **options}


def build_deletion(filters):
    return "delete_records", {"filters": filters}


def build_insertion(values):
    return "write_records", {"records": [values]}


OVERDUE_FILTER = build_date_filter("due_date", "today")
PATTERNS = {
    "CRM 1": lambda request: build_update(
        build_filters(customer_name=request.customer), {"status": request.find_value("status")}
    ),
    "CRM 2": lambda request: build_deletion(build_filters(customer_name=request.customer)),
    "CRM 3": lambda request: build_insertion(
        {"customer_name": request.customer, OWNER: request.customer_owner, "status": "Lead"}
    ),
    "CRM 4": lambda request: build_update(
        build_filters(customer_name=request.customer), {OWNER: request.customer_owner}
    ),
    "CRM 5": lambda request: build_update(
        request.filter_by_product(["Lead"]), {OWNER: request.new_owner}
    ),
    "CRM 6": lambda request: build_update(
        request.filter_by_product(request.find_values("status")), {OWNER: request.new_owner}
    ),
    # The data set expects a deletion even where this template's wording is "move to lost".
    "CRM 7": lambda request: build_deletion(
        request.filter_by_product([request.find_value("status")])
    ),
    "CRM 8": lambda request: build_update(
        [
            *build_filters(
                status="Proposal", product_interest=request.find_value("product_interest")
            ),
            build_date_filter(
                "last_contact_date", re.search(r"\d+ weeks", request.text)[0] + " ago"
            ),
        ],
        {"status": "Lost"},
    ),
    "Project tasks 1": lambda request: build_update(
        request.filter_by_owner(list_name="In Progress"), {"list_name": "In Review"}
    ),
    "Project tasks 2": lambda request: build_insertion(request.new_task),
    "Project tasks 3": lambda request: build_update(
        request.filter_by_owner(OVERDUE_FILTER, list_name="Backlog"), {"list_name": "In Progress"}
    ),
    "Project tasks 4": lambda request: build_update(
        request.filter_by_owner(list_name="In Review"), {"list_name": "Completed"}
    ),
    "Project tasks 5": lambda request: build_update(
        request.filter_by_owner(list_name="In Progress"), {OWNER: request.new_owner}
    ),
    "Project tasks 6": lambda request: build_update(
        request.filter_by_owner(list_name="In Progress"), {"list_name": "Backlog"}
    ),
    "Project tasks 7": lambda request: build_update(
        request.filter_by_owner(OVERDUE_FILTER, list_name="Backlog"), {OWNER: request.new_owner}
    ),
    "Project tasks 8": lambda request: build_update(
        request.filter_by_owner(list_name="Backlog"),
        {OWNER: request.new_owner},
        sort="due_date",
        limit=1,
    ),
}


def shift_dates(value, date_shift):
    is_date = ISO_DATE_PATTERN.fullmatch(value)
    return str(date.fromisoformat(value) + date_shift) if is_date else value


def import_table(user_client, path, name, date_shift):
    rows = csv.reader(io.StringIO(path.read_text()))
    csv.writer(text := io.StringIO()).writerows(
        [shift_dates(value, date_shift) for value in row] for row in rows
    )
    response = user_client.upload_file("tables/import", text.getvalue().encode(), f"{name}.csv")
    return response.raise_for_status().json()


def load_rows(user_client, table):
    names = {column["key"]: column["name"] for column in table["columns"]}
    rows = user_client.run_sql(
        "SELECT cells::text FROM workspaces_records WHERE table_id = %s AND trashed_at IS NULL"
        " ORDER BY number",
        table["id"],
    )
    return [{names[key]: cell for key, cell in json.loads(cells).items()} for (cells,) in rows]


def apply_changes(rows, case, date_shift):
    rows_by_key = {row[case["key"]]: row for row in rows}
    for index, change in enumerate(case["changes"]):
        values = change.get("values") or change.get("insert") or {}
        values = {name: shift_dates(value, date_shift) for name, value in values.items()}
        if "delete" in change:
            del rows_by_key[change["delete"]]
        else:
            row_key = change.get("update", index)
            rows_by_key[row_key] = rows_by_key.get(row_key, {}) | values
    return list(rows_by_key.values())


def run_case(user_client, model, case, date_shift):
    """Return the chat and the execution that has run the reference calls."""
    from engine.toolkit.tool_set import ToolSet

    table_argument, chat = {"table_id": case["table"]}, user_client.create_chat()

    def reply_with_write(model_request):
        table_description = model_request["messages"][-1]["content"]
        request = Request(case["request"], table_description, date_shift)
        name, arguments = PATTERNS[case["template"]](request)
        calls = [Call(name, table_argument | arguments)]
        if ToolSet()[name].is_on_demand:
            wrapped_call = Call("call_tool", {"tool_name": name, "arguments": calls[0].arguments})
            calls = [Call("load_tools", {"names": [name]}), wrapped_call]
        model.queue_steps(*calls[1:], Completion("Done."))
        return Completion(calls=calls[:1])

    model.reset()
    model.queue_steps(Call("explore_table", table_argument))
    model.default_handler = reply_with_write
    execution_id = chat.send(case["request"])
    if chat.wait_for_execution(execution_id)["reason"] == "awaiting_approval":
        chat.wait_for_execution(chat.post_action(execution_id, "approve"))
    return chat, execution_id


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.table_tasks", description=__doc__)
    parser.add_argument("directory", type=Path, help="has cases.jsonl and the CSV files")
    directory = parser.parse_args().directory
    cases = list(map(json.loads, (directory / "cases.jsonl").read_text().splitlines()))
    outcomes_by_template = defaultdict(list)
    with start_bench_instance() as (user_client, model):
        date_shift = user_client.user.get_local_date() - DATASET_TODAY
        tables = {
            name: import_table(user_client, directory / file_name, name, date_shift)
            for name, file_name in {case["table"]: case["file"] for case in cases}.items()
        }
        for case in cases:
            initial_rows = load_rows(user_client, table := tables[case["table"]])
            expected_rows = apply_changes(initial_rows, case, date_shift)
            chat, execution_id = run_case(user_client, model, case, date_shift)
            event_types = [event["type"] for event in chat.list_events(execution_id)]
            if not (is_correct := load_rows(user_client, table) == expected_rows):
                print(f"Incorrect: {case['request']}\n{model.requests[-1]['messages'][-1]}")
            user_client.post(f"executions/{execution_id}/undo/").raise_for_status()
            assert load_rows(user_client, table) == initial_rows, "Undo left a difference."
            flags = (is_correct, expected_rows == initial_rows, "approval_request" in event_types)
            outcomes_by_template[case["template"]].append((*flags, event_types.count("tool_call")))
    all_outcomes = [outcome for outcomes in outcomes_by_template.values() for outcome in outcomes]
    print("| Template | Cases | Correct | Need no change | Approvals | Most calls |")
    print("| --- " * 6 + "|")
    for template, outcomes in (outcomes_by_template | {"All": all_outcomes}).items():
        *flag_columns, call_counts = zip(*outcomes, strict=True)
        counts = [len(outcomes), *map(sum, flag_columns), max(call_counts)]
        print(f"| {template} | {' | '.join(map(str, counts))} |")
    if not all(is_correct and calls <= MAX_CALLS for is_correct, _, _, calls in all_outcomes):
        raise SystemExit(f"A case is incorrect, or took more than {MAX_CALLS} calls.")


if __name__ == "__main__":
    main()
