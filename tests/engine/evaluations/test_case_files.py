import json
import re
from datetime import date

import pytest
from django.core.exceptions import ValidationError

from engine.evaluations.case_files import load_shipped_suite, parse_suite, select_cases
from engine.toolkit.tool_set import ToolSet
from tests.bench.evaluate_workbench import convert_dataset
from tests.engine.evaluations.steps import DATA, WIN_BAKERY, build_case, build_case_file
from tests.support.instance import REPO_ROOT


def build_change_file(**fields):
    return build_case_file(build_case("A", expect={"changes": [WIN_BAKERY | fields]}))


def build_row_file(*row):
    return build_case_file(build_case("A"), data={"tables": [DATA["tables"][0] | {"rows": [row]}]})


INVALID_FILES = {
    "not valid YAML in line 2": "cases:\n  - a: b: c",
    "cannot have YAML aliases": "data: &a {}\ncases: *a",
    "nested too deeply": "- " * 100_000,
    "at most 1 MB": "#" * (2**20 + 1),
    "must have 1 to 200 cases": "cases: []",
    "Expected `object`": "",
    "unknown field `expects` - at `$.cases[0]`": build_case_file(build_case("A", expects={})),
    "`$.cases[0].expect.reply[0]`": build_case_file(build_case("A", expect={"reply": ["a|"]})),
    "“A” occurs 2 times": build_case_file(build_case("A"), build_case("A")),
    "no data “other”. Choices: shared": build_case_file(build_case("A", data=["other"])),
    "no item to cite “B”": build_case_file(build_case("A", expect={"citations": ["B"]})),
    "row 1 has 1 cells for 3 columns": build_row_file("Bakery"),
    "row 1, “Due”: “soon” is not": build_row_file("Bakery", "Lead", "soon"),
    "Case “A”: change 1: There is no table “Leads”": build_change_file(table="Leads"),
    "no column “Status”. Choices: Account, Stage, Due": build_change_file(values={"Status": "A"}),
    "`where` matches no row": build_change_file(where={"Account": "Hotel"}),
    "exactly one of create, update and delete": build_change_file(delete="record"),
    "no field “Account”": build_change_file(update="page", table=""),
}


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_an_invalid_file_is_rejected_with_its_cause(expected_message):
    with pytest.raises(ValidationError) as error_info:
        parse_suite(INVALID_FILES[expected_message].encode())

    assert expected_message in error_info.value.message


def test_the_documented_example_is_valid():
    example = re.search(r"```yaml\n(.*?)```", (REPO_ROOT / "docs/evaluations.md").read_text(), re.S)

    assert len(parse_suite(example[1].encode()).cases) == 2


def test_the_shipped_cases_cover_four_categories_and_name_only_existing_tools():
    suite = load_shipped_suite()

    assert len(suite.all_cases) == 40
    categories = {case.category for case in suite.cases}
    assert categories == {"tables", "documents", "delegation", "privacy"}
    tool_names = "|".join(name for case in suite.cases for name in case.expect.tools).split("|")
    assert set(tool_names) <= set(ToolSet())
    assert len(select_cases(suite, ["count records"], ["documents"]).cases) == 11
    with pytest.raises(ValidationError, match="Choices: tables, documents"):
        select_cases(suite, [], ["table"])


def test_the_workbench_converter_shifts_dates_and_keeps_identifiers(tmp_path):
    (tmp_path / "jobs.csv").write_text("id,due\n007,2023-11-28\n")
    changes = [{"delete": "007"}, {"insert": {"due": "2023-12-04"}}]
    source_case = {"template": "T", "request": "Go", "table": "Jobs", "file": "jobs.csv"}
    (tmp_path / "cases.jsonl").write_text(
        json.dumps(source_case | {"key": "id", "changes": changes})
    )

    suite = parse_suite(json.dumps(convert_dataset(tmp_path)).encode())
    case, data = suite.resolve_case(suite.cases[0], date(2027, 3, 1))

    assert data.tables[0].rows == [["007", "2027-02-27"]]
    deletion, insertion = case.expect.changes
    assert (deletion.where, insertion.contains) == ({"id": "007"}, {"due": ["-12-04"]})
