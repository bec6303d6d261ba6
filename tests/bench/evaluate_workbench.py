"""Converts a directory of WorkBench cases to a case file, and runs `onnie eval` on it.

python -m tests.bench.evaluate_workbench DIRECTORY [OPTIONS OF `onnie eval`]
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from datetime import date
from pathlib import Path

from onnie import cli

DATASET_TODAY = date(2023, 11, 30)
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")


def convert_table(name, path):
    """Date columns are shifted, so that the data set's today is the day of the run."""
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    types = []
    for index in range(len(header)):
        cells = [row[index] for row in rows if row[index]]
        is_date_column = cells and all(map(_ISO_DATE_PATTERN.fullmatch, cells))
        types.append("date" if is_date_column else "text")
        for row in rows:
            if is_date_column and row[index]:
                day_offset = (date.fromisoformat(row[index]) - DATASET_TODAY).days
                row[index] = f"{{today{day_offset:+}}}"
    return {"name": name, "columns": dict(zip(header, types, strict=True)), "rows": rows}


def convert_change(change, table_name, key_column):
    if "insert" in change:
        # The request names a month and a day. It is sent as written, so any year is correct.
        values = change["insert"]
        dates = {
            name: [value[4:]]
            for name, value in values.items()
            if _ISO_DATE_PATTERN.fullmatch(value)
        }
        return {
            "create": "record",
            "table": table_name,
            "values": {name: value for name, value in values.items() if name not in dates},
            "contains": dates,
            "ignore": [key_column],
        }
    action = "update" if "update" in change else "delete"
    return {
        action: "record",
        "table": table_name,
        "where": {key_column: change[action]},
        "values": change.get("values", {}),
    }


def convert_dataset(directory):
    lines = (directory / "cases.jsonl").read_text(encoding="utf-8").splitlines()
    source_cases = list(map(json.loads, lines))
    file_names = {case["table"]: case["file"] for case in source_cases}
    tables = [convert_table(name, directory / file_name) for name, file_name in file_names.items()]
    cases = [
        {
            "name": f"workbench {number}",
            "category": case["template"],
            "data": ["workbench"],
            "request": case["request"],
            "expect": {
                "changes": [
                    convert_change(change, case["table"], case["key"]) for change in case["changes"]
                ]
            },
        }
        for number, case in enumerate(source_cases, 1)
    ]
    return {"data": {"workbench": {"tables": tables}}, "cases": cases}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with cases.jsonl and its CSV files")
    arguments, eval_arguments = parser.parse_known_args()
    with tempfile.NamedTemporaryFile("w", suffix=".json", encoding="utf-8") as case_file:
        json.dump(convert_dataset(arguments.directory), case_file, ensure_ascii=False)
        case_file.flush()
        sys.argv[1:] = ["eval", case_file.name, *eval_arguments]
        cli.main()


if __name__ == "__main__":
    main()
