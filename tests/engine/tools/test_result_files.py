"""`create_file`. Each file is downloaded and opened with an independent reader."""

from datetime import datetime
from io import BytesIO

import docx
import openpyxl
import pypdfium2

from tests.engine.steps import wait_for_task_status
from tests.support.scripted_model import Call

TEXT_CELLS = ["=1+1", "@SUM(A1)", "007", "https://example.com/", "<r><t>Rich</t></r>"]
NON_LATIN_WORDS = [
    "Привет",
    "Γειά",
    "你好",
    "こんにちは",
    "안녕하세요",
    "สวัสดี",
    "कमल",
    "שלום",
    "مرحبا",
]


def download_file(result):
    file_id = result.chat.get_event(result.execution_id, "file")["data"]["id"]
    response = result.chat.owner.api.get(f"chats/{result.chat.id}/files/{file_id}/content/")
    return response.raise_for_status().content


def read_rows(data):
    return list(openpyxl.load_workbook(BytesIO(data)).active.iter_rows())


def test_text_stays_text_in_a_spreadsheet(alice, call_tool):
    rows = [{"=Name": text, "Fee": -1.5, "Due": "2027-01-31"} for text in TEXT_CELLS]

    cells = read_rows(download_file(call_tool(alice, "create_file", name="A.xlsx", rows=rows)))
    csv_data = download_file(call_tool(alice, "create_file", name="A.csv", rows=rows[:1]))

    assert [(row[0].value, row[0].data_type) for row in cells] == [
        (text, "s") for text in ["=Name", *TEXT_CELLS]
    ]
    assert [cell.value for cell in cells[1][1:]] == [-1.5, datetime(2027, 1, 31)]
    assert csv_data.decode("utf-8-sig") == "'=Name,Fee,Due\r\n'=1+1,-1.5,2027-01-31\r\n"
    assert alice.list("files") == []


def test_a_task_run_attaches_all_matching_records_of_a_table(alice, model):
    lines = ["Name,Fee", *(f"Customer {number},{number}" for number in range(300))]
    table_id = alice.upload_file("tables/import", "\n".join(lines).encode()).json()["id"]
    selection = {"filters": [{"column": "Fee", "op": "gte", "value": 50}], "sort": "-Fee"}
    model.queue_steps(Call("create_file", {"name": "Fees.xlsx", "table_id": table_id, **selection}))

    task = alice.create("tasks", title="Export", assignee_bot_id=alice.list("bots", "id")[0])

    wait_for_task_status(alice, task, "done")
    [file] = alice.list("files")
    data = alice.api.get(f"{alice.workspace_path}/files/{file['id']}/content/").content
    assert (file["name"], file["task_id"]) == ("Fees.xlsx", task.id)
    assert [row[1].value for row in read_rows(data)] == ["Fee", *range(299, 49, -1)]


def test_a_pdf_contains_every_script_and_no_markup_is_evaluated(alice, call_tool, web):
    literal_text = "#lorem(3) $x$ <b>"
    paragraphs = [*NON_LATIN_WORDS, literal_text, f"![Chart]({web.url}/chart.png)"]

    result = call_tool(alice, "create_file", name="A.pdf", content="\n\n".join(paragraphs))

    [page] = pypdfium2.PdfDocument(download_file(result))
    text = page.get_textpage().get_text_range()
    assert [word for word in NON_LATIN_WORDS if word not in text] == []
    assert literal_text in text
    assert "No font" not in result.text
    assert web.requests == []


def test_a_character_without_a_font_is_reported(alice, call_tool):
    assert "No font" in call_tool(alice, "create_file", name="A.pdf", content="A \U00050000").text


def test_code_creates_a_word_document(alice, call_tool):
    content = "# Report\n\nSee\x01 **[this](https://example.com/)**.\n\n- 你好"
    code = f"create_file('A.docx', {content!r}, [{{'Square': n * n}} for n in (2, 3)])"

    document = docx.Document(BytesIO(download_file(call_tool(alice, "run_code", code=code))))

    assert [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs[:3]] == [
        *(("Heading 1", "Report"), ("Normal", "See this."), ("List Bullet", "你好"))
    ]
    assert document.paragraphs[1].hyperlinks[0].url == "https://example.com/"
    assert [cell.text for cell in document.tables[0].columns[0].cells] == ["Square", "4", "9"]


def test_invalid_calls_return_how_to_correct_them(alice, call_tool):
    for arguments, expected_text in [
        ({"name": "A.html", "content": "Text"}, "must end in .xlsx"),
        ({"name": "A.xlsx", "content": "Text"}, "Give rows"),
        ({"name": "A.pdf"}, "in Markdown"),
        ({"name": "A.xlsx", "rows": [{"A": "x" * 40_000}]}, "Row 1, “A”"),
    ]:
        assert expected_text in call_tool(alice, "create_file", **arguments).text
