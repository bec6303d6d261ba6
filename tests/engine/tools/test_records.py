"""The tools that select, change and delete records, and change columns."""

import re
from datetime import timedelta

import pytest

from tests.engine.steps import get_last_message, get_system_prompt
from tests.engine.tools.steps import (
    KOFI,
    KOFI_FILTER,
    LENA,
    REASSIGNMENT,
    approve_call,
    get_initials,
    request_approval,
)
from tests.support.clients import Resource
from tests.support.prompts import remove_marked_text
from tests.support.scripted_model import Call, Completion
from tests.support.time_zones import (
    EASTERN_TIME_ZONE,
    WESTERN_TIME_ZONE,
    get_local_date,
    set_time_zone,
)


@pytest.fixture
def call_table_tool(alice, call_tool, leads_table):
    return lambda tool, **arguments: call_tool(alice, tool, table_id="leads", **arguments)


def dump_table(user_client, table):
    return user_client.run_sql(
        "SELECT item::text FROM workspaces_tables AS item WHERE id = %s UNION ALL"
        " (SELECT record::text FROM workspaces_records AS record WHERE table_id = %s ORDER BY id)",
        *(table.id, table.id),
    )


def get_record(user_client, table, index):
    return Resource(user_client.list(table.records)[index], table.records)


def get_last_request(chat, execution_id):
    events = chat.list_events(execution_id)
    return [event["data"] for event in events if event["type"] == "approval_request"][-1]


def parse_initials(text):
    return "".join(re.findall(r"^[0-9a-f-]{36},(.)", text, re.MULTILINE))


def test_lists_and_groups_select_the_expected_records(alice, leads_table, call_table_tool):
    won_filter = {"column": "Status", "value": "Won"}
    lena_filters = [{"column": "Owner", "value": LENA}, {"column": "Status", "value": "Qualified"}]
    for filters, expected_initials in [
        ([{"column": "Status", "op": "in", "value": ["won", "LOST"]}], "GI"),
        ([{"column": "Owner", "op": "not_in", "value": [KOFI]}], "HI"),
        ([{"column": "Owner", "op": "in", "value": [LENA, None]}], "HI"),
        ([{"column": "Name", "op": "in", "value": "Alder, Birch"}], ""),
        ([{"any": [won_filter, {"all": lena_filters}]}], "GH"),
        ([KOFI_FILTER, {"or": [won_filter, {"column": "Name", "value": "Ivy"}]}], "G"),
    ]:
        text = call_table_tool("explore_records", filters=filters).text
        assert parse_initials(text) == expected_initials, text
    assert get_initials(alice, leads_table, column="Name", op="in", value="alder, Ivy") == "AI"


def test_a_relative_date_uses_the_persons_time_zone(alice, leads_table, call_table_tool):
    set_time_zone(alice, EASTERN_TIME_ZONE)
    call_table_tool("update_records", record_ids=["Alder"], values={"Due": "today"})
    call_table_tool("update_records", record_ids=["Birch"], values={"Due": "3 weeks ago"})
    today = get_local_date(EASTERN_TIME_ZONE)
    due_dates = [values["Due"] for values in alice.list(leads_table.records, "values")[:2]]
    assert due_dates == [str(today), str(today - timedelta(21))]
    assert get_initials(alice, leads_table, column="Due", op="lt", value="last 7 days") == "B"

    filters = [{"column": "Due", "op": "lte", "value": "today"}]
    assert parse_initials(call_table_tool("explore_records", filters=filters).text) == "AB"
    set_time_zone(alice, WESTERN_TIME_ZONE)
    assert parse_initials(call_table_tool("explore_records", filters=filters).text) == "B"


def test_five_records_change_without_approval_and_undo_restores_them(
    alice, leads_table, call_table_tool
):
    initial_rows = dump_table(alice, leads_table)

    result = call_table_tool(
        "update_records",
        filters=[KOFI_FILTER],
        sort="-Amount",
        limit=5,
        values={"Owner": LENA, "Amount": None, "Due": "2027-01-31"},
    )

    assert result.text.startswith("Updated 5 records in [Leads]")
    assert "The limit took 5 of 7 matches." in result.text
    assert f"{get_record(alice, leads_table, 6).id},Gorse,{LENA},Won,,2027-01-31" in result.text
    assert get_initials(alice, leads_table, column="Owner", value=LENA) == "CDEFGH"
    assert result.undo_execution().status_code == 204
    assert dump_table(alice, leads_table) == initial_rows


def test_results_contain_record_ids_that_select_records(
    alice, leads_table, call_table_tool, call_tool
):
    text = call_table_tool("write_records", records=[{"Name": "Juniper"}]).text
    record_id = get_record(alice, leads_table, 9).id
    assert f"Ids of the added records: {record_id}." in text
    code = "explore_records('Leads', columns=['record_id'], offset=9)"
    assert record_id in call_tool(alice, "run_code", code=code).text
    call_table_tool("update_records", record_ids=[record_id], values={"Status": "New"})
    assert get_initials(alice, leads_table, column="Status", value="New") == "J"


def test_column_values_are_listed_where_they_are_few(alice, leads_table, call_table_tool, model):
    text = call_table_tool("explore_table").text
    system_prompt = get_system_prompt(model.requests[0])
    assert f"Owner: text. All values, with their record counts: {KOFI} (7),{LENA} (1)" in text
    assert f"\n  Owner: {KOFI}, {LENA}\n  Status: Qualified, Lost, Won\n" in system_prompt
    assert "Alder" not in system_prompt

    records = [{"Name": f"N{index}", "Status": "Won"} for index in range(600)]
    path = f"{alice.workspace_path}/{leads_table.records}/batch/"
    alice.post(path, records=[*records, {"Status": "Paused"}]).raise_for_status()
    text = call_table_tool("explore_table").text
    assert "Won (601),Qualified (7),Lost (1),Paused (1)" in text
    assert "Name: text. First values: Alder,Birch,Cedar" in text
    assert "Status: Won, Qualified, Lost, …" in get_system_prompt(model.requests[-1])


def test_an_unknown_value_returns_the_nearest_real_ones(alice, leads_table, call_table_tool, model):
    initial_rows = dump_table(alice, leads_table)
    status_filter = {"column": "Status", "op": "not_in", "value": ["Won", "Qualifed"]}
    for tool, filters, expected_hint in [
        ("explore_records", [{"column": "Owner", "value": "Kofi"}], f"values: “{KOFI}”."),
        (
            "explore_records",
            [status_filter],
            "“Qualifed” in Status. The nearest values: “Qualified”.",
        ),
        ("delete_records", [{"column": "Owner", "value": "Lena Berg"}], f"values: “{LENA}”."),
        ("delete_records", [{"column": "Status", "value": "x"}], "“Lost”, “Qualified”, “Won”."),
        ("delete_records", [KOFI_FILTER, {"column": "Status", "value": "Lost"}], "eq Lost: 1."),
    ]:
        assert expected_hint in call_table_tool(tool, filters=filters).text
        assert expected_hint not in remove_marked_text(get_last_message(model))
    assert dump_table(alice, leads_table) == initial_rows

    text = call_table_tool("update_records", record_ids=["Ivy"], values={"Owner": "Lena"}).text
    assert f"“Lena” is a new value in Owner, whose other records have “{LENA}”" in text


def test_an_invalid_call_returns_how_to_correct_it(alice, leads_table, model):
    initial_rows = dump_table(alice, leads_table)
    errors_by_arguments = [
        ({}, "pass filters or record_ids"),
        ({"filters": [{}]}, "Each filter is either"),
        ({"filters": [{"any": []}]}, "Each filter is either"),
        ({"filters": [{"Owner": KOFI}]}, "Each filter is either"),
        ({"filters": [{"column": "Ownr", "value": 1}]}, "They are: Name, Owner"),
        ({"filters": [{"column": "Name", "value": ["Ivy"]}]}, "use the op in"),
        ({"filters": [{"column": "Name", "op": "not_in", "value": []}]}, "a list of 1 to"),
        ({"filters": [{"column": "Due", "value": "soon"}]}, "today, 3 weeks ago"),
        ({"filters": [KOFI_FILTER], "sort": "Due"}, "sort needs a limit"),
        ({"record_ids": ["Ivy", leads_table.id]}, f"has no record {leads_table.id}"),
        ({"record_ids": ["Qualified"]}, "7 records have it as a value"),
        ({"record_ids": ["Ivy"], "values": {"Due": "next week"}}, "is not a date"),
        ({"record_ids": ["Ivy"], "values": {"Due": "Monday"}}, "last friday"),
        ({"filters": [{"column": "Name", "op": "contains"}]}, "contains needs a value"),
        ({"record_ids": ["Ivy"], "ids": []}, "The parameters are: table_id, values, filters"),
    ]
    base_arguments = {"table_id": leads_table.id, "values": {"Status": "Lost"}}
    calls = [Call("update_records", base_arguments | pair[0]) for pair in errors_by_arguments]
    model.queue_steps(Completion(calls=calls))

    assert alice.create_chat().run_turn("Go")["status"] == "completed"

    results = model.requests[-1]["messages"][-len(calls) :]
    for (_, expected_error), result in zip(errors_by_arguments, results, strict=True):
        assert result["content"].startswith("Error: ")
        assert expected_error in result["content"]
    assert dump_table(alice, leads_table) == initial_rows


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_question", "expected_cell"),
    [
        (
            "update_records",
            REASSIGNMENT,
            "Change 6 records in “Leads”?",
            {"column": "Owner", "before": KOFI, "after": LENA},
        ),
        (
            "write_records",
            {"key": "Amount", "records": [{"Amount": f"{n}0", "Name": "X"} for n in range(1, 9)]},
            "Change 7 records in “Leads”?",
            {"column": "Name", "before": "Alder", "after": "X"},
        ),
        (
            "update_table",
            {"change_columns": [{"name": "amount", "new_name": "Fee", "type": "number"}]},
            "Change 8 records in “Leads”?",
            {"column": "Fee", "before": "10 (text)", "after": "10 (number)"},
        ),
        (
            "delete_records",
            {"sort": "Name", "limit": 1},
            "Delete 1 record from “Leads”?",
            {"column": "Name", "before": "Alder"},
        ),
    ],
)
def test_a_deletion_or_large_change_requires_approval_and_undo_restores_it(
    alice, leads_table, model, tool, arguments, expected_question, expected_cell
):
    initial_rows = dump_table(alice, leads_table)

    chat, execution_id = request_approval(alice, model, tool, table_id="Leads", **arguments)

    request = get_last_request(chat, execution_id)
    assert request["question"] == expected_question
    assert expected_cell in request["preview"]["rows"][0]["cells"]
    assert dump_table(alice, leads_table) == initial_rows
    assert approve_call(chat, execution_id)["status"] == "completed"
    assert dump_table(alice, leads_table) != initial_rows
    assert alice.post(f"executions/{execution_id}/undo/").status_code == 204
    assert dump_table(alice, leads_table) == initial_rows


def test_an_approval_covers_only_the_previewed_records(alice, bob, leads_table, model):
    chat, execution_id = request_approval(
        alice, model, "update_records", table_id="Leads", **REASSIGNMENT
    )
    # As many records match as before, but one is another.
    bob.update(get_record(bob, leads_table, 0), values={"Status": "Lost"})
    bob.update(get_record(bob, leads_table, 6), values={"Status": "Qualified"})
    assert approve_call(chat, execution_id)["reason"] == "awaiting_approval"
    bob.delete(get_record(bob, leads_table, 1))  # The rest are within the threshold.
    assert approve_call(chat, execution_id)["reason"] == "awaiting_approval"

    assert get_initials(alice, leads_table, column="Owner", value=LENA) == "H"
    request = get_last_request(chat, execution_id)
    assert request["question"].startswith("The records changed after the last preview")
    assert [row["number"] for row in request["preview"]["rows"]] == [3, 4, 5, 6, 7]
    bob.update(get_record(bob, leads_table, 0), values={"Amount": "5"})  # Not among them.
    bob.update(leads_table, name="Old leads")
    bob.create("tables", name="Leads")
    assert approve_call(chat, execution_id)["status"] == "completed"
    assert get_initials(alice, leads_table, column="Owner", value=LENA) == "CDEFGH"


def test_only_an_editor_raises_the_threshold_and_a_deletion_ignores_it(
    alice, bob, leads_table, call_tool, model
):
    bot = Resource(alice.list("bots")[0], "bots")
    assert bob.update(bot, record_approval_threshold=6).status_code == 403
    assert alice.update(bot, record_approval_threshold=-1).status_code == 400
    result = call_tool(alice, "update_bot", bot_id=bot.id, record_approval_threshold=6)
    assert result.text.startswith("Error: invalid arguments")
    bot_file = alice.api.get(f"{alice.workspace_path}/{bot.path}export/").content
    bot_file = bot_file.replace(b"record_approval_threshold: 5", b"record_approval_threshold: 6")
    assert alice.upload_file("bots/import", bot_file).json()["record_approval_threshold"] == 6
    assert "records changed without approval" in (
        alice.web_client.get(f"/admin/engine/bot/{bot.id}/history/").text.lower()
    )

    result = call_tool(bob, "update_records", table_id="Leads", **REASSIGNMENT)

    assert result.text.startswith("Updated 6 records")
    chat, execution_id = request_approval(
        bob, model, "delete_records", table_id="Leads", record_ids=["Ivy"]
    )
    chat.wait_for_execution(chat.post_action(execution_id, "decline"))
    assert get_initials(alice, leads_table) == "ABCDEFGHI"


def test_undo_reverts_several_calls_on_the_same_records_or_none(alice, leads_table, model):
    initial_rows = dump_table(alice, leads_table)
    calls = [
        ("update_table", {"add_columns": [{"name": "Score"}]}),
        ("update_records", {"record_ids": ["Ivy"], "values": {"Score": "1", "Status": "Won"}}),
        ("update_table", {"change_columns": [{"name": "Score", "type": "number"}]}),
        ("update_records", {"record_ids": ["Ivy"], "values": {"Score": 2, "Status": None}}),
        ("write_records", {"records": [{"Name": "Juniper", "Score": 3}]}),
        ("delete_records", {"filters": [{"column": "Score", "op": "in", "value": [2, 3]}]}),
    ]
    model.queue_steps(*(Call(name, {"table_id": "Leads", **fields}) for name, fields in calls))
    execution_id = (chat := alice.create_chat()).run_turn("Go")["id"]
    approve_call(chat, execution_id)
    assert get_initials(alice, leads_table) == "ABCDEFGH"
    later_record = alice.create(leads_table.records, values={"Name": "Kale", "Score": 4})

    response = alice.post(f"executions/{execution_id}/undo/")

    assert "Row 11 was given a value in “Score” since" in response.json()["detail"]
    assert get_initials(alice, leads_table) == "ABCDEFGHK"
    alice.run_sql("DELETE FROM workspaces_records WHERE id = %s", later_record.id)
    assert alice.post(f"executions/{execution_id}/undo/").status_code == 204
    assert dump_table(alice, leads_table) == initial_rows


def test_removing_a_column_requires_approval(alice, leads_table, model):
    chat, execution_id = request_approval(
        alice, model, "update_table", table_id="Leads", remove_columns=["owner"]
    )
    assert get_last_request(chat, execution_id)["question"] == (
        "Remove the column “Owner” from “Leads”?"
    )
    approve_call(chat, execution_id)
    assert list(alice.list(leads_table.records, "values")[0]) == ["Name", "Status", "Amount", "Due"]


def test_a_column_cannot_be_removed_and_added_in_one_call(call_table_tool):
    result = call_table_tool(
        "update_table", remove_columns=["Status"], add_columns=[{"name": "status"}]
    )

    assert "cannot be both removed and added" in result.text


def test_a_file_of_no_records_returns_the_nearest_values(call_table_tool):
    filters = [{"column": "Owner", "value": "Kofi"}]

    result = call_table_tool("create_file", name="Leads.csv", filters=filters)

    assert "no file was made" in result.text
    assert KOFI in result.text
