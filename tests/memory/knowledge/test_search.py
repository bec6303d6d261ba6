import threading

import pytest

from memory.knowledge import search
from tests.engine.integrations.documents import attach_file, build_pdf
from tests.support.clients import UserClient
from workspaces.db import slow_requests

# Each query, with the only text that it should find first.
TEXTS_BY_QUERY = {
    "预算": "我们明年的市场预算已经批准了。",
    "猫": "这是我的猫。",
    "Abrechnung": "Die Reisekostenabrechnungen sind bis Freitag fällig.",
    "Mueller": "Ansprechpartnerin ist Frau Müller.",
    "Schröder": "Der Vertrag mit Schroeder endet im Mai.",
    "vacaton": "Everyone has thirty days of vacation.",
    "recieved": "We received the parcel.",
    "Acme-7731": "Our supplier code is AC\u200bME-77\u200b31.",
    "IT": "Laptops are ordered through IT.",
    "INV2041": "Pay INV-2041 this week.",
    "договоры": "Подпишите два договора до пятницы.",
    "бухгалтреия": "Счета принимает бухгалтерия.",
    "งบประมาณ": "บริษัทอนุมัติงบประมาณปีหน้าแล้ว",
    "الميزانية": "تمت الموافقة على مِيزانية العام",
    "छुट्टियाँ": "कर्मचारियों को तीस छुट्टियों का अधिकार है।",
}


@pytest.fixture(scope="module")
def multilingual_user(site, _model_server):
    user_client = UserClient.create_with_workspace(site)
    _model_server.reset()
    for text in TEXTS_BY_QUERY.values():
        user_client.create("pages", title="Note", body=text)
        user_client.create_chat().run_turn(text)
    return user_client


@pytest.mark.parametrize("query", TEXTS_BY_QUERY)
def test_a_word_is_found_in_any_language_and_spelling(multilingual_user, query):
    hits = multilingual_user.list("search", q=query)

    assert multilingual_user.list("passages", "text", q=query)[0] == TEXTS_BY_QUERY[query]
    assert next(hit["name"] for hit in hits if hit["type"] == "chat") == TEXTS_BY_QUERY[query]


def test_a_name_of_only_stop_words_is_found(alice):
    for title in ("To do", "About"):
        alice.create("pages", title=title, body="Buy milk.")

    assert alice.list("search", "name", q="to do") == ["To do"]
    assert alice.list("search", "name", q="about") == ["About"]


def test_a_snippet_omits_markup_and_contains_other_symbols(alice):
    body = "## Team\n\n> Ask **jane_doe** about `C#`, *now*, if 2 * 3 > 5."
    alice.create("pages", title="Help", body=body)

    snippets = alice.list("search", "snippet", q="jane")

    assert snippets == ["Team Ask jane_doe about C#, now, if 2 * 3 > 5."]


def test_a_number_cell_is_found(alice):
    table = alice.upload_file("tables/import", b"Client,Invoice\nOrca,48213\nLynx,48214").json()
    record_id = alice.list(f"tables/{table['id']}/records", "id")[0]

    hit = alice.list("passages", q="48213")[0]

    assert (hit["type"], hit["id"], hit["name"]) == ("record", record_id, table["name"])
    assert hit["text"] == "Client: Orca\nInvoice: 48213"
    assert hit["url"].endswith(f"?record={record_id}&passage={hit['passage_id']}")


def test_a_question_is_matched_by_meaning_and_an_unrelated_one_matches_nothing(alice):
    alice.create("pages", title="Handbook", body="Staff may take thirty days of paid holiday.")
    alice.create("pages", title="Servers", body="The database is backed up every night.")
    alice.wait_for_indexing()

    assert alice.list("passages", "name", q="How much vacation do employees get?") == ["Handbook"]
    assert alice.list("passages", q="Which volcano erupted near Naples last night?") == []


def test_a_question_that_names_a_file_returns_its_page(alice):
    for name, year in [("BlueHarbor", 2024), ("BlueHarbor", 2025), ("Northwind", 2025)]:
        pages = [[f"Blue Harbor in 2025, part {index}", "We sell boats."] for index in range(5)]
        pages.insert(2, ["Balance sheet", "Inventories 1,250"])
        alice.upload_file("files", build_pdf(*pages), f"{name}_{year}.pdf").raise_for_status()

    hit = alice.list("passages", q="What were Blue Harbor's inventories in FY2025?")[0]

    assert (hit["type"], hit["name"], hit["page"]) == ("file", "BlueHarbor_2025.pdf", 3)
    assert alice.get(f"{alice.workspace_path}/passages/{hit['passage_id']}/")["text"] == hit["text"]


def test_a_task_with_the_topic_as_its_title_does_not_change_a_files_best_page(alice):
    pdf = build_pdf(["Welcome to the harbour"], ["Opening hours"], ["The mooring fee is 40 euros."])
    alice.upload_file("files", pdf, "Handbook.pdf").raise_for_status()
    alice.create("tasks", title="Collect the mooring fee")

    hits = alice.list("passages", q="What does the handbook say about the mooring fee?")

    assert next(hit["page"] for hit in hits if hit["type"] == "file") == 3


def test_results_are_paged_without_gaps(alice):
    alice.upload_file("tables/import", b"Animal\n" + b"".join(b"Okapi %d\n" % n for n in range(25)))
    alice.wait_for_indexing()
    url, record_ids = f"{alice.workspace_path}/passages/?q=okapi", []

    while url:
        response = alice.get(url)
        url = response["next"]
        record_ids += [hit["id"] for hit in response["results"] if hit["type"] == "record"]

    assert len(record_ids) == len(set(record_ids)) == 25
    assert alice.api.get(f"{alice.workspace_path}/passages/?q=a&limit=51").status_code == 400


def test_a_chat_file_is_indexed_for_its_owner_alone(alice, bob):
    chat = bob.create_chat()
    attach_file(chat, "Offer.txt", b"The signing bonus is generous.").raise_for_status()

    [hit] = bob.list("passages", q="signing bonus")

    assert (hit["type"], hit["name"]) == ("chat_file", "Offer.txt")
    assert alice.list("passages", q="signing bonus") == []
    assert alice.api.get(f"{alice.workspace_path}/passages/{hit['passage_id']}/").status_code == 404
    bob.api.delete(f"chats/{chat.id}/").raise_for_status()
    assert bob.run_sql("SELECT term FROM engine_passage_terms") == []


def test_hidden_text_does_not_influence_the_ranking(alice, bob):
    for word in ("walrus", "narwhal"):
        alice.create("pages", title="Note", body=word)
    alice.wait_for_indexing()
    initial_texts = alice.list("passages", "text", q="walrus narwhal")
    project = bob.create("projects", name="Secret", visibility="private")
    for _ in range(5):
        bob.create("pages", title="Note", body=initial_texts[0], project_id=project.id)
    bob.wait_for_indexing()

    assert alice.list("passages", "text", q="walrus narwhal") == initial_texts
    assert bob.list("passages", "text", q="walrus narwhal")[0] == initial_texts[1]


def test_a_search_that_must_be_retried_requests_no_embedding(alice, monkeypatch):
    """Otherwise each retry under overload would start a thread and a billed call."""
    embedded_texts = []
    monkeypatch.setattr(search, "request_query_vector", lambda text, _: embedded_texts.append(text))
    monkeypatch.setattr(slow_requests, "_waiting_threads", threading.Semaphore(0))

    with slow_requests.allow_rerun(True), pytest.raises(slow_requests.RetryRequestError):
        search.prepare_search(alice.member, "okapi")

    assert embedded_texts == []
