import asyncio
import gzip
import json
import threading
from base64 import b64encode

import pytest
from django.core.exceptions import ValidationError

from engine.integrations import address_guard, fetch, web_search
from engine.models import Bot
from engine.toolkit.tool_set import ToolSet
from tests.engine.integrations.documents import build_pdf, build_png
from tests.engine.steps import get_last_message
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call, Completion, RawResponse
from tests.support.web import build_ok_response, run_mock_web

PAGE_HTML = """<html><head><title>Tides</title></head><body><nav><a href="/">Menu</a></nav><article>
<h1>Tides</h1><p>The harbour at Gdańsk sees very little tide, because the sea is nearly closed.</p>
<p>{}Read the <a href="/tables">tide tables</a> before you sail, and mind the wind.</p></article>"""


def fetch_page(url):
    return asyncio.run(fetch.fetch_document(url))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1"),
        *(
            "0.0.0.0",
            "224.0.0.1",
            "255.255.255.255",
            "192.0.0.9",
            "::1",
            "::",
            "fe80::1%1",
            "fd00::1",
        ),
        *("::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1", "ff02::1", "2001:db8::1"),
    ],
)
def test_non_public_addresses_are_detected(address):
    assert not address_guard.is_public_address(address)


@pytest.fixture
def resolved_hosts(monkeypatch):
    """Resolve every host to loopback, where the test's servers listen, and record the lookups."""
    hosts = []

    async def resolve_host(host, port):
        hosts.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(address_guard, "resolve_host", resolve_host)
    return hosts


def test_the_guard_checks_the_first_url_and_each_redirect(web, resolved_hosts, settings):
    settings.ONNIE_FETCH_PRIVATE_HOSTS = ["allowed.test"]
    with run_mock_web() as private_server:
        private_url = f"http://inner.test:{private_server.server_port}/"
        web.stub_responses["/"] = RawResponse(302, "", {"Location": private_url})
        for url in (private_url, f"http://allowed.test:{web.server_port}/"):
            with pytest.raises(ValidationError, match=r"inner\.test is not a public address"):
                fetch_page(url)

    assert private_server.requests == []
    # One lookup per request, so each connection used the address that was checked.
    assert resolved_hosts == ["inner.test", "allowed.test", "inner.test"]
    assert web.requests[0].headers["Host"].startswith("allowed.test:")
    assert all(map(address_guard.is_public_address, ["93.184.216.34", "2606:2800:220:1::1"]))


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (RawResponse(404), "answered 404"),
        (RawResponse(302, "", {"Location": "/"}), "redirects more than 5"),
        (RawResponse(302, "", {"Location": "file:///etc/hostname"}), "Only http and https"),
        (build_ok_response(bytes(2 * 2**20)), "larger than 1 MB"),
        (
            build_ok_response(gzip.compress(bytes(2 * 2**20)), **{"Content-Encoding": "gzip"}),
            "larger than 1 MB",
        ),
        (build_ok_response(build_png(), "image/png"), "neither a page"),
        (lambda: threading.Event().wait(3) or build_ok_response(""), "did not load within"),
    ],
    ids=["missing", "loop", "file", "large", "packed", "image", "slow"],
)
def test_a_fetch_has_limits(web, settings, monkeypatch, response, expected_error):
    settings.ONNIE_FETCH_PRIVATE_HOSTS, web.stub_responses["/"] = [web.host], response
    monkeypatch.setattr(fetch, "MAX_BYTES", 2**20)
    monkeypatch.setattr(fetch, "TIMEOUT_SECONDS", 0.3 if callable(response) else 20)

    with pytest.raises(ValidationError, match=expected_error):
        fetch_page(web.url)


def test_a_search_hit_is_paginated_and_shown_as_a_source(alice, web, model, call_tool):
    url = f"{web.url}/tides"
    hits = [{"title": "Tides", "url": url, "content": "Little"}, {"url": "javascript:alert(1)"}]
    html = PAGE_HTML.format("".join(f"Wave {index} rolls in. " for index in range(900))).encode(
        "cp1250"
    )
    web.stub_responses |= {
        "/search": build_ok_response({"results": hits}),
        "/tides": build_ok_response(html, "text/html; charset=cp1250"),
    }

    chat = call_tool(alice, "web_search", query="tides").chat
    first_page = call_tool(alice, "fetch_url", chat=chat, url=url).text
    second_page = call_tool(alice, "fetch_url", chat=chat, url=url, offset=12000).text

    assert get_last_message(model).startswith("<outside")
    assert ("Gdańsk" in first_page, "Menu" in first_page, "offset=12000" in first_page) == (
        True,
        False,
        True,
    )
    assert f"[tide tables]({web.url}/tables)" in second_page
    assert len(web.requests) == 2
    chat_html = alice.web_client.get(f"/chats/{chat.id}/").text
    assert (f'href="{url}"' in chat_html, "javascript:" in chat_html) == (True, False)


def test_a_url_that_the_model_generated_waits_for_approval(alice, web, model):
    web.stub_responses["/a.pdf"] = build_ok_response(
        build_pdf(["The fee is 40."]), "application/pdf"
    )
    user_provided_url, chat = f"{web.url}/a.pdf", alice.create_chat()
    urls = [user_provided_url, f"{user_provided_url}?secret=1", user_provided_url[:-1]]
    model.queue_steps(Completion(calls=[Call("fetch_url", {"url": url}) for url in urls]))

    execution = chat.run_turn(f"Sum up ({user_provided_url}).")
    assert (execution["reason"], len(web.requests)) == ("awaiting_approval", 1)
    assert (
        chat.wait_for_execution(chat.post_action(execution["id"], "decline"))["reason"]
        == "awaiting_approval"
    )
    assert (
        chat.wait_for_execution(chat.post_action(execution["id"], "approve"))["status"]
        == "completed"
    )

    assert [request.path for request in web.requests] == ["/a.pdf", "/a.pd"]
    assert "The fee is 40." in model.requests[-1]["messages"][-3]["content"]


def test_reads_run_concurrently_and_writes_preserve_their_order(alice, web, model):
    barrier = threading.Barrier(3, timeout=20)
    web.stub_responses["/search"] = lambda: [barrier.wait(), build_ok_response({"results": []})][1]
    search_calls = [Call("web_search", {"query": query_text}) for query_text in "abc"]
    read_call, write_call = Call("explore_tasks"), Call("create_task", {"title": "One"})
    model.queue_steps(Completion(calls=[*search_calls, read_call, write_call, read_call]))

    alice.create_chat().run_turn("Go")

    results = [
        remove_marks(message["content"])[:7] for message in model.requests[-1]["messages"][-6:]
    ]
    assert results == [*["Nothing"] * 3, "0 Tasks", "Created", "1 Tasks"]


SEARCH_RESULT = {"title": "Tides", "url": "https://example.com/tides"}
SEARCH_BACKENDS = {
    "searxng": (
        "/search",
        {"results": [SEARCH_RESULT | {"content": "High & low"}]},
        {"results": []},
    ),
    "tavily": (
        "/search",
        {"results": [SEARCH_RESULT | {"content": "High & low"}]},
        {"results": []},
    ),
    "brave": (
        "/res/v1/web/search",
        {"web": {"results": [SEARCH_RESULT | {"description": "<strong>High</strong> &amp; low"}]}},
        {"type": "search"},
    ),
}


@pytest.mark.parametrize("name", SEARCH_BACKENDS)
def test_each_search_backend_returns_hits(web, settings, name):
    settings.ONNIE_SEARCH, settings.ONNIE_SEARCH_URL, settings.ONNIE_SEARCH_KEY = name, web.url, "k"
    path, results_body, empty_body = SEARCH_BACKENDS[name]

    def run_search(response):
        web.stub_responses[path] = response
        return asyncio.run(web_search.search_web("sea & tide"))

    assert run_search(build_ok_response(results_body)) == [
        ("Tides", SEARCH_RESULT["url"], "High & low")
    ]
    assert run_search(build_ok_response(empty_body)) == []
    request = web.requests[0]
    assert "q=sea+%26+tide" in request.path or json.loads(request.body)["query"] == "sea & tide"
    api_key_headers = [request.headers["X-Subscription-Token"], request.headers["Authorization"]]
    assert (
        api_key_headers
        == {"searxng": [None, None], "brave": ["k", None], "tavily": [None, "Bearer k"]}[name]
    )
    for response, expected_error in [
        (RawResponse(429), "rate limit"),
        (RawResponse(401), "key"),
        (build_ok_response("<p>"), "no search"),
    ]:
        with pytest.raises(ValidationError, match=expected_error):
            run_search(response)


def test_the_ddgs_backend_requires_no_key(web, monkeypatch):
    from ddgs.engines import ENGINES
    from ddgs.engines.duckduckgo import Duckduckgo

    # Enable only the library's DuckDuckGo engine, and point it at the local server.
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Duckduckgo})
    monkeypatch.setattr(Duckduckgo, "search_url", web.url)
    result_html = (
        f'<div class="result__body"><h2>Tides</h2><a href="{SEARCH_RESULT["url"]}">High</a></div>'
    )

    for html, hits in [
        (result_html, [("Tides", SEARCH_RESULT["url"], "High")]),
        ("<p>None</p>", []),
    ]:
        web.stub_responses["/"] = build_ok_response(html, "text/html")
        assert asyncio.run(web_search.search_web("tides")) == hits


def test_an_unconfigured_tool_is_not_offered(alice, settings):
    settings.ONNIE_SEARCH, settings.ONNIE_FETCH = "brave", False

    names = {
        tool_spec.name
        for tool_spec in ToolSet().get_offered_specs(Bot(is_superagent=True), alice.member)
    }

    assert names & {"web_search", "fetch_url", "generate_image", "run_code"} == {"run_code"}


def test_a_generated_image_is_private_and_billed(team, web, call_tool):
    alice, path = team.member, "/v1/images/generations"
    usage = {"input_tokens": 50, "output_tokens": 1000}
    web.stub_responses["/made.png"] = build_ok_response(build_png(), "image/png")

    for image_data in (
        {"b64_json": b64encode(build_png()).decode()},
        {"url": f"{web.url}/made.png"},
    ):
        web.stub_responses[path] = build_ok_response({"data": [image_data], "usage": usage})
        tool_result = call_tool(alice, "generate_image", prompt="A teal square")
        [file] = alice.get(f"chats/{tool_result.chat.id}/files/")["results"]
        content = f"chats/{tool_result.chat.id}/files/{file['id']}/content/"
        assert alice.api.get(content).content == build_png()
        assert team.admin.api.get(content).status_code == 404
        assert (
            f'src="/api/v1/{content}"'
            in alice.web_client.get(f"/chats/{tool_result.chat.id}/").text
        )
        row = alice.get(f"executions/{tool_result.execution_id}/")["ledger"][1]
        assert (row["model"], row["output_tokens"], row["credits"]) == ("painter", 1000, 0.04)
    assert json.loads(web.requests[0].body) == {
        "model": "painter",
        "prompt": "A teal square",
        "n": 1,
    }

    moderation_error = {
        "error": {"code": "moderation_blocked", "message": "Rejected by the safety system."}
    }
    for response, expected_error in [
        (RawResponse(400, moderation_error), "safety"),
        (build_ok_response({"data": []}), "no image"),
        (build_ok_response({"data": [{"b64_json": "PHN2Zz4="}]}), "no image"),
    ]:
        web.stub_responses[path] = response
        assert expected_error in call_tool(alice, "generate_image", prompt="Again").text
