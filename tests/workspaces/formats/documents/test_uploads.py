"""An upload reports what was not read, and a worker reads a file again when it is due."""

from playwright.sync_api import expect

from engine.actions.file_rereading import reread_next_file
from tests.engine.integrations.documents import attach_file
from tests.support.instance import wait_for
from tests.workspaces.formats.documents.test_readers import build_partly_scanned_pdf, build_scan
from workspaces.actions.files import create_file
from workspaces.db.transactions import open_user_transaction
from workspaces.formats.documents.readers import parse_document

UNKNOWN_FILE = {"name": "a.psd", "mimeType": "image/x-psd", "buffer": b"8BPS" + bytes(100)}
EXPECTED_WARNING = "a.psd: It is stored, but cannot be read. Onnie has no reader for PSD files."


def test_the_files_page_and_the_composer_show_the_warning(alice, page):
    page.goto(f"/w/{alice.workspace_id}/files/")
    page.locator("[data-upload-path]").set_input_files(UNKNOWN_FILE)
    expect(page.locator("#toast")).to_contain_text(EXPECTED_WARNING)
    expect(page.locator("#list")).to_contain_text("No text")

    page.goto(f"/w/{alice.workspace_id}/")
    page.get_by_label("Attach files").set_input_files(UNKNOWN_FILE)
    expect(page.locator("#attachment-warnings")).to_have_text(EXPECTED_WARNING)
    page.get_by_label("Remove this file").click()
    expect(page.locator("#attachment-warnings")).to_be_hidden()


def test_pending_ocr_completes_in_the_background(alice, call_tool):
    project = alice.create("projects", name="Audit", visibility="private")
    data = build_partly_scanned_pdf()
    with open_user_transaction(alice.user.id):
        document = parse_document(data, "a.pdf")
        file = create_file(alice.member, "a.pdf", data, document, project_id=project.id)
    chat = alice.create_chat()
    image_id = attach_file(chat, "a.png", build_scan("PNG")).json()["id"]
    alice.run_sql("UPDATE engine_chat_files SET text = '', reread_at = now() RETURNING id")
    assert "OCR continues in the background" in file.warning

    while reread_next_file():  # A worker may claim either file first.
        pass

    wait_for(lambda: alice.list("files", "warning") == [""])
    wait_for(lambda: alice.run_sql("SELECT FROM engine_chat_files WHERE reread_at IS NULL"))
    for file_id in (str(file.id), image_id):
        assert (
            "| Refund | | 120 |"
            in call_tool(alice, "explore_file", chat=chat, file_id=file_id).text
        )
