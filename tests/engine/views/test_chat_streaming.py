"""A reply that streams into the chat page, in Chromium."""

import re
from itertools import chain

import pytest
from playwright.sync_api import expect

from tests.support.locators import expect_ended_turn_count, get_button, send_message
from tests.support.scripted_model import Completion, Gate
from workspaces.rendering.markdown import render_markdown


@pytest.fixture
def page(page):
    page.goto("/")
    return page


def test_a_reply_is_formatted_while_it_streams(page, model):
    gate = Gate()
    model.queue_steps(
        Completion("Some **bold** text.\n\n```python\nimport os\n", gate, "```\n\nThe end.")
    )
    send_message(page, "Show me some code")

    expect(page.locator(".reply strong")).to_have_text("bold")
    expect(page.locator(".reply pre .kn")).to_have_text("import")
    expect(page.locator("#run-status")).to_have_text("Thinking…")
    expect(page.locator(".chat-link")).to_have_text("Show me some code")
    expect(page.get_by_role("img", name="Running")).to_be_visible()
    expect(page).to_have_url(re.compile("/chats/"))

    gate.open()
    expect_ended_turn_count(page)
    expect(page.locator(".reply")).to_have_text("Some bold text. pythonCopyimport os The end.")
    expect(page.locator(".user-message")).to_have_text("Show me some code")
    expect(page.get_by_role("img", name="Running")).to_be_hidden()

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".copy-code").click()
    expect(page.locator(".copy-code")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "import os"


@pytest.mark.parametrize(
    ("initial_text", "appended_text"),
    [("- First\n- b", "**c**\n- d"), ("|a|\n|-|\n|First|\n|b", "|\n|d|"), ("```\nFirst\nb", "\nd")],
)
def test_a_selection_persists_while_its_block_grows(page, model, initial_text, appended_text):
    model.queue_steps(
        Completion(initial_text, append_gate := Gate(), appended_text, end_gate := Gate())
    )
    send_message(page, "Go")
    expect(reply := page.locator("#live .reply")).to_contain_text("b")
    reply.get_by_text("First").evaluate(
        "({ firstChild: text }) => getSelection().setBaseAndExtent(text, 0, text, 5)"
    )

    append_gate.open()
    expect(reply).to_contain_text("d")

    assert page.evaluate("getSelection().toString()") == "First"
    assert reply.locator("> div").inner_html() == render_markdown(initial_text + appended_text)
    end_gate.open()


def test_a_long_reply_auto_scrolls_is_searchable_and_has_its_stored_height(page, model):
    gates = [Gate() for _ in range(5)]
    blocks = [
        "".join(f"## Part {part_index}.{section_index}\n\nText\n\n" for section_index in range(20))
        + "Done\n\n" * 2
        for part_index in range(4)
    ]
    model.queue_steps(Completion(*chain(*zip(gates, blocks, strict=False)), gates[-1]))
    send_message(page, "Go")
    for gate_index, gate in enumerate(gates[:-1]):
        gate.open()
        expect(page.get_by_text(f"Part {gate_index}.19")).to_be_in_viewport()
    height_px = page.locator(".reply").bounding_box()["height"]

    assert page.locator(".reply > div").count() > 3
    assert page.evaluate("getSelection().empty(), find('Part 0.7')")
    gates[-1].open()
    expect_ended_turn_count(page)
    assert page.locator(".reply").bounding_box()["height"] == pytest.approx(height_px, abs=2)


def test_a_reload_and_a_second_tab_resynchronize_in_mid_reply(page, model):
    first_gate, second_gate = Gate(), Gate()
    model.queue_steps(
        Completion("One.\n\nTwo.\n\nThree.\n\nFour", first_gate, " five", second_gate, " six.")
    )
    send_message(page, "Count")
    expect(page.locator(".reply")).to_have_text("One. Two. Three. Four")

    page.reload()
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    for suffix, gate in [("", first_gate), (" five", second_gate)]:
        for tab in (page, second_tab):
            expect(tab.locator(".reply")).to_have_text(f"One. Two. Three. Four{suffix}")
        gate.open()
    for tab in (page, second_tab):
        expect_ended_turn_count(tab)
        expect(tab.locator(".reply")).to_have_text("One. Two. Three. Four five six.")


def test_a_dropped_connection_resynchronizes(page, model):
    page.add_init_script("""
        window.WebSocket = class extends WebSocket {
            constructor(url) {
                super(window.cut ? url.replace(/after=/, "after=unreachable") : url);
                window.ws = this;
            }
        }
    """)
    page.reload()
    first_gate, second_gate = Gate(), Gate()
    model.queue_steps(Completion("Before", first_gate, " during", second_gate, " after."))
    send_message(page, "Go")
    expect(page.locator(".reply")).to_have_text("Before")

    page.evaluate("window.cut = true; ws.close()")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    first_gate.open()
    page.evaluate("window.cut = false")
    expect(page.locator(".reply")).to_have_text("Before during")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    second_gate.open()
    expect_ended_turn_count(page)
    expect(page.locator(".reply")).to_have_text("Before during after.")


def test_stop_preserves_the_partial_reply(page, model):
    model.queue_steps(Completion("Half a thought", Gate(), " never sent"))
    send_message(page, "Think")
    expect(page.locator(".reply")).to_have_text("Half a thought")
    get_button(page, "Stop").click()

    expect(page.locator(".turn-footer")).to_contain_text("Stopped")
    expect(page.locator(".reply")).to_have_text("Half a thought")
    expect(get_button(page, "Stop")).to_be_hidden()
