"""The chat page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from engine.views.transcript import TURN_PAGE_SIZE
from tests.support.locators import expect_ended_turn_count, get_button, get_composer, send_message
from tests.support.scripted_model import Call, Completion, Gate, RawResponse, TruncatedCompletion


@pytest.fixture
def page(page):
    page.goto("/")
    return page


def test_off_the_record_is_shown_immediately_and_after_a_reload(page):
    send_message(page, "Hi")
    expect_ended_turn_count(page)
    expect(badge := page.locator("#off-record")).to_be_hidden()
    page.locator("[popovertarget=settings]").click()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.locator("[name=off_record]").check()
    expect(badge).to_be_visible()
    page.reload()
    expect(badge).to_be_visible()


def test_a_second_tab_neither_resets_nor_misreports_off_the_record(page, alice):
    chat, second_tab = alice.create_chat(), page.context.new_page()
    second_tab.route_web_socket("**/ws/chats/**", lambda socket: None)  # It misses every frame.
    for tab in (page, second_tab):
        tab.goto(f"/chats/{chat.id}/")
        tab.locator("[popovertarget=settings]").click()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.locator("[name=off_record]").check()

    second_tab.locator("[name=tier][value=pro]").check()

    expect(page.locator("#tier-name")).to_have_text("Pro")
    expect(second_tab.locator("#off-record")).to_be_visible()
    assert alice.get(f"chats/{chat.id}/")["off_record"] is True
    second_tab.locator("[name=off_record]").uncheck()
    expect(page.locator("#off-record")).to_be_hidden()


def test_off_the_record_is_not_shown_when_saving_it_fails(page, alice):
    page.goto(f"/chats/{alice.create_chat().id}/")
    page.route("**/api/v1/chats/**", lambda route: route.abort())
    page.locator("[popovertarget=settings]").click()

    page.locator("[name=off_record]").click()

    expect(page.locator("#composer-error")).to_contain_text("cannot be reached")
    expect(page.locator("#off-record")).to_be_hidden()


def test_a_question_is_answered_by_an_option_or_by_typing(page, model):
    model.queue_steps(
        Call("request_input", {"question": "Which *city*?", "options": ["Oslo", "Lima"]}),
        Call("request_input", {"question": "Which day?"}),
        Completion("Booked."),
    )
    send_message(page, "Book a trip")
    expect(page.locator(".question em")).to_have_text("city")
    page.reload()
    get_button(page, "Lima").click()
    expect(page.locator(".question.open")).to_contain_text("Which day?")
    expect(get_button(page, "Oslo")).to_have_count(0)
    send_message(page, "Friday")

    expect(page.locator(".reply")).to_have_text("Booked.")
    expect(page.locator(".user-message")).to_have_text(["Book a trip", "Lima", "Friday"])
    results = [
        message["content"]
        for message in model.requests[-1]["messages"]
        if message["role"] == "tool"
    ]
    assert results == ["Lima", "Friday"]


def test_the_plan_trace_and_stats_are_rendered(page, model):
    def build_plan_call(read_status, write_status):
        steps = [
            {"title": "Read", "status": read_status},
            {"title": "Write", "status": write_status},
        ]
        return Call("update_plan", {"steps": steps})

    gate = Gate()
    model.queue_steps(
        build_plan_call("in_progress", "todo"),
        build_plan_call("done", "in_progress"),
        Completion(gate, "Written.", usage=(2000, 50, 1500)),
    )
    get_button(page, "Chat settings: Fast").click()
    page.get_by_role("radio", name="Pro").check()
    expect(page.locator("#model-label :visible")).to_contain_text("gpt-4o")
    send_message(page, "Do two things")
    expect(page.locator("#run-status")).to_have_text("Write…")
    expect(page.locator(".plan .done")).to_have_text("Read")
    expect(page.locator(".plan")).to_have_count(1)

    gate.open()
    page.get_by_text(re.compile(r"2 steps · \d+ s")).click()
    page.get_by_text("Updated the plan").last.click()
    expect(page.get_by_text("The plan is shown: 1 of 2 steps done.")).to_be_visible()
    get_button(page, "Context and usage").click()
    expect(page.locator("#stats")).to_contain_text("2,050 of 128,000 tokens")
    last_call = page.locator("#stats tr").last.locator("td")
    expect(last_call).to_have_text(["3", "2,000", "1,500", "50", "0.00363"])


def test_accepting_an_upgrade_retries_on_the_pro_tier(page, model):
    model.queue_steps(
        Call("suggest_tier_upgrade", {"reason": "A long proof."}),
        Completion("Hm."),
        Completion("QED."),
    )
    send_message(page, "Prove it")
    expect_ended_turn_count(page)
    get_button(page, "Retry with Pro").click()

    expect(page.locator(".reply")).to_have_text(["QED."])
    assert model.requests[-1]["model"] == "gpt-4o"


def test_the_high_variant_applies_to_one_turn(page, model):
    model.queue_steps(Completion("A"), Completion("B"))
    page.locator(".high").click()
    send_message(page, "Hard")
    send_message(page, "Easy")

    expect(page.locator(".reply")).to_have_text(["A", "B"])
    assert [body["model"] for body in model.requests] == ["scripted-high", "scripted"]


def test_follow_ups_queue_and_can_be_withdrawn(page, model):
    gate = Gate()
    model.queue_steps(Completion("First", gate), Completion("Second"))
    send_message(page, "One")
    expect(page.locator(".reply")).to_have_text("First")
    send_message(page, "Two")
    send_message(page, "Three")
    expect(page.locator(".queued .user-message")).to_have_text(["Two", "Three"])
    get_button(page, "Take back").first.click()
    expect(get_composer(page)).to_have_value("Two")

    gate.open()
    expect_ended_turn_count(page, 2)
    expect(page.locator(".user-message, .reply")).to_have_text(["One", "First", "Three", "Second"])


def test_a_failure_reports_its_cause_and_retry_discards_partial_text(page, model):
    gate = Gate()
    error_reply = RawResponse(400, {"error": {"message": "<b>No</b> such option."}})
    model.queue_steps(error_reply, TruncatedCompletion("Lost words", gate), Completion("Found."))
    send_message(page, "Hello")
    expect(page.locator(".outcome.failed")).to_contain_text("<b>No</b> such option.")
    get_button(page, "Retry").click()
    expect(page.locator(".reply")).to_have_text("Lost words")

    gate.open()
    expect(page.locator(".reply")).to_have_text(["Found."])
    expect(page.locator(".outcome.failed")).to_have_count(0)


def test_editing_replaces_the_last_turn_and_preserves_the_draft(page, model):
    model.queue_steps(Completion("A"), Completion("B"), Completion("C"))
    send_message(page, "One")
    send_message(page, "Twoo")
    expect_ended_turn_count(page, 2)
    get_composer(page).fill("A draft")
    get_button(page, "Edit your message").click()
    expect(get_composer(page)).to_have_value("Twoo")
    send_message(page, "Two")

    expect(page.locator(".user-message, .reply")).to_have_text(["One", "A", "Two", "C"])
    page.reload()
    expect(get_composer(page)).to_have_value("A draft")


def test_continue_resumes_after_the_iteration_cap(page, model):
    model.queue_steps(*[Call("update_plan", {"steps": []})] * 20, Completion("Finished."))
    send_message(page, "Work")
    get_button(page, "Continue").click()
    expect(page.locator(".reply")).to_have_text("Finished.")


def test_enter_in_a_composition_or_with_shift_does_not_send(page, model):
    model.queue_steps(Completion("Hi"))
    get_composer(page).fill("にほん")
    get_composer(page).dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    get_composer(page).dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    get_composer(page).press("Shift+Enter")
    expect(get_composer(page)).to_have_value("にほん\n")
    get_composer(page).press("Enter")
    expect(page.locator(".user-message, .reply")).to_have_text(["にほん", "Hi"])


def test_a_rejected_message_remains_in_the_composer(page, model):
    send_message(page, "x" * 200_001)
    expect(page.locator("#composer-error")).to_contain_text("200,000 characters")
    assert len(get_composer(page).input_value()) == 200_001

    page.context.set_offline(True)
    send_message(page, "Still here")
    expect(page.locator("#composer-error")).to_contain_text("cannot be reached")
    expect(get_composer(page)).to_have_value("Still here")
    expect(page.locator(".user-message")).to_have_count(0)


def test_a_message_whose_response_was_lost_is_not_sent_twice(page, model):
    model.queue_steps(Completion("Once."))
    page.route("**/messages/", lambda route: (route.fetch(), route.abort()), times=1)
    send_message(page, "Hello")
    expect(get_composer(page)).to_have_value("Hello")
    expect(page.locator("#composer-error")).to_be_visible()
    get_composer(page).press("Enter")

    expect(page).to_have_url(re.compile("/chats/"))
    expect(page.locator(".user-message, .reply")).to_have_text(["Hello", "Once."])


def test_text_from_users_and_models_is_escaped(page, model):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script>"
    steps = [{"title": markup, "status": "todo"}]
    calls = [Call("update_plan", {"steps": steps}), Call("request_input", {"question": markup})]
    model.queue_steps(Completion(f"{markup} [a](javascript:alert(3)) ![b](/leak.png)", calls=calls))
    send_message(page, markup)

    for selector in (".user-message", ".reply", ".plan", ".question", ".chat-link", "#chat-title"):
        expect(page.locator(selector)).to_contain_text(markup)
    expect(page.locator("body :is(img, script, [href^=javascript])")).to_have_count(0)


def test_a_chat_is_renamed_and_deleted(page, model, alice):
    model.queue_steps(Completion("Hi"))
    send_message(page, "Hello")
    expect_ended_turn_count(page)
    page.locator(".chat-link").hover()
    get_button(page, "Rename").click()
    page.get_by_role("dialog").get_by_role("textbox").fill("Greetings")
    page.keyboard.press("Enter")
    expect(page.locator(".chat-link")).to_have_text("Greetings")
    expect(page).to_have_title("Greetings · Onnie")

    page.locator(".chat-link").hover()
    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("Send a message, and its chat appears here.")).to_be_visible()
    assert alice.get(f"workspaces/{alice.workspace_id}/chats/")["results"] == []


def test_a_long_chat_loads_its_earlier_turns_on_request(page, model, alice):
    message_texts = [str(turn_index) for turn_index in range(TURN_PAGE_SIZE + 2)]
    model.queue_steps(*map(Completion, message_texts))
    chat = alice.create_chat()
    chat.wait_for_execution([chat.send(f"Say {turn_index}") for turn_index in message_texts][-1])
    page.goto(f"/chats/{chat.id}/")
    expect(page.locator(".reply")).to_have_text(message_texts[2:])
    expect(page.locator(".reply").last).to_be_in_viewport()

    get_button(page, "Show earlier messages").click()
    expect(page.locator(".reply")).to_have_text(message_texts)
    expect(get_button(page, "Show earlier messages")).to_have_count(0)
