"""Setting a time zone, and the pages that use it."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in, open_browser_page
from tests.support.locators import get_button
from tests.support.time_zones import (
    EASTERN_TIME_ZONE,
    WESTERN_TIME_ZONE,
    get_local_date,
    set_time_zone,
)


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc/passwd", "localtime", "", None, 3])
def test_an_invalid_zone_is_rejected(alice, name):
    for field in ("time_zone", "detected_time_zone"):
        assert alice.patch("me/", **{field: name}).status_code == 400
    assert alice.get("me/")["time_zone"] == "UTC"


def test_detection_never_overwrites_a_choice_and_the_address_is_read_only(alice):
    set_time_zone(alice, "UTC")

    user = alice.patch(
        "me/", detected_time_zone=EASTERN_TIME_ZONE, email="other@example.com"
    ).json()

    assert (user["time_zone"], user["email"]) == ("UTC", alice.user.email)


def test_the_first_browser_sets_the_zone_and_the_account_page_changes_it(browser, site, alice):
    workspace_path = f"/w/{alice.workspace_id}"
    with open_browser_page(browser, site.url, timezone_id="Asia/Calcutta") as page:
        log_in(page, alice).goto(f"{workspace_path}/account/")
        expect(page.get_by_label("Time zone")).to_have_value("Asia/Kolkata")
        assert alice.get("me/")["time_zone"] == "Asia/Kolkata"

        page.get_by_label("Time zone").select_option(EASTERN_TIME_ZONE)
        get_button(page, "Set zone").click()
        expect(page.get_by_text("Your time zone is saved.")).to_be_visible()

        plan_page = alice.create("pages", title="Plan")
        page.goto(f"{workspace_path}/{plan_page.path}")
        local_time = datetime.fromisoformat(plan_page["updated_at"]).astimezone(
            ZoneInfo(EASTERN_TIME_ZONE)
        )
        expect(page.locator("time")).to_have_text(f"today, {local_time:%-I:%M %p}")

        page.goto(f"{workspace_path}/templates/new/")
        page.get_by_label("Title").fill("Daily")
        page.get_by_label("Repeat").select_option("Every day")
        expect(page.get_by_label("Time zone")).to_have_value(EASTERN_TIME_ZONE)
        get_button(page, "Save").click()
        expect(page.locator("#template")).to_contain_text(f"In {EASTERN_TIME_ZONE}")


def test_the_first_schedule_of_a_template_is_in_the_zone_of_its_editor(page, alice):
    template = alice.create("templates", title="By hand")
    set_time_zone(alice, WESTERN_TIME_ZONE)
    page.goto(f"/w/{alice.workspace_id}/{template.path}edit/")

    page.get_by_label("Repeat").select_option("Every day")
    get_button(page, "Save").click()

    expect(page.locator("#template")).to_contain_text(f"In {WESTERN_TIME_ZONE}")


@pytest.mark.parametrize("time_zone", [EASTERN_TIME_ZONE, WESTERN_TIME_ZONE])
def test_pages_use_the_zone_of_the_reader(alice, time_zone):
    set_time_zone(alice, time_zone)
    alice.create("tasks", title="Ship", due_date=str(get_local_date(WESTERN_TIME_ZONE)))
    bot = alice.create("bots", name="Clerk")
    local_date = get_local_date(time_zone)

    assert ("badge urgent" in alice.get_html("board/")) == (time_zone == EASTERN_TIME_ZONE)
    assert f"Created {local_date:%-d %b %Y}" in alice.get_html("account/")
    assert f">{local_date} " in alice.web_client.get(f"/admin/engine/bot/{bot.id}/history/").text
    assert bot["updated_at"].endswith("Z")
