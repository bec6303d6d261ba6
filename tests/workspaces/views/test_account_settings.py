"""The members page and the account page."""

import html
import re
from uuid import uuid4

import pytest
from django.db import connection
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext

from tests.support.clients import ApiClient, create_http_client, post_form
from tests.workspaces.views.test_invitations import create_invite_link, get_roles
from workspaces.db.transactions import open_user_transaction
from workspaces.views.members import show_members


def submit_action(user_client, action, *, section_name="members", workspace_owner=None, **fields):
    """Post the form for `action` on the page `on`, and follow the redirects."""
    path = f"/w/{(workspace_owner or user_client).workspace_id}/{section_name}/"
    response = post_form(
        user_client.web_client, path, {"do": action, **fields}, form_path="/logout/"
    )
    while response.next_request:
        response = user_client.web_client.get(response.next_request.url)
    return response


def get_page_html(user_client, page="members"):
    return (
        user_client.web_client.get(f"/w/{user_client.workspace_id}/{page}/").raise_for_status().text
    )


def extract_secret(response):
    [secret] = re.findall(r"<samp[^>]*>(.+?)</samp>", response.text)
    return html.unescape(secret)


def get_invitations(admin):
    return admin.get(f"workspaces/{admin.workspace_id}/invitations/")["results"]


@pytest.mark.parametrize("role", ["member", "editor", "admin"])
def test_the_list_is_visible_to_members_and_the_controls_only_to_admins(alice, role):
    bob = alice.add_member(role)
    page = get_page_html(bob)
    assert alice.user.email in page
    assert "Leave this workspace" in page
    for control_text in (
        'value="invite"',
        'value="set-role"',
        'value="rename"',
        ">Remove<",
        "Usage and budgets",
    ):
        assert (control_text in page) == (role == "admin")


@pytest.mark.parametrize(("role", "status"), [("member", 403), ("editor", 403), ("outsider", 404)])
def test_only_admins_manage_a_workspace(team, role, status):
    admin, user_client = team.admin, getattr(team, role)
    create_invite_link(admin)
    [invitation], initial_roles = get_invitations(admin), get_roles(admin)
    for action, fields in [
        ("invite", {"role": "admin"}),
        ("revoke", {"id": invitation["id"]}),
        ("set-role", {"id": user_client.member.id, "role": "admin"}),
        ("remove", {"id": team.superuser.member.id}),
        ("rename", {"name": "Mine"}),
        ("delete", {}),
    ]:
        response = submit_action(user_client, action, workspace_owner=admin, **fields)
        assert response.status_code == status, action
        assert ("admins can do this" if status == 403 else "nothing here") in response.text
    assert (get_invitations(admin), get_roles(admin)) == ([invitation], initial_roles)
    assert admin.get(f"workspaces/{admin.workspace_id}/")["name"] == "Northwind"


@pytest.mark.parametrize("page", ["members", "account"])
def test_the_pages_reject_non_members_anonymous_users_and_tokens(site, team, page):
    path = f"/w/{team.admin.workspace_id}/{page}/"
    assert team.outsider.web_client.get(path).status_code == 404
    for headers in ({}, {"Authorization": f"Bearer {team.admin.token}"}):
        assert (
            create_http_client(site)
            .get(path, headers=headers)
            .headers["Location"]
            .startswith("/login/")
        )


def test_a_link_is_shown_once_and_can_be_revoked(site, alice):
    link = extract_secret(submit_action(alice, "invite", role="editor"))
    assert "an editor" in " ".join(create_http_client(site).get(link).text.split())
    assert link not in get_page_html(alice)

    [invitation] = get_invitations(alice)
    assert "No open invitations" in submit_action(alice, "revoke", id=invitation["id"]).text
    assert create_http_client(site).get(link).status_code == 404


def test_an_admin_changes_a_role_removes_a_member_and_renames(alice):
    bob = alice.add_member("member")
    assert "is now editor" in submit_action(alice, "set-role", id=bob.member.id, role="editor").text
    assert get_roles(alice)[bob.user.email] == "editor"
    assert bob.user.email not in submit_action(alice, "remove", id=bob.member.id).text
    assert bob.get("workspaces/")["results"] == []
    page = submit_action(alice, "rename", name="<i>South</i>").text
    assert "&lt;i&gt;South" in page
    assert "<i>South" not in page


def test_leaving_the_last_workspace_shows_instructions(alice):
    bob = alice.add_member("member")
    response = submit_action(bob, "remove", id=bob.member.id)
    assert response.url.path == "/w/new/"
    assert "You are not in a workspace" in response.text
    assert 'href="/logout/"' in response.text
    assert list(get_roles(alice)) == [alice.user.email]

    assert "Delete your account" in response.text
    post_form(bob.web_client, "/w/new/", {"do": "delete", "email": bob.user.email})
    assert bob.api.get("me/").status_code == 401


def test_the_last_admin_cannot_leave_until_another_exists(alice):
    bob = alice.add_member("member")
    assert "needs an admin" in submit_action(alice, "remove", id=alice.member.id).text
    assert (
        "needs an admin" in submit_action(alice, "set-role", id=alice.member.id, role="member").text
    )
    assert "has other members" in submit_action(alice, "delete").text

    submit_action(alice, "set-role", id=bob.member.id, role="admin")
    submit_action(alice, "remove", id=alice.member.id)
    assert get_roles(bob) == {bob.user.email: "admin"}
    assert "Delete this workspace" in get_page_html(bob)
    assert submit_action(bob, "delete").url.path == "/w/new/"


def test_invalid_input_changes_nothing(alice):
    bob = alice.add_member("member")
    assert "not a valid choice" in submit_action(alice, "invite", role="owner").text
    assert (
        "not a valid choice" in submit_action(alice, "set-role", id=bob.member.id, role="a\0").text
    )
    assert submit_action(alice, "remove", id="nobody").status_code == 400
    assert submit_action(alice, "remove", id=uuid4()).status_code == 404
    assert submit_action(alice, "dance").status_code == 400
    for page, action in [("members", "rename"), ("account", "rename"), ("account", "new-token")]:
        page_html = submit_action(alice, action, section_name=page, name="x" * 101).text
        assert "at most 100 characters" in page_html
        assert page_html.count("x" * 101) == 1
    assert get_invitations(alice) == []
    assert get_roles(alice)[bob.user.email] == "member"


def test_the_members_page_query_count_is_independent_of_member_count(alice):
    def count_page_queries():
        request = RequestFactory().get("/")
        request.user = alice.user
        with (
            open_user_transaction(alice.user.id),
            CaptureQueriesContext(connection) as captured_queries,
        ):
            show_members(request, alice.member.workspace_id)
        return len(captured_queries)

    baseline_count = count_page_queries()
    for _ in range(3):
        create_invite_link(alice.add_member("admin"))
    assert count_page_queries() == baseline_count == 6


def test_a_user_can_change_their_name(alice):
    bob = alice.add_member("member")
    assert (
        'value="Grace Hopper"'
        in submit_action(bob, "rename", section_name="account", name=" Grace Hopper ").text
    )
    assert "Grace Hopper" in get_page_html(alice)


def test_a_token_is_shown_once_and_only_its_owner_revokes_it(site, alice):
    bob = alice.add_member("member")
    token_client = ApiClient(
        site,
        extract_secret(
            submit_action(bob, "new-token", section_name="account", name="Nightly export")
        ),
    )
    assert token_client.get("me/")["email"] == bob.user.email
    page = get_page_html(bob, "account")
    assert "Nightly export" in page
    assert token_client.token not in page
    assert "Nightly export" not in get_page_html(alice, "account")

    token_id = bob.get("tokens/")["results"][-1]["id"]
    assert submit_action(alice, "revoke", section_name="account", id=token_id).status_code == 404
    assert (
        "Nightly export"
        not in submit_action(bob, "revoke", section_name="account", id=token_id).text
    )
    assert token_client.api.get("me/").status_code == 401
