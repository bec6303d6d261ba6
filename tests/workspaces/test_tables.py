"""Columns and records, through the API and the tools."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.scripted_model import Call

COLUMNS = [
    {"name": "Deal", "type": "text"},
    {"name": "Amount", "type": "number"},
    {"name": "Closed", "type": "date"},
    {"name": "Won", "type": "checkbox"},
    {"name": "Stage", "type": "select", "options": ["Open", "Shut"]},
]
DEAL_ROWS = [
    ("apple", 0.1, "2027-01-31", True, "Shut"),
    ("Banana", 0.2, "2027-01-05", False, "Shut"),
    ("cherry 100%", 10, "2026-12-01", None, "Open"),
    ("Date", None, None, None, None),
]


@pytest.fixture
def deals_table(alice):
    table = alice.create("tables", name="Deals", columns=COLUMNS)
    table.records = f"{table.path}records"
    records = [
        dict(zip([column["name"] for column in COLUMNS], row, strict=True)) for row in DEAL_ROWS
    ]
    alice.post(f"{alice.workspace_path}/{table.records}/batch/", records=records).raise_for_status()
    return table


def get_column_values(user_client, table, name, **query):
    return [values[name] for values in user_client.list(table.records, "values", **query)]


@pytest.mark.parametrize(
    ("query", "expected_initials"),
    [
        ({"sort": "-deal"}, "DcBa"),
        ({"sort": "-Amount"}, "cBaD"),
        ({"sort": "Closed", "offset": 1, "limit": 2}, "Ba"),
        ({"column": "Deal", "value": "BANANA"}, "B"),
        ({"column": "Deal", "op": "contains", "value": "%"}, "c"),
        ({"column": "Amount", "op": "gt", "value": "0.1"}, "Bc"),
        ({"column": "Won", "value": "no"}, "BcD"),
        ({"column": "Stage", "op": "ne", "value": "shut"}, "cD"),
        ({"column": "Closed", "op": "empty"}, "D"),
        ({"column": ["Closed", "Won"], "op": ["gte", "eq"], "value": ["2027-01-01", "yes"]}, "a"),
    ],
)
def test_records_are_sorted_and_filtered(alice, deals_table, query, expected_initials):
    assert (
        "".join(name[0] for name in get_column_values(alice, deals_table, "Deal", **query))
        == expected_initials
    )


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ({"Amount": "1,5"}, "is not a number"),
        ({"Amount": True}, "is not a number"),
        ({"Amount": "1e999"}, "is not a number"),
        ({"Closed": "03/04/2027"}, "is not a date"),
        ({"Closed": 5}, "is not a date"),
        ({"Won": "maybe"}, "is not true or false"),
        ({"Stage": "Lost"}, "is not one of Open, Shut"),
        ({"Deal": ["a"]}, "is not a single value"),
        ({"Deal": "x" * 40_000}, "32,767"),
        ({"Price": 1}, "“Price” is not a column. They are: Deal, Amount"),
    ],
)
def test_an_invalid_value_is_rejected(alice, deals_table, values, expected_error):
    response = alice.post(f"{alice.workspace_path}/{deals_table.records}/", values=values)

    assert response.status_code == 400
    assert expected_error in response.json()["detail"]


def test_an_update_preserves_other_cells_and_a_conflict_returns_both_values(alice, deals_table):
    record = alice.create(deals_table.records, values={"Deal": "elder", "amount": "5"})
    assert alice.update(record, values={"Amount": 6}, version=record["version"]).is_success

    stale_response = alice.update(record, values={"Amount": 7}, version=record["version"])

    assert stale_response.status_code == 409
    assert stale_response.json()["yours"]["values"] == {"Amount": 7}
    assert list(stale_response.json()["current"]["values"].values()) == [
        "elder",
        6,
        None,
        None,
        None,
    ]


def test_columns_are_renamed_removed_and_restored_with_their_cells(alice, deals_table):
    deal_column, amount_column, *_ = deals_table["columns"]
    alice.update(deals_table, columns=[{**deal_column, "name": "Title"}, {"name": "Amount 2"}])
    assert alice.list(deals_table.records, "values")[0] == {"Title": "apple", "Amount 2": None}

    alice.update(deals_table, columns=[{"name": "Title"}, {"name": amount_column["name"]}])
    assert alice.list(deals_table.records, "values")[0] == {"Title": "apple", "Amount": 0.1}


def test_a_new_type_converts_every_cell_or_none(alice, deals_table):
    def change_column_type(name, **fields):
        return alice.update(
            deals_table,
            columns=[column | fields if column["name"] == name else column for column in COLUMNS],
        )

    assert change_column_type("Amount", type="text").is_success
    assert get_column_values(alice, deals_table, "Amount") == ["0.1", "0.2", "10", None]
    assert change_column_type("Amount", type="number").is_success
    assert get_column_values(alice, deals_table, "Amount") == [0.1, 0.2, 10, None]
    assert (
        change_column_type("Deal", type="date")
        .json()["detail"]
        .startswith("Row 1, “Deal”: “apple” is not")
    )
    assert (
        change_column_type("Stage", options=["Shut"]).json()["detail"].startswith("Row 3, “Stage”")
    )
    assert alice.read(deals_table)["columns"] == deals_table["columns"]


def test_concurrently_added_records_are_all_stored(alice, deals_table):
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda index: alice.create(deals_table.records, values={"Amount": index}), range(12)
            )
        )

    assert sorted(get_column_values(alice, deals_table, "Amount")[4:]) == list(range(12))


def test_the_tool_computes_exact_sums(alice, deals_table, call_tool):
    def get_result_lines(**arguments):
        return call_tool(
            alice, "explore_records", table_id=deals_table.id, **arguments
        ).text.splitlines()[1:]

    total_specs = [{"function": "sum", "column": "Amount"}]
    assert get_result_lines(totals=total_specs, filters=[{"column": "Stage", "value": "shut"}]) == [
        "count,sum(Amount)",
        "2,0.3",
    ]
    assert get_result_lines(totals=total_specs, group_by=["Stage"])[1:] == [
        "Open,1,10",
        "Shut,2,0.3",
        ",1,",
    ]
    assert get_result_lines(group_by=["Closed"])[1:] == ["2026-12,1", "2027-01,2", ",1"]
    assert get_result_lines(group_by=["Won"], sort="count")[1:] == ["true,1", "false,3"]
    assert get_result_lines(totals=[{"function": "count"}]) == ["count", "4"]
    assert get_result_lines(totals=[{"function": "count", "column": "Amount"}])[1] == "4,3"
    alice.create(deals_table.records, values={"Deal": "APPLE", "Amount": 1e-12})
    assert (
        get_result_lines(totals=total_specs, group_by=["Deal"], sort="deal")[1]
        == "APPLE,2,0.100000000001"
    )


def test_the_tool_reports_truncated_results(alice, deals_table, call_tool):
    text = call_tool(
        alice, "explore_records", table_id=deals_table.id, columns=["deal"], limit=2, offset=1
    ).text

    record_ids = alice.list(deals_table.records, "id")
    assert text.splitlines() == [
        f"[Deals](ref:table:{deals_table.id}): 4 records",
        *("record_id,Deal", f"{record_ids[1]},Banana", f"{record_ids[2]},cherry 100%"),
        "(1 more. Call again with offset=3.)",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"where": "Amount > 1"}, "where: Extra inputs are not permitted"),
        ({"totals": [{"function": "sum", "column": "Deal"}]}, "is a text column, which has no sum"),
        ({"filters": [{"column": "Amount", "op": "gt", "value": "x"}]}, "is not a number"),
    ],
)
def test_the_tool_rejects_invalid_arguments(
    alice, deals_table, call_tool, arguments, expected_error
):
    assert (
        expected_error
        in call_tool(alice, "explore_records", table_id=deals_table.id, **arguments).text
    )


def test_the_tool_writes_atomically_and_undo_reverts_it(alice, deals_table, call_tool):
    initial_values = alice.list(deals_table.records, "values")
    valid_records = [{"Deal": "apple", "Amount": 9, "Won": None}, {"Deal": "fig"}]

    rejected_result = call_tool(
        alice, "write_records", table_id=deals_table.id, records=[*valid_records, {"Amount": "x"}]
    )
    assert rejected_result.text.startswith("Error: Row 3, “Amount”")
    assert alice.list(deals_table.records, "values") == initial_values

    tool_result = call_tool(
        alice, "write_records", table_id=deals_table.id, records=valid_records, key="Deal"
    )
    assert tool_result.text.startswith("Added 1 and updated 1 records in [Deals]")
    assert get_column_values(alice, deals_table, "Amount") == [9, 0.2, 10, None, None]
    assert tool_result.undo_execution().status_code == 204
    assert alice.list(deals_table.records, "values") == initial_values


@pytest.mark.parametrize(
    ("key", "stored_value", "submitted_value"),
    [
        ("Deal", "\u00a0fig\t", "fig"),
        ("Amount", 1e-7, "0.0000001"),
        ("Amount", 7, 7.0),
        ("Amount", 1e23, 1e23),
    ],
)
def test_a_key_matches_in_any_notation(alice, deals_table, key, stored_value, submitted_value):
    alice.create(deals_table.records, values={key: stored_value})
    records = [{key: submitted_value, "Won": True}]

    response = alice.post(
        f"{alice.workspace_path}/{deals_table.records}/batch/", records=records, key=key
    )

    assert response.json() == {"added": 0, "updated": 1, "unchanged": 0}


def create_text_table(user_client, texts):
    table = user_client.create(
        "tables", name="Texts", columns=[{"name": "Value"}, {"name": "Note"}]
    )
    table.records = f"{table.path}records"
    records = [{"Value": text} for text in texts]
    user_client.post(
        f"{user_client.workspace_path}/{table.records}/batch/", records=records
    ).raise_for_status()
    return table


@pytest.mark.parametrize(
    ("type", "texts", "row_numbers"),
    [
        ("number", ["007", "7", "+4915112345678", "12345678901234567.89", "007"], [1, 3, 4, 5]),
        ("number", ["0.50", "-01.5", "9007199254740993", "1e-999", "+5"], [2, 3, 4]),
        ("number", ["1.1", "1.2", "1.10"], [1, 3]),
        ("date", ["2027-01-31", "2027-W05", "2027-01-31 09:30"], [2, 3]),
    ],
)
def test_a_type_that_would_alter_values_is_rejected_by_row(alice, type, texts, row_numbers):
    table = create_text_table(alice, texts)

    response = alice.update(table, columns=[{"name": "Value", "type": type}])

    assert response.status_code == 400
    assert re.findall(r"Row (\d+)", response.json()["detail"]) == list(map(str, row_numbers))
    assert get_column_values(alice, table, "Value") == texts


def test_a_json_number_is_never_rounded(alice, deals_table, model):
    def post_values(text):
        headers = {"Content-Type": "application/json"}
        path = f"{alice.workspace_path}/{deals_table.records}/"
        return alice.api.post(path, content=f'{{"values": {text}}}', headers=headers).json()

    long_number = "12345678901234567.89"
    assert "15 significant digits" in post_values(f'{{"Amount": {long_number}}}')["detail"]
    assert post_values(f'{{"Deal": {long_number}}}')["values"]["Deal"] == long_number
    assert post_values('{"Amount": 0.10000000000000001}')["values"]["Amount"] == 0.1

    arguments = f'{{"table_id": "{deals_table.id}", "records": [{{"Amount": {long_number}}}]}}'
    model.queue_steps(Call("write_records", arguments))
    alice.create_chat().run_turn("Go")
    assert "15 significant digits" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("padding_count", [0, 1001])
def test_a_key_ignores_case_space_and_unicode_form(alice, padding_count):
    """With many keys, the candidates are selected in Python and not in SQL."""
    stored_names = ["Birch Ltd", "Cafe\u0301", "Straße", "ÉCOLE", "Dune  Co", "Elm Inc"]
    table = create_text_table(alice, stored_names)
    key_values = [" birch ltd", "CAFÉ", "STRASSE", "e\u0301cole", "dune co", "elm\u00a0inc"]
    key_values += map(str, range(padding_count))
    data = "Value,Note\n" + "".join(f"{key},x\n" for key in key_values)

    result = alice.upload_file(
        "tables/import", data.encode(), table_id=table.id, key="Value"
    ).json()

    assert result["imported"] == {"added": padding_count, "updated": 6, "unchanged": 0}
    assert get_column_values(alice, table, "Value")[:6] == stored_names


def test_an_ambiguous_key_is_rejected_unless_one_spelling_is_exact(alice, call_tool):
    table = create_text_table(alice, ["Birch Ltd", "BIRCH LTD", "Cedar"])

    def write_keys(*key_values):
        records = [{"Value": key, "Note": key} for key in key_values]
        return call_tool(
            alice, "write_records", table_id=table.id, records=records, key="Value"
        ).text

    assert "“Birch Ltd” in row 1, “BIRCH LTD” in row 2" in write_keys("birch ltd")
    assert "Rows 1 and 2 have the same “Value”" in write_keys("Dune", "dune ")
    assert write_keys("BIRCH LTD", "cedar").startswith("Updated 2 records")
    assert get_column_values(alice, table, "Note") == [None, "BIRCH LTD", "cedar"]
