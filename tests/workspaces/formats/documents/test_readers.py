"""Each reader returns a file's content, and a warning for what it omits."""

import io
import json
import sys
from email.message import EmailMessage
from pathlib import Path

import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.engine.integrations.documents import build_pdf, build_zip
from workspaces.core.text import decode_text
from workspaces.formats.documents import ocr, read_document
from workspaces.formats.documents.html import convert_html_to_markdown
from workspaces.formats.documents.readers import parse_document
from workspaces.formats.subprocess_runner import FileParseError

FILES_DIRECTORY = Path(__file__).parent / "files"
EXPECTED_STRINGS = json.loads((FILES_DIRECTORY / "expected_strings.json").read_text())


def parse_file(name):
    return parse_document((FILES_DIRECTORY / name).read_bytes(), name)


def build_scan(image_format):
    image = Image.new("L", (700, 180), "white")
    rows = [("Entry", "Debit", "Credit"), ("Rent", "900", ""), ("Refund", "", "120")]
    for row_index, row in enumerate(rows):
        for column_index, text in enumerate(row):
            position = (30 + 230 * column_index, 20 + 48 * row_index)
            ImageDraw.Draw(image).text(position, text, font=ImageFont.load_default(30))
    image.save(output := io.BytesIO(), image_format, resolution=200)
    return output.getvalue()


def build_partly_scanned_pdf():
    pdf = pypdfium2.PdfDocument(build_pdf(["Cover letter"]))
    pdf.import_pages(pypdfium2.PdfDocument(build_scan("PDF")))
    pdf.save(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize("name", EXPECTED_STRINGS)
def test_the_text_contains_the_expected_strings_in_order(name):
    remaining_text = " ".join(parse_file(name).text.split())
    for expected_string in EXPECTED_STRINGS[name]:
        assert expected_string in remaining_text
        remaining_text = remaining_text.partition(expected_string)[2]


@pytest.mark.parametrize(
    ("name", "expected_warning"),
    [
        ("formats.xlsx", "hidden sheets were not read: Secret."),
        ("formats.ods", "hidden sheets were not read: Secret."),
        ("xlsx_formula_without_cached_value.xlsx", "no stored result"),
        ("contract.doc", "Save it as DOCX"),
    ],
)
def test_the_warning_names_omitted_content(name, expected_warning):
    assert expected_warning in parse_file(name).warning


def test_a_long_pdf_returns_its_pages_in_order_and_escapes_forged_headings():
    pdf = build_pdf(*([f"Text {number}", "## Page 99"] for number in range(1, 41)))

    assert read_document(pdf, "a.pdf").text == "\n\n".join(
        f"## Page {number}\n\nText {number}\n\\## Page 99" for number in range(1, 41)
    )


@pytest.mark.parametrize(
    ("lines", "expected_text"),
    [
        (["more infor-", "mation"], "more information"),
        (["a third-", "party tool"], "a third-party tool"),
        (["part AB-", "CD"], "part AB-CD"),
        (["pre-", "and post-war"], "pre- and post-war"),
    ],
)
def test_a_line_end_hyphen_is_removed_only_inside_a_word(lines, expected_text):
    assert parse_document(build_pdf(lines), "a.pdf").text.endswith(expected_text)


@pytest.mark.parametrize("build_file", [lambda: build_scan("PNG"), build_partly_scanned_pdf])
def test_ocr_returns_a_table_with_its_empty_cells(build_file):
    document = parse_document(build_file(), "scan", ocr_seconds=60)

    assert document.text.endswith("| Rent | 900 | |\n| Refund | | 120 |")
    assert (document.warning, document.is_incomplete) == ("", False)


def test_scanned_pages_are_reported_without_tesseract(monkeypatch):
    monkeypatch.setenv("PATH", "")

    document = parse_document(build_partly_scanned_pdf(), "a.pdf", ocr_seconds=60)

    assert document.warning == f"No text was read from page 2 (scanned). {ocr.MISSING_MESSAGE}"
    with pytest.raises(FileParseError, match="onnie doctor"):
        parse_document(build_scan("PDF"), "a.pdf", ocr_seconds=60)


def test_an_illegible_scanned_page_is_reported():
    Image.new("L", (200, 100), "white").save(scan := io.BytesIO(), "PDF", resolution=200)
    pdf = pypdfium2.PdfDocument(build_pdf(["Cover letter"]))
    pdf.import_pages(pypdfium2.PdfDocument(scan.getvalue()))
    pdf.save(output := io.BytesIO())

    document = parse_document(output.getvalue(), "a.pdf", ocr_seconds=60)

    assert document.warning == "OCR found no legible text on page 2."


def test_a_missing_library_is_not_reported_as_a_damaged_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "olefile", None)

    with pytest.raises(FileParseError, match="lacks the Python module olefile"):
        parse_document(b"\xd0\xcf\x11\xe0", "a.doc")


def test_a_message_contains_its_html_body_and_its_attachments():
    message = EmailMessage()
    message["Subject"] = "Größe"
    message.set_content("Plain version")
    message.add_alternative("<p>10<sup>6</sup> €</p>", subtype="html", charset="cp1252")
    message.add_attachment(build_pdf(["Fee 40"]), "application", "pdf", filename="a.pdf")
    message.add_attachment(b"%PDF-1", "application", "pdf", filename="b.pdf")

    document = parse_document(message.as_bytes(), "a.eml")

    assert document.text == (
        "Subject: Größe\n\n10^6 €\n\n## Attachment a.pdf\n\n### Page 1\n\nFee 40"
        "\n\n## Attachment b.pdf"
    )
    assert document.warning == "Attachment b.pdf: This PDF is damaged, and cannot be read."


def test_an_encrypted_opendocument_file_is_rejected():
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.text",
        "META-INF/manifest.xml": "<manifest:encryption-data/>",
    }
    with pytest.raises(FileParseError, match="encrypted"):
        parse_document(build_zip(parts), "a.odt")


def test_html_converts_to_markdown_with_merged_cells():
    html = (
        "<script>run()</script><p>a_b <a href='x y.html'>link</a></p><table><tr><th>A<th>B|C"
        "<tr><td rowspan=2>x<td>1<tr><td><input type=checkbox checked></table>"
    )

    assert convert_html_to_markdown(html) == (
        "a\\_b [link](x%20y.html)\n\n| A | B\\|C |\n| --- | --- |\n| x | 1 |\n| x | ☒ |"
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Name;Preis\nMüller;5 €\n", "cp1252"),
        ("Spotkanie odbędzie się w środę, proszę przygotować listę.", "cp1250"),
        ("Встреча состоится в среду.", "cp1251"),
        ("下週一開始盤點倉庫，請各部門提前準備清單。", "big5"),
        ("来週の月曜日に倉庫の棚卸しを行います。", "shift_jis"),
        ("다음 주 월요일에 창고 재고를 확인합니다.", "euc_kr"),
        pytest.param("a,1\n" * 60_000 + "Müller,2\n", "utf-8", id="late-non-ascii"),
    ],
)
def test_decode_text_detects_the_encoding(text, encoding):
    assert decode_text(text.encode(encoding))[0] == text
