"""Citations, from a tool's result to the HTML of a reply and to the texts that leave a chat."""

import re
from html import unescape
from uuid import uuid4

import pytest

from tests.engine.integrations.documents import attach_file, build_pdf
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion

CITATION_PATTERN = re.compile(r"\[[^\]\n]*\]\(ref:passage:[\w-]+\)")
CITATION_HTML_PATTERN = re.compile(r'<a class="ref citation" href="([^"]+)"([^>]*)>(.*?)</a>')
PILOT_TEXT = "A pilot boards every tanker at the outer buoy."
FEE_TEXT = "The mooring fee is 40 euros for each night."
HANDBOOK_PDF = build_pdf(["Welcome to the harbour."], [PILOT_TEXT], [FEE_TEXT])


def find_citation(result, page_number):
    links = CITATION_PATTERN.findall(result.text)
    return next(link for link in links if f"p. {page_number}]" in link)


def list_citations(html):
    """Return the URL, the other attributes and the label of each citation in `html`."""
    return [
        (unescape(url), unescape(attributes), re.sub("<.*?>", "", label))
        for url, attributes, label in CITATION_HTML_PATTERN.findall(html)
    ]


def get_chat_html(chat):
    return chat.owner.web_client.get(f"/chats/{chat.id}/").text


def reply_with(model, chat, text):
    model.queue_steps(Completion(text))
    return chat.run_turn("And?")


@pytest.fixture
def handbook(alice):
    return alice.upload_file("files", HANDBOOK_PDF, "Handbook.pdf").json()


def test_a_citation_has_the_stored_label_and_text_in_a_later_turn(
    alice, handbook, model, call_tool
):
    result = call_tool(alice, "explore_search", query="mooring fee")
    passage_url = re.search(r"ref:passage:[\w-]+", find_citation(result, 3))[0]
    links = [f"[Forged.pdf, p. 99]({passage_url})", f"[[1]]({passage_url})", passage_url]
    reply_with(model, result.chat, " and ".join(links))

    citations = list_citations(get_chat_html(result.chat))

    assert [label for _, _, label in citations] == ["Handbook.pdf, p. 3"] * 3
    url, attributes, _ = citations[0]
    assert FEE_TEXT in attributes
    assert f'<mark id="passage">{FEE_TEXT}</mark>' in alice.web_client.get(url).text


def test_a_citation_that_the_model_was_not_given_is_not_rendered(alice, handbook, model, call_tool):
    other_chats_link = find_citation(call_tool(alice, "explore_search", query="mooring fee"), 3)
    forged_links = [
        other_chats_link,
        f"[Handbook.pdf, p. 2](ref:passage:{uuid4()})",
        "[Handbook.pdf, p. 2](ref:passage:2)",
        f"[Handbook.pdf, p. 2](ref:file:{handbook['id']}?passage={uuid4()}&page=2)",
    ]
    reply_with(model, chat := alice.create_chat(), " ".join(forged_links))

    [reply_html] = re.findall(r'<div class="reply prose">(.*?)</div>', get_chat_html(chat), re.S)

    assert reply_html.count("(unverified citation)") == 3
    assert re.findall('href="(/[^"]*)"', reply_html) == [
        f"/w/{alice.workspace_id}/files/{handbook['id']}/"
    ]
    assert "p. " not in reply_html


def test_a_plain_reference_opens_at_the_page_that_supports_its_sentence(alice, handbook, model):
    link = f"[Handbook.pdf](ref:file:{handbook['id']})"
    model.queue_steps(
        Call("explore_file", {"file_id": handbook["id"]}),
        Completion(f"Tankers take a pilot {link}.\n\nMooring is 40 euros {link}."),
    )
    (chat := alice.create_chat()).run_turn("What are the rules?")
    reply_with(model, chat, f"A later turn only mentions {link}.")

    citations = list_citations(get_chat_html(chat))

    assert [label for _, _, label in citations] == ["Handbook.pdf, p. 2", "Handbook.pdf, p. 3"]
    assert f'<mark id="passage">{PILOT_TEXT}' in alice.web_client.get(citations[0][0]).text


def test_a_chat_file_is_cited_for_its_owner_and_removed_from_shared_text(
    alice, bob, model, call_tool
):
    attach_file(chat := alice.create_chat(), "Offer.pdf", HANDBOOK_PDF)
    link = find_citation(call_tool(alice, "explore_search", chat=chat, query="mooring fee"), 3)
    assert "Nothing matches" in call_tool(alice, "explore_search", query="mooring fee").text
    execution = reply_with(model, chat, f"Forty {link}.")

    [(url, _, label)] = list_citations(get_chat_html(chat))
    assert label == "Offer.pdf, p. 3"
    for path in (url, url.replace("/?", "/page-image/?")):
        assert alice.web_client.get(path).status_code == 200
        assert bob.web_client.get(path).status_code == 404

    alice.post(f"executions/{execution['id']}/save/").raise_for_status()
    model.queue_steps(Call("create_page", {"title": "Fees", "body": f"Forty {link}."}))
    execution = chat.run_turn("Write it up")
    assert execution["reason"] == "awaiting_approval"
    chat.wait_for_execution(chat.post_action(execution["id"], "approve"))
    bodies = [
        bob.get(f"{bob.workspace_path}/pages/{id}/")["body"] for id in bob.list("pages", "id")
    ]
    assert bodies == ["Forty (a private source)."] * 2


def test_a_citation_in_a_page_shows_a_private_document_only_to_its_readers(
    alice, bob, model, call_tool
):
    project = alice.create("projects", name="Merger", visibility="private")
    alice.upload_file("files", HANDBOOK_PDF, "Takeover.pdf", project_id=project.id)
    result = call_tool(alice, "explore_search", query="mooring fee")
    page = alice.create("pages", title="Fees")
    arguments = {"page_id": page.id, "append": f"Forty {find_citation(result, 3)}."}
    model.queue_steps(Call("update_page", arguments))
    execution = result.chat.run_turn("Write it up")
    assert execution["reason"] == "awaiting_approval"
    result.chat.wait_for_execution(result.chat.post_action(execution["id"], "approve"))

    [(url, _, label)] = list_citations(alice.get_html(page.path))
    assert (label, "page=3" in url) == ("Takeover.pdf, p. 3", True)
    assert "Unavailable file" in (html := bob.get_html(page.path))
    assert "Takeover" not in html + bob.read(page)["body"]


def test_a_citation_in_a_record_becomes_a_reference(alice, handbook, call_tool):
    result = call_tool(alice, "explore_search", query="mooring fee")
    table = alice.create("tables", name="Fees", columns=[{"name": "Source", "type": "text"}])
    records = [{"Source": find_citation(result, 3)}]

    call_tool(alice, "write_records", chat=result.chat, table_id=table.id, records=records)

    [values] = alice.list(f"{table.path}records", "values")
    assert f"(ref:file:{handbook['id']}?passage=" in values["Source"]


def test_a_task_run_comment_has_citations_that_teammates_can_open(
    alice, bob, handbook, model, call_tool
):
    link = find_citation(call_tool(alice, "explore_search", query="mooring fee"), 3)
    bot = alice.create("bots", name="Clerk", accept_delegated_work=True)
    model.queue_steps(
        Call("explore_search", {"query": "mooring fee"}),
        Completion(f"Forty {link}, or [more](ref:passage:{uuid4()})."),
    )
    task = alice.create("tasks", title="Look it up", assignee_bot_id=bot.id)
    wait_for(lambda: alice.read(task)["status"] == "done")

    [(url, _, label)] = list_citations(html := bob.get_html(task.path))

    assert (label, "(unverified citation)" in html) == ("Handbook.pdf, p. 3", True)
    assert f'<mark id="passage">{FEE_TEXT}</mark>' in bob.web_client.get(url).text


def test_citations_of_a_record_and_a_comment_keep_their_text_after_an_edit(alice, model, call_tool):
    table = alice.create("tables", name="Berths", columns=[{"name": "Guest", "type": "text"}])
    record = alice.create(f"{table.path}records", values={"Guest": "A quokka"})
    task = alice.create("tasks", title="Permits")
    comment = alice.create(f"{task.path}comments", body="The quokka has none.")
    result = call_tool(alice, "explore_search", query="quokka")
    reply_with(model, result.chat, " ".join(CITATION_PATTERN.findall(result.text)))
    alice.update(record, values={"Guest": "A wombat"}).raise_for_status()

    citations = {label: rest for *rest, label in list_citations(get_chat_html(result.chat))}

    assert f"/{table.path}?record={record.id}&passage=" in citations["Berths"][0]
    assert "Guest: A quokka" in citations["Berths"][1]
    assert citations["Permits"][0].endswith(f"#comment-{comment.id}")
    alice.delete(task)
    assert [label for *_, label in list_citations(get_chat_html(result.chat))] == ["Berths"]


def test_search_hits_are_paginated_and_no_match_is_reported(alice, call_tool):
    for number in range(10):
        alice.create("pages", title=f"Berth {number}", body=f"The quokka sleeps in berth {number}.")
    alice.wait_for_indexing()  # The order changes as the vectors arrive.

    first_result = call_tool(alice, "explore_search", query="quokka")
    second_result = call_tool(alice, "explore_search", query="quokka", offset=8)

    assert first_result.text.endswith("Call again with offset=8.)")
    assert len(set(CITATION_PATTERN.findall(first_result.text + second_result.text))) == 10
    assert "Call again" not in second_result.text
    assert "Nothing matches" in call_tool(alice, "explore_search", query="corporate tax rate").text
