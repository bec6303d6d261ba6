"""Tables, pages, the board and search, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.instance import wait_for
from tests.support.locators import (
    choose_file,
    expect_ended_turn_count,
    get_board_column,
    get_button,
    get_composer,
    get_link,
    send_message,
)
from tests.support.scripted_model import Call, Completion, Gate
from tests.workspaces.formats.test_reading import CANONICAL_CSV, GERMAN_CSV


@pytest.fixture
def open_page(page, alice):
    return lambda path: page.goto(f"/w/{alice.workspace_id}/{path}")


def test_an_imported_file_produces_a_reply_a_page_and_a_task(page, open_page, alice, model):
    open_page("tables/")
    get_link(page, "Import").click()
    choose_file(page, GERMAN_CSV.encode("cp1252"))
    expect(page.get_by_label("Type of Amount")).to_have_value("number")
    get_button(page, "Import 3 rows").click()
    expect(page.get_by_role("gridcell", name="Müller & Söhne")).to_be_visible()

    [table] = alice.list("tables", "id")
    total_specs, gate = [{"function": "sum", "column": "Amount"}], Gate()
    write_calls = [
        Call("create_page", {"title": "Q1", "body": "Sum"}),
        Call("create_task", {"title": "Call"}),
    ]
    model.queue_steps(
        Call("explore_records", {"table_id": table, "totals": total_specs}),
        Completion(calls=write_calls),
        Completion(f"1,214.5 in [x](ref:table:{table}).", gate),
    )
    get_link(page, "New chat").click()
    get_composer(page).press_sequentially("Add up @de")
    expect(page.get_by_role("option", name="Deals")).to_be_visible()
    get_composer(page).press("Enter")
    expect(get_composer(page)).to_have_value("Add up @Deals ")
    get_composer(page).press("Enter")
    expect(page.locator("#live a.ref")).to_have_text("Deals")
    gate.open()
    expect_ended_turn_count(page)
    assert model.requests[1]["messages"][-1]["content"].endswith("3,1214.5\n</outside>")
    expect(page.locator(".change")).to_have_text([re.compile("page Q1"), re.compile("Task Call")])

    for name in ("Q1", "Call"):
        page.locator(".change").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", name=name)).to_be_visible()
        page.go_back()
    get_button(page, "Undo").first.click()
    expect(page.locator(".change.undone")).to_have_text("Created page Q1 Undone")
    assert (alice.list("pages"), alice.list("tasks", "title")) == ([], ["Call"])

    alice.patch(f"{alice.workspace_path}/tasks/{alice.list('tasks', 'id')[0]}/", status="done")
    get_button(page, "Undo").click()
    expect(page.get_by_role("dialog")).to_contain_text("You changed “Call” since")


def test_the_preview_prompts_for_an_ambiguous_date(page, open_page):
    open_page("tables/import/")
    choose_file(page, b"Day,N\n03/04/2027,1\n")
    expect(get_button(page, "Import 1 row")).to_be_disabled()

    page.get_by_label("03/04/2027 means").select_option("3 April")
    expect(page.locator("#preview td").first).to_have_text("2027-04-03")
    page.get_by_label("Type of N").select_option("text")
    get_button(page, "Import 1 row").click()
    expect(page.locator("#grid td.text")).to_have_text("1")


def test_the_grid_is_edited_inline_sorted_and_filtered(page, open_page, alice):
    table = alice.upload_file("tables/import", CANONICAL_CSV.encode()).json()["id"]
    open_page(f"tables/{table}/")

    page.get_by_role("gridcell", name="Müller").click()
    page.keyboard.type("Acme")
    page.keyboard.press("Tab")
    page.keyboard.type("lots\n")
    expect(page.locator("#toast")).to_contain_text("“lots” is not a number")
    expect(page.get_by_role("textbox", name="Amount")).to_have_value("lots")
    page.get_by_role("textbox", name="Amount").fill("-99")
    page.keyboard.press("Enter")
    page.locator("td.checkbox").first.click()
    expected_values = ["007", "Acme", -99, "2027-03-04", False]
    wait_for(
        lambda: list(alice.list(f"tables/{table}/records", "values")[0].values()) == expected_values
    )

    for _ in range(2):
        get_link(page, "Amount").click()
    expect(page.locator("td.number")).to_have_text(["-20", "-99", ""])
    get_button(page, "Filter").click()
    page.get_by_label("Column", exact=True).select_option("Customer")
    page.get_by_label("Value").fill("café")
    get_button(page, "Apply").click()
    expect(page.locator("td.number")).to_have_text(["-20"])

    page.locator("td.number").click()
    page.keyboard.press("Control+Delete")
    expect(page.get_by_text("No row matches")).to_be_visible()
    get_button(page, "Restore").click()
    expect(page.locator("td.number")).to_have_text(["-20"])


def test_a_table_is_created_manually(page, open_page, alice):
    open_page("tables/new/")
    page.get_by_label("Name", exact=True).fill("Leads")
    get_button(page, "Add column").click()
    page.keyboard.type("Stage")
    page.get_by_label("Type").last.select_option("select")
    page.get_by_label("Options").last.fill("New\nWon")
    get_button(page, "Save").click()
    get_button(page, "Add row").click()
    expect(page.locator(".highlighted td").first).to_be_focused()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    page.get_by_role("combobox", name="Stage").select_option("Won")
    page.keyboard.press("Enter")

    records = f"tables/{alice.list('tables', 'id')[0]}/records"
    wait_for(lambda: alice.list(records, "values") == [{"Name": None, "Stage": "Won"}])


def test_a_page_is_previewed_rejected_when_stale_and_restored(page, open_page, alice):
    plan_page = alice.create("pages", title="Plan", body="First")
    open_page(f"{plan_page.path}edit/")
    page.get_by_label("Text").fill("**Mine**")
    get_button(page, "Preview").click()
    expect(page.locator(".editor strong")).to_have_text("Mine")

    alice.update(plan_page, title="Their title", body="Theirs")
    get_button(page, "Save").click()
    expect(page.locator(".version-comparison pre")).to_have_text(["Theirs", "**Mine**"])
    get_button(page, "Save mine over it").click()
    expect(page.locator("#page")).to_contain_text(re.compile("Their title.*Mine", re.DOTALL))

    get_link(page, "History").click()
    expect(page.locator(".diff del")).to_have_text("Theirs")
    page.get_by_role("navigation", name="Versions").get_by_role("link").last.click()
    get_button(page, "Restore this version").click()
    expect(page.locator("#page .prose")).to_have_text("First")


def test_cards_move_by_drag_by_keyboard_and_by_live_update(page, open_page, alice):
    task = alice.create("tasks", title="Ship")
    open_page("board/")

    page.locator(".task").drag_to(get_board_column(page, "In progress"))
    wait_for(lambda: alice.read(task)["status"] == "in_progress")
    for _ in range(2):
        page.keyboard.press("Shift+ArrowRight")
    wait_for(lambda: alice.read(task)["status"] == "done")
    expect(get_board_column(page, "Done").locator("header")).to_contain_text("1")
    expect(get_link(page, "Ship")).to_be_focused()

    alice.add_member("member").update(task, status="needs_input", title="Ship it")
    expect(get_board_column(page, "Needs input").locator(".task")).to_have_text("Ship it")
    expect(page.locator("#unread")).to_have_text("1")
    get_link(page, "Ship it").click()
    expect(page.get_by_role("heading", name="Activity")).to_be_visible()
    expect(page.locator("#unread")).to_be_hidden()


def test_tasks_are_bulk_assigned_and_filtered(page, open_page, alice):
    alice.add_member("member", name="Second")
    project = alice.create("projects", name="Apollo")
    for title, project_id in [("A", project.id), ("B", project.id), ("C", None)]:
        alice.create("tasks", title=title, project_id=project_id)
    open_page("board/")

    page.get_by_label("Project", exact=True).select_option("Apollo")
    expect(page.locator(".task a")).to_have_text(["B", "A"])
    page.get_by_label("Select all in To do").check()
    page.get_by_label("Assign to").select_option("Second")
    get_button(page, "Assign").click()
    expect(page.locator(".task .avatar")).to_have_count(2)

    open_page("board/?assignee=nobody")
    expect(page.locator(".task a")).to_have_text(["C"])


def test_a_task_is_created_updated_and_commented_on(page, open_page, alice):
    alice.create("pages", title="Launch plan")
    open_page("tasks/new/")
    page.get_by_label("Title").fill("Ship")
    get_button(page, "Save").click()
    get_link(page, "Ship").click()

    page.get_by_label("Priority").select_option("High")
    expect(page.locator("#activity")).to_contain_text("set the priority to high")
    page.get_by_label("Comment", exact=True).press_sequentially("See @launch p")
    page.get_by_role("option", name="Launch plan").click()
    get_button(page, "Comment").click()
    expect(page.locator("#activity a.ref")).to_have_text("Launch plan")
    expect(page.get_by_label("Comment", exact=True)).to_be_empty()


def test_search_opens_with_a_keyboard_shortcut(page, open_page, alice):
    alice.create("pages", title="Travel policies")
    open_page("inbox/")

    page.keyboard.press("Control+k")
    page.keyboard.type("policy\n")

    expect(page.get_by_role("heading", name="Travel policies")).to_be_visible()


def test_mentioning_a_project_shows_a_chip_that_can_be_cleared(page, open_page, alice, model):
    alice.create("projects", name="Apollo")
    open_page("")
    send_message(page, "How is apollo?")
    expect(page.locator("#scope")).to_have_text("Apollo")
    expect_ended_turn_count(page)

    get_button(page, "Clear the project").click()

    expect(page.locator("#scope")).to_be_empty()
    assert alice.list("chats", "project_id") == [None]


def test_settings_count_tokens_and_import_a_skill(page, open_page, alice):
    open_page("")
    get_link(page, "Settings").click()
    page.get_by_role("link", name="Skills").click()
    file = {"name": "SKILL.md", "mimeType": "", "buffer": b"---\nname: quote\n---\n12345678"}
    page.get_by_label("Import a SKILL.md").set_input_files(file)
    expect(page.locator("[data-tokens]")).to_have_text("≈ 2 tokens")

    page.get_by_label("Body").fill("word" * 1000)
    expect(page.locator("[data-tokens]")).to_have_text("≈ 1,000 tokens")
    get_button(page, "Save").click()
    expect(page.get_by_role("status").first).to_contain_text("changed successfully")
    assert alice.list("skills", "body") == ["word" * 1000]
