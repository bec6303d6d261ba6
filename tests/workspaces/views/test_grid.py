"""Typing into the grid, in Chromium: drafts, conflicts, column types and touch."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in, open_browser_page
from tests.support.instance import wait_for
from tests.support.locators import get_button, get_composer
from tests.support.time_zones import EASTERN_TIME_ZONE, get_local_date, set_time_zone

COLUMNS = [
    {"name": "Name", "type": "text"},
    {"name": "Amount", "type": "number"},
    {"name": "Due", "type": "date"},
    {"name": "Stage", "type": "select", "options": ["Won", "Won back", "Lost", "Lead"]},
    {"name": "Paid", "type": "checkbox"},
]
RECORDS_URL = "**/records/*/"


class GridPage:
    """A table with one record, open in `page`."""

    def __init__(self, page, user_client):
        self.page, self.user_client = page, user_client
        table = user_client.create("tables", name="Deals", columns=COLUMNS)
        self.record = user_client.create(
            f"{table.path}records", values={"Name": "Birch", "Amount": 1}
        )
        self.url = f"/w/{user_client.workspace_id}/{table.path}"
        self.editor, self.toast = page.locator(".cell-editor"), page.locator("#toast")
        self.unsaved_cell_list = page.get_by_role("list", name="Unsaved cells")
        page.goto(self.url)

    def get_cell(self, name):
        return self.page.locator("#grid td").nth([column["name"] for column in COLUMNS].index(name))

    def type_text(self, name, text):
        self.get_cell(name).focus()
        self.page.keyboard.type(text)

    def get_values(self):
        return self.user_client.read(self.record)["values"]

    def wait_for_values(self, **expected_values):
        wait_for(lambda: expected_values.items() <= self.get_values().items(), self.get_values)

    def leave_page(self):
        self.page.goto(f"/w/{self.user_client.workspace_id}/inbox/")


@pytest.fixture
def grid(page, alice):
    return GridPage(page, alice)


def test_uncommitted_text_persists_across_reload_and_back_until_escape(grid, page):
    dialog_types = []
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    grid.type_text("Name", "Half a")
    page.reload()
    expect(grid.editor).to_have_value("Half a")
    assert dialog_types == ["beforeunload"]

    page.keyboard.type(" thought")
    grid.leave_page()
    page.go_back()
    expect(grid.editor).to_have_value("Half a thought")

    page.keyboard.press("Escape")
    page.reload()
    expect(grid.get_cell("Name")).to_have_text("Birch")
    expect(grid.unsaved_cell_list).to_be_hidden()


def test_failed_saves_persist_across_navigation_and_can_be_retried(grid, page):
    grid.type_text("Amount", "lots\n")
    expect(grid.editor).to_have_value("lots")
    page.route(RECORDS_URL, lambda route: route.abort())
    grid.type_text("Name", "Offline\n")
    expect(grid.toast).to_contain_text("cannot be reached")
    page.unroute(RECORDS_URL)

    grid.leave_page()
    page.goto(f"{grid.url}?column=Name&op=eq&value=nothing")
    expect(grid.unsaved_cell_list.locator("q")).to_have_count(2)
    expect(grid.unsaved_cell_list).to_contain_text("“lots” is not a number")
    get_button(page, "Retry Row 1, Name").click()
    grid.wait_for_values(Name="Offline", Amount=1)
    get_button(page, "Discard Row 1, Amount").click()
    expect(grid.unsaved_cell_list).to_be_hidden()


def test_a_delayed_error_does_not_capture_the_keystrokes_of_the_next_cell(grid, page):
    routes = []
    page.route(RECORDS_URL, lambda route: routes.append(route), times=1)
    with page.expect_request(RECORDS_URL):
        grid.type_text("Amount", "lots\n")
    grid.type_text("Name", "Ac")
    routes[0].continue_()
    expect(grid.unsaved_cell_list).to_contain_text("lots")

    page.keyboard.type("me\n")

    grid.wait_for_values(Name="Acme")
    expect(grid.get_cell("Amount")).to_have_text("lots")


def test_drafts_are_not_shown_to_the_next_user_of_the_browser(grid, page, alice):
    chat_url = f"/w/{alice.workspace_id}/"
    grid.type_text("Name", "Secret")
    page.goto(chat_url)
    get_composer(page).fill("Secret")

    log_in(page, alice.add_member("member")).goto(grid.url)  # As after an expired session.

    expect(grid.get_cell("Name")).to_have_text("Birch")
    page.goto(chat_url)
    expect(get_composer(page)).to_be_empty()
    assert "Secret" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_conflict_persists_across_navigation_and_overwrites_only_the_shown_cell(
    grid, page, alice
):
    grid.type_text("Name", "Mine")
    alice.update(grid.record, values={"Name": "Theirs", "Amount": 2})
    page.keyboard.press("Enter")
    get_button(page, "Keep editing").click()
    expect(grid.editor).to_have_value("Mine")

    page.reload()
    expect(grid.editor).to_have_value("Mine")
    page.keyboard.press("Enter")
    expect(page.locator(".version-comparison pre")).to_have_text(["Theirs", "Mine"])
    get_button(page, "Save mine over it").click()

    grid.wait_for_values(Name="Mine", Amount=2)


def test_saving_one_cell_does_not_hide_a_conflict_in_the_next(grid, page, alice):
    routes = []
    page.route(RECORDS_URL, lambda route: routes.append(route), times=1)
    grid.type_text("Name", "Mine")
    alice.update(grid.record, values={"Amount": 2})
    with page.expect_request(RECORDS_URL):
        page.keyboard.press("Tab")
    page.keyboard.type("3\n")
    routes[0].continue_()

    expect(page.locator(".version-comparison pre")).to_have_text(["2", "3"])
    get_button(page, "Discard mine").click()

    expect(grid.get_cell("Amount")).to_have_text("2")
    grid.wait_for_values(Name="Mine", Amount=2)


def test_each_column_type_accepts_every_keystroke(grid, page):
    grid.get_cell("Name").click()
    for text in ("Über 日本", "-12.5", "12152027", "won b"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type("yes\n")
    grid.wait_for_values(
        Name="Über 日本", Amount=-12.5, Due="2027-12-15", Stage="Won back", Paid=True
    )

    for name, text in [("Due", "\n2028-02-29\n"), ("Stage", "\nwon\n")]:
        grid.type_text(name, text)
    grid.get_cell("Name").focus()
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "に", "selectionStart": 1, "selectionEnd": 1})
    session.send("Input.insertText", {"text": "日"})
    page.keyboard.press("Enter")
    grid.wait_for_values(Name="日", Due="2028-02-29", Stage="Won")


def test_invalid_input_is_preserved_in_the_editor_with_its_error(grid, page):
    for name, text, reason in [
        ("Due", "02302027", "is not a date"),
        ("Stage", "L", "matches several options: Lost, Lead"),
        ("Stage", "Maybe", "is not one of Won, Won back, Lost, Lead"),
        ("Paid", "soon", "is not yes or no"),
    ]:
        grid.type_text(name, f"{text}\n")
        expect(grid.toast).to_contain_text(reason)
        expect(grid.editor).to_have_value(text)
        page.keyboard.press("Escape")
    assert grid.user_client.read(grid.record)["version"] == grid.record["version"]


@pytest.mark.parametrize(
    ("locale", "ambiguous_date"), [("en-US", "2027-03-04"), ("de-DE", "2027-04-03"), ("ja", None)]
)
def test_typed_date_notations_are_parsed(browser, site, alice, locale, ambiguous_date):
    date_inputs = ["12152027", "15122027", "20271215", "2027-12-15", "2027/12/15", "12/15/2027"]
    date_inputs += ["15.12.27", "15 Dec 2027", "December 15th, 2027", "2027年12月15日"]
    expected_values = {
        **dict.fromkeys(date_inputs, "2027-12-15"),
        **dict.fromkeys(["03042027", "3/4/2027", "3/4/27"], ambiguous_date),
        **dict.fromkeys(["1215", "121520", "12/15", "12/15/202", "29 Feb 2027", "1 Ju 2027"]),
        "3.4.2027": "2027-04-03",
        "today": str(get_local_date(EASTERN_TIME_ZONE)),
    }
    set_time_zone(alice, EASTERN_TIME_ZONE)
    script = """async (texts) => {
        const { parseDate } = await import("/static/js/grid/dates.js");
        return Object.fromEntries(texts.map((text) => [text, parseDate(text) ?? null]));
    }"""
    with open_browser_page(browser, site.url, locale=locale) as page:
        GridPage(log_in(page, alice), alice)
        assert page.evaluate(script, list(expected_values)) == expected_values


def test_a_row_number_never_deletes_and_a_tap_requires_confirmation(grid, browser, site, alice):
    grid.page.locator("tbody .gutter").click()
    expect(grid.get_cell("Name")).to_be_focused()
    mobile_options = {
        "viewport": {"width": 390, "height": 800},
        "has_touch": True,
        "is_mobile": True,
    }
    with open_browser_page(browser, site.url, **mobile_options) as page:
        log_in(page, alice).goto(grid.url)
        for _ in range(2):
            page.locator("tbody .gutter").tap()
        expect(page.locator("#grid td").first).to_be_focused()
        get_button(page, "Delete row 1").tap()
        expect(page.get_by_role("dialog")).to_contain_text("Delete row 1?")
        assert grid.get_values()["Name"] == "Birch"
        page.get_by_role("dialog").get_by_role("button", name="Delete").tap()
        expect(page.get_by_text("No rows yet")).to_be_visible()


def test_an_incomplete_due_date_does_not_clear_that_of_a_task(page, alice):
    task = alice.create("tasks", title="Ship", due_date="2027-12-15")
    page.goto(f"/w/{alice.workspace_id}/{task.path}")

    page.get_by_label("Due").press("Backspace")
    page.keyboard.press("Enter")

    expect(page.locator("#toast")).to_contain_text("incomplete")
    assert alice.read(task)["due_date"] == "2027-12-15"
