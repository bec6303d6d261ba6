"""Playwright locators and steps that several browser tests share."""

from playwright.sync_api import expect


def get_composer(page):
    return page.get_by_role("textbox", name="Message")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def send_message(page, text):
    get_composer(page).fill(text)
    get_composer(page).press("Enter")


def expect_ended_turn_count(page, turn_count=1):
    expect(page.locator(".turn-footer")).to_have_count(turn_count)


def get_link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def choose_file(page, data):
    page.get_by_label("File").set_input_files({"name": "Deals.csv", "mimeType": "", "buffer": data})


def get_board_column(page, name):
    return page.get_by_role("region", name=name, exact=True)
