"""Parses and validates a case file, and selects cases from it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec
import yaml
from django.core.exceptions import ValidationError
from django.utils import timezone
from msgspec.structs import replace

from engine.evaluations.cases import (
    ADMIN_NAME,
    MAX_CASES,
    MAX_ROWS,
    MEMORY_CATEGORY,
    REQUESTER_NAME,
    Case,
    ExpectedChange,
    StartingData,
    Suite,
    TableData,
)
from engine.evaluations.scoring import has_values
from engine.evaluations.state import ITEM_SOURCES
from workspaces.core.errors import SizeLimitError
from workspaces.core.text import sanitize_json, truncate_text
from workspaces.formats.cells import Column, InvalidCellError

MAX_FILE_BYTES = 2**20
MAX_NESTING_DEPTH = 12


def load_shipped_suite(categories: Collection[str] = ()) -> Suite:
    """The memory conversations are included only if `categories` names them."""
    suite = parse_suite((files(__package__) / "agent_cases.yaml").read_bytes())
    if MEMORY_CATEGORY in categories:
        memory_suite = parse_suite((files(__package__) / "memory_cases.yaml").read_bytes())
        suite.conversations = memory_suite.conversations
    return suite


def parse_suite(source: bytes) -> Suite:
    """Raise ValidationError, with the location, if `source` is not a valid case file."""
    if len(source) > MAX_FILE_BYTES:
        raise SizeLimitError("A case file can be at most 1 MB.")
    try:
        suite = msgspec.convert(_parse_yaml(source), Suite, strict=False)
    except msgspec.ValidationError as error:
        raise ValidationError(f"Invalid case file: {truncate_text(str(error), 300)}") from error
    if not 0 < len(suite.all_cases) <= MAX_CASES:
        raise ValidationError(
            f"A case file must have 1 to {MAX_CASES} cases. This one has {len(suite.all_cases)}."
        )
    for problem in _find_duplicates("cases", (case.name for case in suite.all_cases)):
        raise ValidationError(problem)
    validated_data_names: set[tuple[str, ...]] = set()
    for case in suite.cases:
        for problem in _find_case_problems(suite, case, validated_data_names):
            raise ValidationError(f"Case “{case.name}”: {problem}")
    return suite


def select_cases(suite: Suite, names: Collection[str], categories: Collection[str]) -> Suite:
    """Keep the cases that are in `names` or in `categories`, or all if both are empty."""
    if not (names or categories):
        return suite
    known_categories = dict.fromkeys(case.category for case in suite.all_cases)
    for problem in chain(
        _find_unknown_names("category", categories, known_categories),
        _find_unknown_names("case", names, [case.name for case in suite.all_cases]),
    ):
        raise ValidationError(problem)

    def filter_cases(cases: list[Any]) -> list[Any]:
        return [case for case in cases if case.name in names or case.category in categories]

    return replace(
        suite, cases=filter_cases(suite.cases), conversations=filter_cases(suite.conversations)
    )


def _parse_yaml(source: bytes) -> Any:
    """Every scalar is a string, so that `007` and `no` stay as they were written."""
    try:
        depth = 0
        for event in yaml.parse(source, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):  # Aliases could multiply the file's size.
                raise ValidationError("A case file cannot have YAML aliases. Share with `data`.")
            if depth > MAX_NESTING_DEPTH:
                raise ValidationError("The case file is nested too deeply.")
        return sanitize_json(yaml.load(source, yaml.CBaseLoader))
    except yaml.YAMLError as error:
        error_mark = getattr(error, "problem_mark", None)
        location = f" in line {error_mark.line + 1}" if error_mark else ""
        raise ValidationError(f"The case file is not valid YAML{location}.") from error


def _find_case_problems(
    suite: Suite, case: Case, validated_data_names: set[tuple[str, ...]]
) -> Iterator[str]:
    """The caller stops at the first problem, so each check can rely on those before it."""
    yield from _find_unknown_names("data", case.data, suite.data)
    yield from _find_duplicates("data", case.data)
    case, data = suite.resolve_case(case, timezone.now().date())
    if tuple(case.data) not in validated_data_names:
        validated_data_names.add(tuple(case.data))
        yield from _find_data_problems(data)
    citable_names = [
        *(page.title for page in data.pages),
        *(task.title for task in data.tasks),
        *(file.name for file in data.files),
        *(table.name for table in data.tables),
        *(project.name for project in data.projects),
    ]
    yield from _find_unknown_names("item to cite", case.expect.citations, citable_names)
    tables = {table.name: table for table in data.tables}
    has_new_table = any(change.create == "table" for change in case.expect.changes)
    for number, change in enumerate(case.expect.changes, 1):
        for problem in _find_change_problems(change, tables, has_new_table):
            yield f"change {number}: {problem}"


def _find_data_problems(data: StartingData) -> Iterator[str]:
    member_names = [REQUESTER_NAME, ADMIN_NAME, *data.members]
    project_names = [project.name for project in data.projects]
    yield from _find_duplicates("members", member_names)
    yield from _find_duplicates("projects", project_names)
    yield from _find_duplicates("tables", (table.name for table in data.tables))
    yield from _find_duplicates("bots", (bot.name for bot in data.bots))
    items: list[Any] = [*data.tables, *data.pages, *data.files, *data.tasks]
    referenced_projects = filter(None, (item.project for item in items))
    yield from _find_unknown_names("project", referenced_projects, project_names)
    assignees = filter(None, (task.assignee for task in data.tasks))
    yield from _find_unknown_names("member", assignees, member_names)
    if sum(len(table.rows) for table in data.tables) > MAX_ROWS:
        yield f"Its tables can have at most {MAX_ROWS:,} rows in all."
    for table in data.tables:
        columns = [Column("", name, type) for name, type in table.columns.items()]
        for number, row in enumerate(table.rows, 1):
            location = f"Table “{table.name}”, row {number}"
            if len(row) != len(columns):
                yield f"{location} has {len(row)} cells for {len(columns)} columns."
            for column, cell in zip(columns, row, strict=True):
                try:
                    column.parse_cell(cell)
                except InvalidCellError as error:
                    yield f"{location}, “{column.name}”: {error}."


def _find_change_problems(
    change: ExpectedChange, tables: dict[str, TableData], has_new_table: bool
) -> Iterator[str]:
    if sum(map(bool, (change.create, change.update, change.delete))) != 1:
        yield "Give exactly one of create, update and delete."
    if change.create and change.where:
        yield "`where` is only for update and delete."
    if change.delete and change.expected_field_names:
        yield "A deletion takes only `table` and `where`."
    if change.update and not (change.values or change.contains):
        yield "An update needs `values` or `contains`."
    if (change.kind == "record") != bool(change.table):
        yield "Give `table` for a record, and for no other kind."
    field_names = [*change.where, *sorted(change.expected_field_names)]
    if change.kind != "record":
        yield from _find_unknown_names("field", field_names, ITEM_SOURCES[change.kind].fields)
    elif table := tables.get(change.table):
        yield from _find_unknown_names("column", field_names, table.columns)
        rows = (dict(zip(table.columns, row, strict=True)) for row in table.rows)
        if not (change.create or any(has_values(row, change.where) for row in rows)):
            yield f"`where` matches no row of “{table.name}”."
    elif not (change.create and has_new_table):
        yield from _find_unknown_names("table", [change.table], tables)


def _find_unknown_names(
    noun: str, names: Iterable[str], known_names: Collection[str]
) -> Iterator[str]:
    for name in names:
        if name not in known_names:
            choices = truncate_text(", ".join(known_names), 400) or "none"
            yield f"There is no {noun} “{truncate_text(name, 200)}”. Choices: {choices}."


def _find_duplicates(plural_noun: str, names: Iterable[str]) -> Iterator[str]:
    for name, count in Counter(names).items():
        if count > 1:
            yield f"“{name}” occurs {count} times among the {plural_noun}."
