"""The schedule tools, and pausing."""

import re

from playwright.sync_api import expect

from tests.engine.steps import wait_for_task_status
from tests.engine.task_runs.test_schedules import trigger_overdue_schedule
from tests.support.clients import Resource
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call, Completion

WEEKLY_DIGEST = {"title": "Digest", "description": "Sum up the week.", "schedule": "0 9 * * MON"}


def get_template(user_client):
    [template] = user_client.list("templates")
    return Resource(template, "templates")


def test_a_requested_weekly_digest_runs_and_reports_what_changed(alice, bob, model, page):
    def quote_tool_result(request):
        text = remove_marks(request["messages"][-1]["content"])
        return Completion("\n".join(re.findall(r"Next run: \w+ \S+ \S+ [\w/]+|^- .*", text, re.M)))

    alice.patch("me/", time_zone="Asia/Tokyo").raise_for_status()
    bob.create("pages", title="Launch plan")
    model.default_handler = quote_tool_result
    model.queue_steps(Call("create_schedule", WEEKLY_DIGEST))
    page.goto(f"/w/{alice.workspace_id}/")
    page.get_by_role("textbox", name="Message").fill("Every Monday, sum up what changed")
    page.keyboard.press("Enter")
    next_run_pattern = re.compile(r"^Next run: Monday \S+ 09:00 Asia/Tokyo")
    expect(page.get_by_text(next_run_pattern)).to_be_visible()

    model.queue_steps(Call("explore_activity"))
    wait_for_task_status(alice, task := trigger_overdue_schedule(alice), "done")

    page.goto(f"/w/{alice.workspace_id}/{task.path}")
    digest_line = page.get_by_role("listitem").filter(has_text="Second created it").last
    expect(digest_line.get_by_role("link", name="Launch plan")).to_be_visible()
    page.get_by_role("link", name="Activity").click()
    expect(page.locator("#activity li").first).to_contain_text("Digest")
    bob.create("pages", title="Written meanwhile")
    expect(page.locator("#activity li").first).to_contain_text("Written meanwhile")
    page.goto(f"/w/{alice.workspace_id}/{get_template(alice).path}")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert get_template(alice)["next_run_at"] is None


def test_the_next_run_is_stated_in_the_time_zone_of_the_person(alice, call_tool):
    alice.patch("me/", time_zone="Pacific/Honolulu").raise_for_status()

    result = call_tool(alice, "create_schedule", **WEEKLY_DIGEST, time_zone="Asia/Tokyo")

    assert re.search(r"Next run: Sunday \S+ 14:00 Pacific/Honolulu", result.text)
    assert get_template(alice).id in call_tool(alice, "explore_schedules").text
    result.undo_execution().raise_for_status()
    assert alice.list("templates") == []


def test_undo_of_a_pause_or_a_change_restores_the_next_run(alice, call_tool):
    template = alice.create("templates", **WEEKLY_DIGEST)

    for fields in ({"is_paused": True}, {"schedule": "30 7 * * *"}):
        result = call_tool(alice, "update_schedule", schedule_id="digest", **fields)
        changed_template = alice.read(template)
        assert changed_template | fields == changed_template
        assert changed_template["next_run_at"] != template["next_run_at"]

        result.undo_execution().raise_for_status()

        assert alice.read(template) == template


def test_a_paused_schedule_stays_paused_until_its_new_owner_resumes_it(alice, bob):
    template = alice.create("templates", **WEEKLY_DIGEST, is_paused=True)

    assert template["next_run_at"] is None
    assert alice.update(template, schedule="0 8 * * *").json()["next_run_at"] is None
    assert bob.update(template, is_paused=False).json()["next_run_at"].endswith("T08:00:00Z")
    assert "on behalf of Second" in alice.get_html(template.path)
    alice.patch(f"{alice.workspace_path}/members/{bob.member.id}/", role="viewer")
    assert alice.read(template)["is_paused"]
    assert alice.update(template, is_paused=False).json()["next_run_at"]


def test_invalid_calls_return_how_to_correct_them(alice, call_tool):
    for fields, expected_text in [
        ({"schedule": "Mondays"}, "Give five fields"),
        ({"schedule": " "}, "Five-field cron"),
        ({"time_zone": "Berlin"}, "such as Europe/Berlin"),
    ]:
        assert expected_text in call_tool(alice, "create_schedule", **WEEKLY_DIGEST | fields).text

    assert alice.list("templates") == []


def test_a_task_run_creates_a_schedule_only_after_approval(alice, model):
    model.queue_steps(Call("create_schedule", WEEKLY_DIGEST))

    task = alice.create("tasks", title="Weekly", assignee_bot_id=alice.list("bots", "id")[0])

    wait_for_task_status(alice, task, "needs_input")
    assert alice.list("templates") == []


def test_an_onniebot_cannot_change_the_schedule_of_another_bot(alice, clerk_bot, call_tool):
    superagent_id = next(bot["id"] for bot in alice.list("bots") if bot["is_superagent"])
    template = alice.create("templates", **WEEKLY_DIGEST, assignee_bot_id=superagent_id)
    chat = alice.create_chat(bot_id=clerk_bot.id)
    arguments = {"schedule_id": template.id, "title": "Other work", "schedule": "0 * * * *"}

    assert "another bot's" in call_tool(alice, "update_schedule", chat=chat, **arguments).text
    assert alice.read(template) == template

    alice.update(template, assignee_bot_id=clerk_bot.id).raise_for_status()
    call_tool(alice, "update_schedule", chat=chat, **arguments)
    assert alice.read(template)["title"] == "Other work"
