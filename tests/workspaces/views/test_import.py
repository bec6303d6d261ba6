"""Importing into an existing table, and undoing it, in the browser."""

from playwright.sync_api import expect

from tests.support.locators import choose_file, get_button
from tests.workspaces.test_imports import NEW_STOCK_CSV, STOCK_CSV, import_table


def test_the_preview_counts_rows_and_an_import_is_undone(page, alice):
    import_path = f"/w/{alice.workspace_id}/tables/{import_table(alice, STOCK_CSV)['id']}/import/"
    import_plan, parts = page.locator("#plan"), page.locator("#grid td:nth-of-type(2)")
    page.goto(import_path)

    choose_file(page, NEW_STOCK_CSV)
    expect(import_plan).to_contain_text("3 added, 0 updated, 1 identical")
    get_button(page, "Suggested: update by Part").click()
    expect(import_plan).to_contain_text("2 added, 1 updated, 1 identical")
    page.get_by_label("Rows in the table").select_option("replace")
    expect(import_plan).to_contain_text("4 added, 3 moved to the trash")
    get_button(page, "Replace all with 4 rows").click()
    expect(parts).to_have_text(["bolt", "NUT", "gear", "cog"])

    get_button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Undone.")
    expect(parts).to_have_text(["bolt", "nut", "pin"])

    page.goto(import_path)
    get_button(page, "Undo").click()
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("No tables yet")).to_be_visible()
