"""A spreadsheet parses to the same table regardless of its encoding, locale and layout."""

import csv
import io
from datetime import date, datetime

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from workspaces.formats.cells import Column
from workspaces.formats.sheets import writers
from workspaces.formats.sheets.type_inference import read_sheet
from workspaces.formats.sheets.types import ImportOptions
from workspaces.formats.subprocess_runner import FileParseError

CANONICAL_CSV = """\
Id,Customer,Amount,Closed,Won
007,Müller & Söhne,1234.5,2027-03-04,true
010,"Café, Bar",-20,2027-12-25,false
011,Zoë,,2027-01-31,true
"""
EXPECTED_TABLE = {
    "Id": ("text", ["007", "010", "011"]),
    "Customer": ("text", ["Müller & Söhne", "Café, Bar", "Zoë"]),
    "Amount": ("number", [1234.5, -20, None]),
    "Closed": ("date", ["2027-03-04", "2027-12-25", "2027-01-31"]),
    "Won": ("checkbox", [True, False, True]),
}
GERMAN_CSV = """\
Id;Customer;Amount;Closed;Won
007;Müller & Söhne;1.234,50 €;04.03.2027;WAHR
010;Café, Bar;-20,00 €;25.12.2027;FALSCH
011;Zoë;;31.01.2027;WAHR
"""
HEADER_LINE, *DATA_LINES = CANONICAL_CSV.splitlines(keepends=True)


def parse_sheet(data, **choices):
    return read_sheet(data if isinstance(data, bytes) else data.encode(), ImportOptions(**choices))


def parse_table(data, **choices):
    sheet = parse_sheet(data, **choices)
    assert sheet.problems == []
    return {column.name: (column.type, column.cells) for column in sheet.columns}


def parse_column(*values, separator=",", **choices):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [("Key", "Value"), *(("a", value) for value in values)]
    )
    sheet = parse_sheet(text.getvalue(), **choices)
    return sheet.problems[0] if sheet.problems else (sheet.columns[1].type, sheet.columns[1].cells)


def build_workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "d/m/yy"}) as workbook:
        for name, cells in sheets.items():
            sheet = workbook.add_worksheet(name)
            for address, row in cells.items():
                sheet.write_row(address, row)
    return file.getvalue()


FILE_VARIANTS = {
    "clean": CANONICAL_CSV,
    "semicolons and decimal commas": GERMAN_CSV,
    "tabs": GERMAN_CSV.replace(";", "\t"),
    "a separator line": "sep=;\r\n" + GERMAN_CSV,
    "a byte-order mark": CANONICAL_CSV.encode("utf-8-sig"),
    "Windows-1252": GERMAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": GERMAN_CSV.replace(";", "\t").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CANONICAL_CSV).encode("utf-16-be"),
    "old Mac lines": CANONICAL_CSV.replace("\n", "\r"),
    "a title": "Deals, by customer\n" + GERMAN_CSV,
    "a padded title": "Deals 2027,,,,\nExported,2027-01-04,,,\n,,,,\n" + CANONICAL_CSV,
    "empty rows": "\n\n" + CANONICAL_CSV.replace("\n", "\n,,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CANONICAL_CSV.splitlines()),
    "spaces": CANONICAL_CSV.replace(",2027", " , 2027").replace(",Amount", ", Amount "),
    "a repeated header": HEADER_LINE + DATA_LINES[0] + HEADER_LINE + "".join(DATA_LINES[1:]),
    "a header repeated with its title": "Deals\n"
    + HEADER_LINE
    + DATA_LINES[0]
    + "Deals\n\ufeff"
    + HEADER_LINE.upper()
    + "".join(DATA_LINES[1:]),
    "a title at both ends": "Sales report,,,,Printed 2027-01-04\n\n" + CANONICAL_CSV,
    "facts above the header": "Account;DE123\nFrom;01.01.2027;31.01.2027\n\n" + GERMAN_CSV,
    "subtotals": HEADER_LINE
    + DATA_LINES[0]
    + "Subtotal,,1234.5,,\n"
    + "".join(DATA_LINES[1:])
    + "Subtotal,,-20,,\nTotal sales,,1214.5,,\nBy the finance team\n",
    "a total with no label": CANONICAL_CSV + "\n,,1214.5,,\n",
    "guarded ids": CANONICAL_CSV.replace("007", '="007"').replace("010", "'010"),
    "a total and a note": CANONICAL_CSV + "Total,,1214.5,,\n\nAll amounts are in euros,,,,\n",
    "a row of units": HEADER_LINE + ",,(EUR),,\n" + "".join(DATA_LINES),
    "a failed formula": CANONICAL_CSV.replace("Zoë,,", "Zoë,#DIV/0!,"),
    "a mark for nothing": CANONICAL_CSV.replace("Zoë,,", "Zoë,N/A,"),
    "a workbook": build_workbook(
        Cover={"A1": ["Deals"]},
        Data={
            "B1": ["Deals 2027"],
            "B3": list(EXPECTED_TABLE),
            "B4": ["007", "Müller & Söhne", 1234.5, date(2027, 3, 4), True],
            "B5": ["010", "Café, Bar", "-20", datetime(2027, 12, 25), False],
            "B7": ["011", "Zoë", None, "31 Jan 2027", "yes"],
        },
    ),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_every_file_variant_parses_to_the_same_table(variant):
    assert parse_table(FILE_VARIANTS[variant]) == EXPECTED_TABLE


@pytest.mark.parametrize(
    "text",
    [
        *("25/12/2027", "12/25/2027", "12/25/27", "25-12-2027", "25.12.27", "2027/12/25"),
        *("25 Dec 2027", "25-Dec-27", "December 25th, 2027", "Saturday, 25 December 2027"),
        *("25. Dezember 2027", "2027-12-25 00:00:00", "2027-12-25T00:00:00Z"),
        "12/25/2027 12:00 AM",
    ],
)
def test_date_notations_are_parsed(text):
    assert parse_column(text) == ("date", ["2027-12-25"])


@pytest.mark.parametrize(
    ("text", "expected_number"),
    {
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\u202f234,5": 1234.5,
        "1'234.5": 1234.5,
        "$1,200": 1200,
        "(30.5)": -30.5,
        "−4": -4,
        "12.5%": 0.125,
        "1.5E+03": 1500,
        ".5": 0.5,
    }.items(),
)
def test_number_notations_are_parsed(text, expected_number):
    assert parse_column(text) == ("number", [expected_number])


@pytest.mark.parametrize(
    "values",
    [
        ["0049", "12"],
        ["12345678901234567890", "1"],
        ["+491701234567", "+491701234568"],
        ["$5", "€5"],
        ["1.2.10", "1.3.11"],
        ["2027-03-04 09:30", "2027-03-05 10:00"],
        ["1", "2", "three"],
        ["N/A", "-"],
        ["NO", "NA"],
        ["12%", "15"],
    ],
)
def test_values_that_conversion_would_alter_are_parsed_as_text(values):
    assert parse_column(*values) == ("text", values)


def test_an_ambiguous_date_is_reported_unless_the_file_implies_its_order():
    validation_error = parse_column("03/04/2027", "05/05/2027")
    assert validation_error.asks == "date_order"
    assert validation_error.detail.startswith("Row 2, “Value”: “03/04/2027” is ambiguous")
    assert parse_column("03/04/2027", date_order="mdy") == ("date", ["2027-03-04"])
    assert parse_column("03/04/2027", "13/04/2027") == ("date", ["2027-04-03", "2027-04-13"])
    assert parse_table("From,To\n03/04/2027,04/30/2027\n")["From"] == ("date", ["2027-03-04"])


def test_an_ambiguous_number_is_reported_unless_the_file_implies_its_separator():
    assert parse_column("1.234", separator=";").asks == "decimal"
    assert parse_column("1.234", separator=";", decimal="comma") == ("number", [1234])
    assert parse_column("1.234") == ("number", [1.234])
    assert parse_table("A;B\n1.234;0,5\n")["A"] == ("number", [1234])


def test_a_serial_number_is_parsed_as_a_date_only_when_selected():
    assert parse_column("46450") == ("number", [46450])
    assert parse_column("46450", types={"Value": "date"}) == ("date", ["2027-03-04"])


def test_a_single_column_with_decimal_commas_is_parsed():
    assert parse_table("Amount\n1,5\n2,25\n3\n") == {"Amount": ("number", [1.5, 2.25, 3])}


def test_duplicate_names_are_disambiguated():
    assert list(parse_table("Name,name,,Name\na,b,c,d\n")) == [
        "Name",
        "name (2)",
        "Column 3",
        "Name (3)",
    ]


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        (
            "Order,Amount,Customer\nnew,pending,\n1001,40,Bob\n1002,50,Cy",
            "Order Amount Customer",
            3,
        ),
        ("Task,Owner\nBuy the milk,Ann\nCall the bank,Bob\n\nFix the roof,", "Task Owner", 3),
        ("Name,Qty\n,abc\nc,4\nd,5", "Name Qty", 3),
        ("Name,Qty\nb,n/a\nc,4\nd,5", "Name Qty", 3),
        ("Name,Qty\n\nb,n/a\nc,4\nd,5", "Name Qty", 3),
        ("Account:,12345\nPeriod:,January\n\nDate,Amount\n2027-01-04,5", "Date Amount", 1),
        ("Account,12345\nPeriod,January\n\nDate,Amount\n2027-01-04,5", "Date Amount", 1),
        ("Revenue,in EUR\nRegion,2025,2026,2027\nNorth,1,2,3", "Region 2025 2026 2027", 1),
        ("Stock,4 Jan\nName,Qty\na,4\nb,5", "Stock 4 Jan", 3),
        ("Team\nName,City\nAnn,Oslo\nBo,Rome", "Name City", 2),
        (",Name\n1,Ann\n2,Bo", "Column 1 Name", 2),
        ("A,B,\n1,2,3\n4,5,6", "A B Column 3", 2),
        ("A,B,C\nx,,\ny,,\nz,1,", "A B C", 3),
        ("Name\nSmith, John\nDoe, Jane", "Name", 2),
        ("Title\n\nName\nAnn\nBo", "Title", 3),
        ('Item\tQty\n"Big" box\t1\n"12 inch\t2\nPipe 3"\t4', "Item Qty", 3),
    ],
)
def test_the_header_is_detected_and_no_record_is_dropped(text, names, row_count):
    sheet = parse_sheet(text)

    assert (" ".join(column.name for column in sheet.columns), sheet.row_count) == (
        names,
        row_count,
    )


def test_skipped_rows_are_reported_and_can_be_included():
    text = "Region,Amount\na,1\nb,2\nTotal,3\n"

    assert parse_sheet(text).notes == ["Row 4 is left out: Total · 3"]
    assert parse_sheet(text, every_row=True).row_count == 3


def test_the_encoding_can_be_overridden():
    data = "Имя,N\nИван,1\n".encode("cp1251")

    assert "If letters look wrong, set encoding." in parse_sheet(data).notes[0]
    assert parse_table(data, encoding="cp1251")["Имя"] == ("text", ["Иван"])


def test_a_workbooks_formatted_zeros_and_merged_cells_are_preserved():
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("B2", ["Zip", "State"])
        sheet.write_column("B3", [2134, 1002], workbook.add_format({"num_format": "00000"}))
        sheet.merge_range("C3:C4", "MA")

    assert parse_table(file.getvalue()) == {
        "Zip": ("text", ["02134", "01002"]),
        "State": ("text", ["MA", "MA"]),
    }


def test_a_workbooks_long_ids_are_not_rounded():
    ids = ["1234567890123456", "1234567890123457"]
    data = build_workbook(Data={"A1": ["Id"], "A2": [int(ids[0])], "A3": [int(ids[1])]})

    assert parse_table(data) == {"Id": ("text", ids)}


def test_a_record_named_total_is_not_skipped():
    assert parse_table("Firm,Staff\nShell,3\nBP,4\nTotal,5\n")["Staff"] == ("number", [3, 4, 5])


def test_an_invalid_cell_is_reported_with_its_row_in_the_file():
    [validation_error] = parse_sheet(
        "Title\n\n" + CANONICAL_CSV.replace("2027-01-31", "2027-02-30")
    ).problems
    assert validation_error.detail == "Row 6, “Closed”: “2027-02-30” is not a date."
    assert parse_column("1", "x", types={"value": "number"}).detail.startswith("Row 3, ")


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (" \n,,\n", "empty"),
        (
            CANONICAL_CSV.replace('"Café, Bar"', "Café, Bar"),
            "Row 3 has 6 cells, and the header has 5",
        ),
        (CANONICAL_CSV.replace('Bar"', "Bar"), "Row 3 opens a quotation mark"),
        (b"PK\x03\x04 cut off", "workbook is damaged"),
        (bytes(range(256)) * 20, "no workbook and no CSV"),
        ("<!DOCTYPE html>\n<p>a,b", "no workbook and no CSV"),
        ("a," * 300 + "a\n", "at most 200 columns"),
    ],
)
def test_parse_errors_report_the_cause(data, expected_error):
    with pytest.raises(FileParseError, match=expected_error):
        parse_sheet(data)


COLUMNS = [Column(type, type, type) for type in ("text", "number", "date", "checkbox")]
TEXT_STRATEGY = st.text("ab é€=+-@'\",;\n1", min_size=1).map(str.strip).filter(bool)
RECORD_STRATEGY = st.fixed_dictionaries(
    {
        "text": TEXT_STRATEGY,
        "number": st.integers(-(10**12), 10**12).map(lambda cent_count: cent_count / 100),
        "date": st.dates(date(1800, 1, 1), date(2200, 1, 1)).map(str),
        "checkbox": st.booleans(),
    }
)


@pytest.mark.parametrize("write_export", [writers.write_csv, writers.write_xlsx])
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(records=st.lists(RECORD_STRATEGY, min_size=1, max_size=4))
def test_an_export_round_trips(write_export, records):
    write_export(file := io.BytesIO(), COLUMNS, records)

    assert parse_table(file.getvalue(), types={"text": "text"}) == {
        column.name: (column.type, [record[column.key] for record in records]) for column in COLUMNS
    }
