"""Citations and search hits in a browser."""

import re

from playwright.sync_api import expect

from engine.actions.turns import add_earlier_turns
from engine.views.transcript import TURN_PAGE_SIZE
from tests.engine.executions.test_citations import CITATION_PATTERN, FEE_TEXT, HANDBOOK_PDF
from tests.support.browser import log_in, open_browser_page
from tests.support.instance import wait_for
from tests.support.locators import send_message
from tests.support.scripted_model import Call, Completion, Gate
from workspaces.db.transactions import open_user_transaction

HIGHLIGHTED_TEXT_SCRIPT = "[...(CSS.highlights.get('passage') ?? [])].join('')"


def test_a_question_about_a_pdf_returns_a_citation_that_opens_its_page(page, alice, model):
    alice.upload_file("files", HANDBOOK_PDF, "Handbook.pdf")
    gates = Gate(), Gate()

    def cite_first_passage(request):
        link = CITATION_PATTERN.search(request["messages"][-1]["content"])[0]
        return Completion(f"It is 40 euros {link[:-9]}", gates[0], link[-9:], gates[1], ".")

    model.queue_steps(Call("explore_search", {"query": "mooring fee"}))
    model.default_handler = cite_first_passage
    page.goto(f"/w/{alice.workspace_id}/")
    send_message(page, "What is the mooring fee?")
    expect(page.locator("#live")).to_have_text("It is 40 euros")
    gates[0].open()
    expect(page.locator("#live .citation")).to_have_text("Handbook.pdf, p. 3")
    gates[1].open()
    citation, preview = page.locator("#turns .citation"), page.locator("#citation-preview")

    citation.hover()
    expect(preview).to_contain_text(FEE_TEXT)
    expect(preview).to_be_visible()
    page.keyboard.press("Escape")
    expect(preview).to_be_hidden()
    page.mouse.move(0, 0)
    page.reload()
    page.keyboard.press("Tab")
    citation.focus()
    expect(preview).to_be_visible()
    page.keyboard.press("Enter")

    expect(page.get_by_role("heading", name="Page 3 of 3")).to_be_visible()
    expect(page.locator("mark")).to_have_text(FEE_TEXT)
    expect(page.get_by_alt_text("Page 3 of Handbook.pdf")).to_have_js_property(
        "naturalHeight", 1800
    )
    page.get_by_label("Previous page").click()
    expect(page.locator(".viewer")).to_contain_text("A pilot boards")


def test_a_tap_previews_a_citation_and_its_link_highlights_the_passage(
    browser, site, alice, model, call_tool
):
    sections = [f"## Berth {n}\n\n" + f"Berth {n} is for small boats. " * 12 for n in range(30)]
    sections[20] = "## Animals\n\n1. A **quokka** needs [a permit](https://example.com/form).\n"
    sections[20] += "2. 动物需要许可证\n\n" + "Keep it on a leash near the water. " * 8
    alice.create("pages", title="Rules", body="\n\n".join(sections))
    result = call_tool(alice, "explore_search", query="quokka permit")
    body = f"It needs a permit {CITATION_PATTERN.search(result.text)[0]}."
    summary_id = call_tool(alice, "create_page", chat=result.chat, title="Summary", body=body).id
    options = {"has_touch": True, "viewport": {"width": 390, "height": 700}}

    with open_browser_page(browser, site.url, **options) as page:
        log_in(page, alice).goto(f"/w/{alice.workspace_id}/pages/{summary_id}/")
        page.locator(".citation").tap()
        expect(page.locator("#citation-preview")).to_contain_text("A quokka needs a permit.")
        expect(page.locator("#citation-preview")).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Open Rules").tap()

        expect(page.get_by_text("quokka")).to_be_in_viewport()
        text = wait_for(lambda: page.evaluate(HIGHLIGHTED_TEXT_SCRIPT))
        assert re.fullmatch(r"Animals\s*A quokka.*near the water", text, re.S)


def test_a_search_hit_opens_an_old_comment_highlighted(page, alice):
    task = alice.create("tasks", title="Open the harbour", description="Invite the mayor.")
    for body in ("The **quokka** needs a permit.", "Noted.", "Done."):
        alice.create(f"{task.path}comments", body=body)
    page.goto(f"/w/{alice.workspace_id}/inbox/")

    page.keyboard.press("Control+k")
    page.keyboard.type("quokka")
    page.get_by_role("option", name="All results").click()
    url = page.get_by_role("link", name="Open the harbour").get_attribute("href")
    page.goto(url.replace("?", "?length=1&"))  # As if many comments were newer.

    expect(page.get_by_text("quokka")).to_be_in_viewport()
    assert wait_for(lambda: page.evaluate(HIGHLIGHTED_TEXT_SCRIPT)) == "The quokka needs a permit"


def test_a_search_hit_opens_an_earlier_turn_of_a_chat_highlighted(page, alice):
    chat = alice.create_chat(title="Notes")
    messages = [("user", "Where does the quokka sleep?"), ("assistant", "In berth 4.")]
    messages += [("user", "Thanks."), ("assistant", "You are welcome.")] * TURN_PAGE_SIZE
    with open_user_transaction(alice.user.id):
        add_earlier_turns(user=alice.user, chat_id=chat.id, messages=messages)

    [url] = alice.list("search", "url", q="quokka")
    page.goto(url)

    expect(page.locator("#turns").get_by_text("quokka")).to_be_in_viewport()
    assert page.evaluate(HIGHLIGHTED_TEXT_SCRIPT) == "Where does the quokka sleep"


def test_search_results_are_paginated(alice):
    for number in range(25):
        alice.create("tasks", title=f"Feed quokka {number}")
    alice.wait_for_indexing()  # The order changes as the vectors arrive.

    first_html = alice.get_html("search/results/?q=quokka")
    second_html = alice.get_html("search/results/?q=quokka&offset=20")

    assert len(set(re.findall(r">Feed quokka \d+</a>", first_html + second_html))) == 25
    assert 'aria-label="Next page" href="?q=quokka&amp;offset=20"' in first_html
    assert 'aria-label="Next page">' in second_html
