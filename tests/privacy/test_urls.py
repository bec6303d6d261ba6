"""Every path of the URLconf, pages and API alike. A new one is covered with no change here."""

import re
from uuid import uuid4

import pytest
from django.urls import URLResolver, get_resolver

from tests.support.clients import create_http_client, is_socket_rejected

PARAMETER_PATTERN = re.compile(r"<(?:\w+:)?(\w+)>")
# Valid for every write, so that a rejection is not merely a validation error.
REQUEST_BODY = {"content": "Let me in", "title": "Mine", "name": "Mine", "role": "member"}


def iter_routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern)
        yield from iter_routes(entry, route) if isinstance(entry, URLResolver) else [route]


def get_private_ids(private_chat):
    return [
        private_chat.chat.id,
        private_chat.execution["id"],
        private_chat.chat.list_messages()[0]["id"],
    ]


def build_paths(private_chat, workspace_id):
    """Return each route's paths. An unrecognised URL parameter is tried with every private id."""
    ids_by_parameter = {
        "workspace_id": workspace_id,
        "chat_id": private_chat.chat.id,
        "execution_id": private_chat.execution["id"],
    }
    concrete_paths = {
        PARAMETER_PATTERN.sub(
            lambda match, fallback_id=fallback_id: ids_by_parameter.get(match[1], fallback_id),
            route,
        )
        for fallback_id in get_private_ids(private_chat)
        for route in iter_routes()
    }
    # These are the same for every user. An invalid reset link shows its error with status 200.
    public_prefixes = ("/logout/", "/api/v1/schema/", "/api/docs/", "/password/reset/")
    return sorted(path for path in concrete_paths if not path.startswith(public_prefixes))


def get_clients(user_client):
    """Return a client that sends the session cookie, and one that sends an API token."""
    user_client.web_client.headers["X-CSRFToken"] = user_client.web_client.cookies["csrftoken"]
    return [
        user_client.web_client,
        create_http_client(user_client.site, headers=user_client.auth_headers),
    ]


def test_the_listed_paths_return_the_text_to_its_owner(private_chat):
    chat, execution, workspace = (
        private_chat.chat.id,
        private_chat.execution["id"],
        private_chat.owner.workspace_id,
    )

    matching_paths = {
        path
        for path in build_paths(private_chat, workspace)
        if private_chat.secret[:20] in private_chat.owner.web_client.get(path).text
    }

    assert matching_paths >= {
        f"/api/v1/chats/{chat}/",
        f"/api/v1/chats/{chat}/messages/",
        f"/api/v1/executions/{execution}/events/",
        f"/api/v1/workspaces/{workspace}/chats/",
    }


def test_no_path_discloses_data_to_another_user(private_chat, other_user):
    ids = get_private_ids(private_chat)
    workspaces = {private_chat.owner.workspace_id, other_user.workspace_id}
    for client in get_clients(other_user):
        for path in {
            path for workspace in workspaces for path in build_paths(private_chat, workspace)
        }:
            response = client.get(path)
            assert response.status_code < 500, path
            assert private_chat.secret[:20] not in response.text, path
            if any(id in path for id in ids):
                assert not response.is_success, path
            else:
                assert not any(id in response.text for id in ids), path


def test_no_path_allows_a_write_by_another_user(private_chat, other_user):
    def get_snapshot():
        chat = private_chat.chat
        return private_chat.owner.get(f"chats/{chat.id}/"), chat.list_messages()

    initial_snapshot, ids = get_snapshot(), get_private_ids(private_chat)
    private_paths = [
        route_path
        for route_path in build_paths(private_chat, private_chat.owner.workspace_id)
        if any(id in route_path for id in ids)
    ]
    cookie_client, _ = get_clients(other_user)

    for path in private_paths:
        for method in ("POST", "PATCH", "DELETE"):
            response = cookie_client.request(method, path, json=REQUEST_BODY)
            assert response.status_code in (404, 405), (method, path)

    assert get_snapshot() == initial_snapshot


def test_forbidden_and_missing_rows_return_the_same_response(private_chat, other_user):
    hidden_response, missing_response = (
        other_user.api.get(f"chats/{id}/") for id in (private_chat.chat.id, uuid4())
    )

    assert (hidden_response.status_code, hidden_response.text) == (404, missing_response.text)


def test_unauthenticated_requests_read_nothing_from_the_api_or_pages(site, private_chat):
    anonymous_client = create_http_client(site)
    for path in build_paths(private_chat, private_chat.owner.workspace_id):
        response = anonymous_client.get(path)
        assert private_chat.secret[:20] not in response.text, path
        assert response.status_code == 401 or not path.startswith("/api/"), path


def test_the_socket_rejects_another_user(site, private_chat, other_user):
    assert not is_socket_rejected(site, private_chat.chat.socket_path, private_chat.owner.cookie)
    for headers in (other_user.auth_headers, other_user.cookie, {}):
        assert is_socket_rejected(site, private_chat.chat.socket_path, headers)


@pytest.mark.parametrize("path", ["me/", "workspaces/"])
def test_responses_are_not_cached(alice, path):
    assert alice.api.get(path).headers["Cache-Control"] == "no-store"
