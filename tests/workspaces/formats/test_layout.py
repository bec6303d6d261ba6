"""Detecting header rows, records and rows to skip."""

import json
import re
from pathlib import Path

import pytest

from tests.workspaces.formats.test_reading import build_workbook, parse_column, parse_sheet

FILES_DIRECTORY = Path(__file__).parent / "files"
EXPECTED_ROWS = json.loads((FILES_DIRECTORY / "expected_rows.json").read_text())


def parse_lines(lines, **choices):
    return parse_sheet(lines.replace("/", "\n"), **choices)


def get_column_names(sheet):
    return ",".join(column.name for column in sheet.columns)


@pytest.mark.parametrize("file_name", EXPECTED_ROWS)
def test_sample_files_parse_to_the_expected_rows(file_name):
    sheet = parse_sheet((FILES_DIRECTORY / file_name).read_bytes())

    rows = [
        {column.name: column.cells[index] for column in sheet.columns}
        for index in range(sheet.row_count)
    ]
    assert rows == EXPECTED_ROWS[file_name]


@pytest.mark.parametrize(
    "lines",
    [
        "Firm,Year,Staff/Shell,2026,500/Total,2026,300",
        "Firm,Year,Staff/Shell,2026,200/BP,2026,300/Total,2026,500",
        "Firm,Staff/Shell,500/Total,500",
        "Firm,Staff/Shell,2/BP,3/Total,5/Eni,4",
        "Firm,Land,Staff/Shell,UK,2/BP,UK,3/Total,France,5",
        "Product,Qty/Soap,2/Floss,3/Total Care mouthwash,5",
        "Product,Qty,Price/Soap,2,1/Floss,3,2/Colgate Total,5,3",
        "Product,Qty,Note/Soap,2,new/Floss,3,old/Total Care mouthwash,5,",
        "Film,Score/Up,4/Jaws,4/Sum of All Fears,8",
        "Name,Phone/Ada,555/Bo,556/Page Turner,",
        "Name,Phone/Ada,555/Bo,556//Page Turner,",
        "Task,Hours/Plan,1/Build,2/Created by mistake,/Note: call Bo,/#42,",
        "Id,Name/1,Ada/2,Bo/X9,",
        "Size,Unit/m,kg/large,box/small,bag",
        "Team,Lead/(none),(vacant)/Sales,Ada",
        "Name,Q1 2027,Q2 2027/Ada,tbd,tbd/Bo,1,2/Cy,3,4",
        "Name,Q1 2027,Q2 2027//Ada,tbd,tbd/Bo,1,2/Cy,3,4",
        "Name,Week 1/Ada,sick/Bo,40/Cy,38",
        "Name,2026,2027/Ada,tbd,tbd/Bo,1,2/Cy,3,4",
        "Name,2027-01-04,2027-01-11/Ada,off,off/Bo,1,2/Cy,3,4",
        "Name,2027-01-04,2027-01-11//Ada,off,off/Bo,1,2/Cy,3,4",
        "Item,2027-01,2027-02/a,1,2/b,3,4",
        "City,0-17,18-64,65+/Oslo,1,2,3/Rome,3,4,5",
        "Shop,09:00,10:00/a,1,2/b,3,4",
        "Id,10,20/1,5,6/2,7,8",
        "Name,City/Ada,Oslo/Bo,Rome//Cy,Bern/Di,Graz",
        "Name//Ada/Bo",
    ],
)
def test_the_first_row_is_the_header_and_remaining_rows_are_records(lines):
    header, *records = filter(None, lines.split("/"))

    sheet = parse_lines(lines)

    assert (get_column_names(sheet), sheet.row_count) == (header, len(records))


@pytest.mark.parametrize(
    ("lines", "row_numbers"),
    [
        ("Firm,Seats,Fee/a,1,10/b,2,20/TOTAL:,3,30/Prices exclude tax,,", [4, 5]),
        ("Firm,City,Fee/a,x,1/b,y,2/Total,,3/c,x,4/d,y,5/Total,,9/Grand total,,12", [4, 7, 8]),
        ("Firm,City,Seats,Fee/a,x,1,10/b,y,2,20/Total sales,,3,30", [4]),
        ("Firm,Fee/a,1/b,2//Source: accounts,/Page 1 of 1,", [5, 6]),
        ("Id,Fee/1,1/2,2//Prices exclude tax,", [5]),
        ("Item,Fee,Qty/,$,-/a,1,2/b,3,4", [2]),
        ("Report,Spring,//Name,City,Qty/Ada,Oslo,1", [1]),
        ("Exported,2027-01-04,/Name,City,Qty/Ada,Oslo,1", [1]),
    ],
)
def test_skipped_rows_are_listed_in_the_notes(lines, row_numbers):
    sheet = parse_lines(lines)

    assert list(map(int, re.findall(r"Row (\d+) is left out", str(sheet.notes)))) == row_numbers
    assert sheet.row_count == len(list(filter(None, lines.split("/")))) - 1 - len(row_numbers)


@pytest.mark.parametrize(
    "lines",
    [
        "1,Ada/2,Bo",
        "bolt,$1.50/nut,$2.00",
        "bolt,,,15/nut,M4,steel,16/pin,M2,brass,17",
        "Ada,ada@example.com/Bo,bo@example.com",
        "Shell,2026/BP,2027",
        "4 Jan 2027,bolt/5 Jan 2027,nut",
        "15/16/17",
        "Ada,true/Bo,false",
        "Ada,555-0100/Bo,555-0101",
        "2027-01-04,bolt,tbd/2027-01-05,nut,16/2027-01-06,pin,17",
        "2027-01-04,,/2027-01-05,nut,16/2027-01-06,pin,17",
    ],
)
def test_the_first_row_of_a_headerless_file_is_a_record(lines):
    sheet = parse_lines(lines)

    assert (sheet.columns[0].name, sheet.row_count) == ("Column 1", lines.count("/") + 1)
    assert "no header row" in sheet.notes[0]


@pytest.mark.parametrize(
    "lines", [",2026,2027//Ada,tbd,tbd/Bo,1,2", "Name,,Role,/Ada,tbd,tbd,tbd/Bo,x,y,z"]
)
def test_a_header_with_an_empty_cell_consumes_no_record(lines):
    assert parse_lines(lines).columns[0].cells == ["Ada", "Bo"]


def test_header_row_overrides_the_detection():
    assert parse_lines("Ada,Oslo/Bo,Rome", header_row=0).row_count == 2
    assert get_column_names(parse_lines("Size,10,20/S,1,2", header_row=1)) == "Size,10,20"


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ("Shop,Q1,,Q2,/,In,Out,In,Out/a,1,2,3,4", "Shop,Q1 In,Q1 Out,Q2 In,Q2 Out"),
        ("Sales//,Q1,,Q2,/Shop,In,Out,In,Out/a,1,2,3,4", "Shop,Q1 In,Q1 Out,Q2 In,Q2 Out"),
        ("Q1,,Q2,/In,Out,In,Out/1,2,3,4", "Q1 In,Q1 Out,Q2 In,Q2 Out"),
        ("Shop,Q1,Q1,Q2,Q2/,In,Out,In,Out/a,1,2,3,4", "Shop,Q1 In,Q1 Out,Q2 In,Q2 Out"),
        ("Name,Home,,Age/,City,Zip,/Ada,Oslo,x,3", "Name,Home City,Home Zip,Age"),
    ],
)
def test_a_header_of_two_rows_is_joined(lines, names):
    cells = {
        f"A{row_number}": line.split(",") for row_number, line in enumerate(lines.split("/"), 1)
    }

    for sheet in (parse_lines(lines), parse_sheet(build_workbook(Data=cells))):
        assert (get_column_names(sheet), sheet.row_count) == (names, 1)


def test_trailing_zeros_are_preserved_only_where_significant():
    assert parse_column("3.2", "3.20", "3.9") == ("text", ["3.2", "3.20", "3.9"])
    assert parse_lines("App,Release/a,3.9/b,3.10").columns[1].cells == ["3.9", "3.10"]
    assert parse_column("3.9", "3.10", "4.00") == ("number", [3.9, 3.1, 4])


def test_cells_and_sheets_that_are_not_stored_are_reported():
    data = build_workbook(
        Data={"A1": ["Day", "Fee"], "A2": ["2027-01-04 09:30", 1], "A3": ["2027-01-05", "n/a"]},
        Other={"A1": ["x"]},
    )

    assert parse_sheet(data, types={"Day": "date"}).notes == [
        "Read the sheet Data. Set sheet to read Other.",
        "Row 2, “Day”: “2027-01-04 09:30” and similar cells are stored without the time.",
        "Row 3, “Fee”: “n/a” and similar cells are stored as empty.",
    ]
