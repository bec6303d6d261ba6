"""Request bodies are refused before they are buffered, and responses are bounded."""

import json
import os
import time
from contextlib import ExitStack
from http.client import HTTPResponse
from socket import MSG_PEEK

import pytest

from tests.support.clients import JSON_HEADERS, create_http_client
from tests.support.load import measure_rss_growth, send_request_head
from workspaces.actions.pages import create_page
from workspaces.db.transactions import open_user_transaction

MIB = 2**20
MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=x"}


def read_response(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


@pytest.mark.parametrize(
    ("path", "is_authenticated", "content_type", "expected_status", "expected_text"),
    [
        ("/api/v1/{home}/files/", False, MULTIPART_HEADERS, 401, "token"),
        ("/api/v1/{home}/files/", True, MULTIPART_HEADERS, 413, "50 MB"),
        ("/api/v1/{home}/files/", True, JSON_HEADERS, 413, "4 MiB"),
        ("/api/v1/{home}/pages/", True, JSON_HEADERS, 413, "A page can be at most 1 MB"),
        ("/api/v1/{home}/skills/import/", True, MULTIPART_HEADERS, 413, "4 MiB"),
        ("/api/v1/unknown/", True, JSON_HEADERS, 404, "Not found"),
        ("/login/", False, MULTIPART_HEADERS, 413, "64 KiB"),
        ("/v1/chat/completions", False, JSON_HEADERS, 401, "invalid_api_key"),
        ("/v1/chat/completions", True, JSON_HEADERS, 413, "too_large"),
    ],
)
def test_a_declared_body_is_rejected_before_it_is_sent(
    site, alice, path, is_authenticated, content_type, expected_status, expected_text
):
    headers = {"Content-Length": str(400 * MIB), "Expect": "100-continue", **content_type}
    headers |= alice.auth_headers if is_authenticated else {}
    with send_request_head(
        site, "POST", path.format(home=alice.workspace_path), headers
    ) as connection:
        assert b" 100 " not in connection.recv(16, MSG_PEEK)
        status, body = read_response(connection)
    assert (status, expected_text in body.decode()) == (expected_status, True)


@pytest.mark.parametrize("path", ["/api/v1/{home}/pages/", "/v1/chat/completions"])
@pytest.mark.parametrize("is_authenticated", [False, True])
def test_a_chunked_body_is_rejected_at_its_limit(site, alice, path, is_authenticated):
    headers = {
        "Transfer-Encoding": "chunked",
        **JSON_HEADERS,
        **(alice.auth_headers if is_authenticated else {}),
    }
    with (
        measure_rss_growth(site) as get_growth,
        send_request_head(
            site, "POST", path.format(home=alice.workspace_path), headers
        ) as connection,
    ):
        for _ in range(100):  # The last chunk is never sent.
            connection.sendall(b"%x\r\n%s\r\n" % (MIB, b" " * MIB))
        assert read_response(connection)[0] == (413 if is_authenticated else 401)
        assert get_growth() < 30


def test_chunked_and_large_bodies_arrive_intact_on_one_connection(site, alice):
    for body_bytes in (10, 100_000, 900_000):
        text = os.urandom(body_bytes // 2).hex()
        body = json.dumps({"title": "T", "body": text}).encode()
        for content in (body, iter([body[:7], body[7:]])):
            response = alice.api.post(
                f"{alice.workspace_path}/pages/", content=content, headers=JSON_HEADERS
            )
            assert (response.status_code, response.json()["body"]) == (201, text)
            assert "connection" not in response.headers


def test_an_accepted_body_receives_100_continue(site, alice):
    body = json.dumps({"title": "T", "body": "x" * 100_000}).encode()
    headers = {
        "Content-Length": str(len(body)),
        "Expect": "100-continue",
        **JSON_HEADERS,
        **alice.auth_headers,
    }
    with send_request_head(
        site, "POST", f"/api/v1/{alice.workspace_path}/pages/", headers
    ) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_response(connection)[0] == 201


def test_slow_clients_use_no_thread_and_bounded_memory(site, alice):
    data = os.urandom(20 * MIB)
    file_id = alice.upload_file("files", data, "data.bin").raise_for_status().json()["id"]
    files = f"/api/v1/{alice.workspace_path}/files/"
    upload_headers = {"Content-Length": str(MIB), **MULTIPART_HEADERS, **alice.auth_headers}
    with measure_rss_growth(site) as get_growth, ExitStack() as exit_stack:
        downloads = [
            exit_stack.enter_context(
                send_request_head(site, "GET", f"{files}{file_id}/content/", alice.auth_headers)
            )
            for _ in range(20)
        ]
        for _ in range(150):  # More than there are threads.
            exit_stack.enter_context(send_request_head(site, "POST", files, upload_headers))
        assert all(download_socket.recv(1, MSG_PEEK) for download_socket in downloads)
        time.sleep(1)  # Without backpressure, the process would now buffer the 400 MB.
        assert (
            create_http_client(site).get("/api/v1/me/", headers=alice.auth_headers).status_code
            == 200
        )
        assert get_growth() < 50
        assert read_response(downloads[0]) == (200, data)


def read_all_pages(user_client, url):
    responses = []
    while url:
        responses.append(user_client.api.get(url).raise_for_status())
        url = responses[-1].json()["next"]
    assert all(len(response.content) < 4 * MIB + 1000 for response in responses)
    return [response.json()["results"] for response in responses]


@pytest.mark.parametrize(("character", "expected_counts"), [(" ", [4, 4, 1]), ("\1", [1] * 9)])
def test_a_list_page_is_truncated_at_the_byte_limit(alice, character, expected_counts):
    """JSON escapes a control character as six bytes."""
    body = character * (1_000_000 if character == " " else 400_000)
    with open_user_transaction(alice.user.id):
        ids = [str(create_page(actor=alice.member, title="T", body=body).id) for _ in range(9)]
    pages = read_all_pages(alice, f"{alice.workspace_path}/pages/")
    assert [len(page) for page in pages] == expected_counts
    assert [row["id"] for page in pages for row in page] == ids


def test_a_page_of_sorted_records_is_truncated_at_the_byte_limit(alice):
    names = [f"Text {index}" for index in range(10)]
    columns = [{"name": "Index", "type": "number"}, *({"name": name} for name in names)]
    path = (
        f"{alice.workspace_path}/{alice.create('tables', name='T', columns=columns).path}records/"
    )
    for start_offset in (0, 10):
        rows = [
            {"Index": index} | dict.fromkeys(names, "x" * 30_000)
            for index in range(start_offset, start_offset + 10)
        ]
        alice.post(f"{path}batch/", records=rows).raise_for_status()
    pages = read_all_pages(alice, f"{path}?sort=-Index")
    assert [len(page) for page in pages] == [13, 7]
    assert [row["values"]["Index"] for page in pages for row in page] == [*range(19, -1, -1)]
