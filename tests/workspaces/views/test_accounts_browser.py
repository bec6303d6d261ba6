from playwright.sync_api import expect

from tests.support.browser import open_browser_page
from tests.support.clients import PASSWORD, generate_email


def fill_form_by_keyboard(page, first_label, *values):
    expect(page.get_by_label(first_label)).to_be_focused()
    for value in values:
        page.keyboard.type(value)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def test_a_teammate_is_invited_joins_logs_out_and_in_and_is_removed(browser, site, alice, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"/w/{alice.workspace_id}/members/")
    page.get_by_role("button", name="Create link").click()
    expect(page.get_by_role("button", name="Copy")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    link, email = page.evaluate("navigator.clipboard.readText()"), generate_email()

    with open_browser_page(
        browser, site.url, viewport={"width": 390, "height": 760}
    ) as mobile_page:
        mobile_page.goto(link)
        fill_form_by_keyboard(mobile_page, "Your name", "Grace", email, PASSWORD)
        mobile_page.wait_for_url(f"/w/{alice.workspace_id}/")

        mobile_page.evaluate("sessionStorage.setItem('draft', 'Private')")
        mobile_page.get_by_role("button", name="Menu").click()
        mobile_page.get_by_role("button", name="Grace").click()
        mobile_page.get_by_role("button", name="Log out").click()
        mobile_page.wait_for_url("/login/")
        assert mobile_page.evaluate("sessionStorage.length") == 0

        fill_form_by_keyboard(mobile_page, "E-mail", email, PASSWORD)
        mobile_page.wait_for_url(f"/w/{alice.workspace_id}/")

    page.reload()
    expect(page.get_by_text("The link is ready")).to_have_count(0)
    page.get_by_label("Role of Grace").select_option("editor")
    expect(page.get_by_text("The role of Grace is now editor.")).to_be_visible()
    page.get_by_role("button", name="Remove Grace").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text(email)).to_have_count(0)
