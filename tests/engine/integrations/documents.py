"""Builders of small in-memory files in each supported format."""

import io
import re
import zipfile

import xlsxwriter
from PIL import Image


def build_pdf(*pages, is_encrypted=False):
    """Each page is a list of lines."""
    page_refs = " ".join(f"{4 + 2 * page_index} 0 R" for page_index in range(len(pages)))
    pdf_objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{page_refs}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page_index, lines in enumerate(pages):
        width = max([612, *(100 + 6 * len(line) for line in lines)])
        height = max(842, 100 + 14 * len(lines))
        strings = (re.sub(r"([()\\])", r"\\\1", line) for line in lines)
        text = f"BT /F1 10 Tf 14 TL 50 {height - 62} Td "
        text += " ".join(f"({string}) '" for string in strings) + " ET"
        pdf_objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {width} {height}]"
            f"/Contents {5 + 2 * page_index} 0 R/Resources<</Font<</F1 3 0 R>>>>>>",
            f"<</Length {len(text)}>>\nstream\n{text}\nendstream",
        ]
    document, xref_entries = "%PDF-1.4\n", []
    for object_number, body in enumerate(pdf_objects, 1):
        xref_entries.append(f"{len(document):010} 00000 n \n")
        document += f"{object_number} 0 obj\n{body}\nendobj\n"
    encryption_entry = (
        f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<01><01>]"
    )
    return (
        f"{document}xref\n0 {len(pdf_objects) + 1}\n0000000000 65535 f \n"
        f"{''.join(xref_entries)}trailer\n"
        f"<</Size {len(pdf_objects) + 1}/Root 1 0 R{encryption_entry * is_encrypted}>>\n"
        f"startxref\n{len(document)}\n%%EOF"
    ).encode()


def build_zip(parts):
    with zipfile.ZipFile(
        data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as zip_file:
        for name, content in parts.items():
            zip_file.writestr(name, content)
    return data.getvalue()


def build_docx(paragraph, *rows):
    def build_paragraph(text):
        return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"

    table = "".join(
        f"<w:tr>{''.join(f'<w:tc>{build_paragraph(cell)}</w:tc>' for cell in row)}</w:tr>"
        for row in rows
    )
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:body>{build_paragraph(paragraph)}<w:tbl>{table}</w:tbl></w:body>"
    return build_zip(
        {"word/document.xml": f'<w:document xmlns:w="{namespace}">{body}</w:document>'}
    )


def build_xlsx(**sheets):
    with xlsxwriter.Workbook(data := io.BytesIO()) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for object_number, row in enumerate(rows):
                sheet.write_row(object_number, 0, row)
    return data.getvalue()


def build_png(size_px=(40, 30), mode="RGB"):
    Image.new(mode, size_px, "teal" if mode == "RGB" else 0).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def attach_file(chat, name, data):
    return chat.owner.api.post(f"chats/{chat.id}/files/", files={"file": (name, data)})
