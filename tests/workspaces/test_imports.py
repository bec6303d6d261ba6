"""Importing and exporting tables through the API."""

import csv
import io
import json
import zipfile

import pytest

from tests.support.clients import open_socket
from tests.workspaces.formats.test_reading import CANONICAL_CSV, GERMAN_CSV, build_workbook


def import_table(user_client, data, **fields):
    response = user_client.upload_file("tables/import", data, **fields)
    assert response.status_code == 201, response.text
    return response.json()


def get_values(user_client, table):
    return user_client.list(f"tables/{table['id']}/records", "values")


def get_import_error(user_client, data, status=400, **fields):
    response = user_client.upload_file("tables/import", data, **fields)
    assert response.status_code == status, response.text
    return response.json()["detail"]


def test_a_file_is_imported_as_a_table(alice):
    table = import_table(alice, GERMAN_CSV.encode("cp1252"))

    assert table["name"] == "Deals"
    assert [column["type"] for column in table["columns"]] == [
        "text",
        "text",
        "number",
        "date",
        "checkbox",
    ]
    assert get_values(alice, table)[0] == {
        "Id": "007",
        "Customer": "Müller & Söhne",
        "Amount": 1234.5,
        "Closed": "2027-03-04",
        "Won": True,
    }


def test_the_preview_reports_ambiguities_and_stores_nothing(alice):
    data = b"Day,N\n" + b"03/04/2027,1\n" * 20
    preview = alice.upload_file("tables/import/preview", data).json()

    assert (preview["row_count"], len(preview["columns"][1]["cells"])) == (20, 8)
    assert [validation_error["asks"] for validation_error in preview["problems"]] == ["date_order"]
    assert "“03/04/2027” is ambiguous" in get_import_error(alice, data)
    assert alice.list("tables") == []
    assert get_values(alice, import_table(alice, data, date_order="dmy"))[0]["Day"] == "2027-04-03"


def test_reimport_updates_rows_by_key_column(alice):
    table = import_table(alice, CANONICAL_CSV.encode(), types=json.dumps({"Customer": "select"}))
    new_data = b"ID;amount;Note;Customer\n010;5,5;late;zo\xeb\n012;7;;New\n007;1234,5;;\n"

    import_result = import_table(alice, new_data, table_id=table["id"], key="id")

    assert import_result["imported"] == {"added": 1, "updated": 2, "unchanged": 0}
    assert [
        (values["Id"], values["Amount"], values["Won"], values["Note"], values["Customer"])
        for values in get_values(alice, table)
    ] == [
        ("007", 1234.5, True, None, None),
        ("010", 5.5, False, "late", "Zoë"),
        ("011", None, True, None, "Zoë"),
        ("012", 7, None, None, "New"),
    ]
    assert (
        import_table(alice, new_data, table_id=table["id"], key="Id")["imported"]["unchanged"] == 3
    )


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (b"Id,Amount,New\n007,1,a\n\n099,lots,b\n", "Row 4, “Amount”: “lots” is not a number."),
        (b"Id,Amount,New\n099,1,a\n099,2,b\n", "Rows 2 and 3 have the same “Id”, 099."),
        (b"Id,Amount,New\n099,1,a\n,2,b\n", "Row 3 has no “Id”, which is the key."),
        (b"Amount,New\n1,a\n", "The file has no column “Id”, which is the key."),
    ],
)
def test_a_failed_import_changes_nothing(alice, data, expected_error):
    table = import_table(alice, CANONICAL_CSV.encode())
    initial_state = alice.list("tables"), get_values(alice, table)

    assert get_import_error(alice, data, table_id=table["id"], key="Id") == expected_error
    assert (alice.list("tables"), get_values(alice, table)) == initial_state


def test_progress_is_sent_only_to_the_importer(site, alice):
    bob, path = alice.add_member("member"), f"/ws/workspaces/{alice.workspace_id}/"
    with (
        open_socket(site, path, alice.auth_headers) as alice_socket,
        open_socket(site, path, bob.auth_headers) as bob_socket,
    ):
        import_table(alice, b"N,M\n" + b"1,2\n" * 6000)

        assert [json.loads(alice_socket.recv(30))["done"] for _ in range(2)] == [5000, 6000]
        assert json.loads(bob_socket.recv(30)) == {"type": "changed", "kind": "table"}


def rewrite_zip_entry(data, name, transform_content):
    source = zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target_archive:
        for part in source.namelist():
            target_archive.writestr(
                part, transform_content(source.read(part)) if part == name else source.read(part)
            )
    return file.getvalue()


def test_an_error_reports_the_exceeded_limit(alice):
    small_workbook = build_workbook(Data={"A1": ["a", "b"], "A2": [1, 2]})
    padded_workbook = rewrite_zip_entry(
        small_workbook, "xl/worksheets/sheet1.xml", lambda xml: xml + b" " * 51 * 2**20
    )
    sparse_workbook = build_workbook(Data={"A1": ["a"], "XFD1048576": ["b"]})

    assert "50 MB" in get_import_error(alice, b"a,b\n" * 14_000_000, 413)
    assert "unpacks to 51.0 MB" in get_import_error(alice, padded_workbook)
    assert "500,000 rows" in get_import_error(alice, b"a\n" + b"1\n" * 500_001)
    assert "too large" in get_import_error(alice, sparse_workbook)
    shared_string_workbook = build_workbook(
        Data={f"A{row}": ["x" * 30_000] * 100 for row in range(1, 20)}
    )
    assert "50 MB once unpacked" in get_import_error(alice, shared_string_workbook)


def test_no_exported_cell_runs_as_a_formula(alice):
    table = alice.create(
        "tables", name='A "b"/c', columns=[{"name": "=A"}, {"name": "N", "type": "number"}]
    )
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1"]
    alice.post(
        f"{alice.workspace_path}/{table.path}records/batch/",
        records=[{"=A": cell_text, "N": -1} for cell_text in texts],
    )

    csv_response, xlsx_response = (
        alice.api.get(f"{alice.workspace_path}/{table.path}export/{extension}/")
        for extension in ("csv", "xlsx")
    )

    rows = list(csv.reader(io.StringIO(csv_response.content.decode("utf-8-sig"))))
    assert rows == [["'=A", "N"], *([f"'{text}", "-1"] for text in texts)]
    sheet = zipfile.ZipFile(io.BytesIO(xlsx_response.content)).read("xl/worksheets/sheet1.xml")
    assert b"<t>=1+1</t>" in sheet
    assert b"<f>" not in sheet
    assert csv_response.headers["Content-Disposition"] == r'attachment; filename="A \"b\" c.csv"'


def get_snapshot(user_client, table):
    """Return the table, its records (with ids, versions and timestamps) and the trash."""
    path = f"tables/{table['id']}"
    return (
        user_client.get(f"{user_client.workspace_path}/{path}/"),
        user_client.list(f"{path}/records"),
        user_client.list("trash"),
    )


def get_plan(user_client, data, table, **fields):
    preview = user_client.upload_file(
        "tables/import/preview", data, table_id=table["id"], **fields
    ).json()
    return [preview[name] for name in ("added", "updated", "identical", "removed")]


def undo_import(user_client, result):
    return user_client.post(
        f"{user_client.workspace_path}/tables/import/{result['import_id']}/undo/"
    )


STOCK_CSV = b"Bin,Part,Qty\nA,bolt,1\nA,nut,2\nB,pin,2\n"
NEW_STOCK_CSV = b"Bin,Part,Qty\nA,bolt,1\nA,NUT,5\nB,gear,7\nB,cog,7\n"


def test_reimport_inserts_only_missing_rows(alice):
    data = b"Item,Price\ntea,2\ntea,2.0\ncake,\n"
    table = import_table(alice, data)

    repeat_response = import_table(alice, data, table_id=table["id"])
    second_import = import_table(alice, data + b"tea,2\n", table_id=table["id"])

    assert repeat_response["imported"] == {"added": 0, "updated": 0, "unchanged": 3}
    assert second_import["imported"] == {"added": 1, "updated": 0, "unchanged": 3}
    assert [row["Item"] for row in get_values(alice, table)] == ["tea", "tea", "cake", "tea"]


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_importing_a_tables_export_adds_nothing(alice, extension):
    table = import_table(alice, CANONICAL_CSV.encode())
    records = [{"Customer": " a\r\nb ", "Amount": 0.1 + 0.2}, {"Id": "=1", "Amount": 1e23}]
    alice.post(f"{alice.workspace_path}/tables/{table['id']}/records/batch/", records=records)
    export_bytes = alice.api.get(
        f"{alice.workspace_path}/tables/{table['id']}/export/{extension}/"
    ).content

    assert import_table(alice, export_bytes, table_id=table["id"])["imported"]["added"] == 0


@pytest.mark.parametrize(
    ("fields", "expected_plan", "expected_counts", "parts"),
    [
        ({}, [3, 0, 1, 0], [3, 0, 1], "bolt nut pin NUT gear cog"),
        ({"key": "part"}, [2, 1, 1, 0], [2, 1, 1], "bolt nut pin gear cog"),
        ({"mode": "append"}, [4, 0, 1, 0], [4, 0, 0], "bolt nut pin bolt NUT gear cog"),
        ({"mode": "replace"}, [4, 0, 1, 3], [4, 0, 0, 3], "bolt NUT gear cog"),
    ],
)
def test_an_import_matches_its_preview_and_is_undone_exactly(
    alice, fields, expected_plan, expected_counts, parts
):
    table = import_table(alice, STOCK_CSV, types=json.dumps({"Bin": "select"}))
    initial_state = get_snapshot(alice, table)
    data = NEW_STOCK_CSV.replace(b"Qty", b"Qty,Note").replace(b"B,cog,7", b"C,cog,7,new")

    assert get_plan(alice, data, table, **fields) == expected_plan
    result = import_table(alice, data, table_id=table["id"], **fields)

    assert list(result["imported"].values()) == expected_counts
    assert " ".join(row["Part"] for row in get_values(alice, table)) == parts
    assert undo_import(alice, result).status_code == 204
    assert get_snapshot(alice, table) == initial_state
    assert undo_import(alice, result).status_code == 404


def test_the_preview_suggests_a_key_and_reports_an_invalid_one(alice):
    table = import_table(alice, STOCK_CSV)

    def get_preview(data, **fields):
        return alice.upload_file(
            "tables/import/preview", data, table_id=table["id"], **fields
        ).json()

    assert get_preview(NEW_STOCK_CSV)["suggested_key"] == "Part"
    assert get_preview(b"Bin,Qty\nA,2\n")["suggested_key"] is None
    [validation_error] = get_preview(NEW_STOCK_CSV, key="Bin")["problems"]
    assert "matches several records" in validation_error["detail"]
    assert "mode=replace" in get_import_error(
        alice, STOCK_CSV, table_id=table["id"], key="Part", mode="replace"
    )


def test_only_the_importer_can_undo_and_undo_deletes_a_new_table(alice):
    table, bob = import_table(alice, STOCK_CSV), alice.add_member("admin")

    assert (bob.list("tables/import"), undo_import(bob, table).status_code) == ([], 404)
    assert alice.list("tables/import", "id") == [table["import_id"]]
    assert undo_import(alice, table).status_code == 204
    assert [alice.list(path) for path in ("tables", "trash", "tables/import")] == [[], [], []]


@pytest.mark.parametrize(
    ("row_index", "changed_values", "expected_error"),
    [
        (3, {"Qty": 9}, "“Row 4 of Deals” was changed since"),
        (0, {"Note": "mine"}, "Row 1 was given a value in “Note”"),
        (0, {"Bin": "C"}, "Row 1 was given a value in “Bin”"),
    ],
)
def test_undo_is_rejected_if_it_would_lose_a_later_change(
    alice, row_index, changed_values, expected_error
):
    table = import_table(alice, STOCK_CSV, types=json.dumps({"Bin": "select"}))
    result = import_table(alice, b"Bin,Part,Note\nC,cog,new\n", table_id=table["id"])
    path = f"tables/{table['id']}/records"
    alice.patch(
        f"{alice.workspace_path}/{path}/{alice.list(path, 'id')[row_index]}/", values=changed_values
    )
    initial_state = get_snapshot(alice, table)

    response = undo_import(alice, result)

    assert response.status_code == 409
    assert expected_error in response.json()["detail"]
    assert get_snapshot(alice, table) == initial_state
    assert len(alice.list("tables/import")) == 2


def test_undo_data_is_retained_only_for_the_latest_imports(alice):
    table = import_table(alice, STOCK_CSV)
    ids = [import_table(alice, STOCK_CSV, table_id=table["id"])["import_id"] for _ in range(10)]

    assert alice.list("tables/import", "id", table_id=table["id"]) == ids[::-1]
