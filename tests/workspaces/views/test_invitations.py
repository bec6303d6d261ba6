"""Invitation links and new workspaces."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.clients import (
    PASSWORD,
    UserClient,
    create_http_client,
    generate_email,
    post_form,
)
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Invitation, User

INVALID_LINK_MESSAGE = "was used, was revoked or has expired"


def create_invite_link(admin, role="member"):
    invitation = admin.post(f"workspaces/{admin.workspace_id}/invitations/", role=role).json()
    return urlsplit(invitation["url"]).path


def submit_join_form(site, link, **fields):
    client = create_http_client(site)
    fields = {"name": "Grace", "email": generate_email(), "password": PASSWORD, **fields}
    return client, post_form(client, link, fields, form_path="/login/")


def get_roles(admin):
    members = admin.get(f"workspaces/{admin.workspace_id}/members/")["results"]
    return {member["user"]["email"]: member["role"] for member in members}


def test_a_new_user_receives_an_account_the_role_and_a_session(site, alice):
    link, email = create_invite_link(alice, "editor"), generate_email()
    assert "Join Northwind" in create_http_client(site).get(link).text

    client, response = submit_join_form(site, link, email=email.upper())
    assert response.status_code == 302
    assert response.headers["Location"] == f"/w/{alice.workspace_id}/"
    current_user = client.get("/api/v1/me/").json()
    assert (current_user["name"], current_user["email"]) == ("Grace", email)
    assert get_roles(alice)[email] == "editor"


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"password": "short"}, "too short"),
        ({"password": "password123"}, "too common"),
        ({"email": "nobody"}, "valid email"),
        ({"name": "x" * 101}, "at most 100"),
        ({"name": " "}, "required"),
        ({"name": "a\0b"}, "Null characters"),
    ],
)
def test_a_rejected_form_preserves_its_input_and_the_link(site, alice, fields, expected_error):
    link, form_data = (
        create_invite_link(alice),
        {"name": "Grace", "email": generate_email(), **fields},
    )
    _, response = submit_join_form(site, link, **form_data)
    assert expected_error in response.text
    assert f'value="{form_data["name"]}"' in response.text
    assert f'value="{form_data["email"]}"' in response.text
    assert not User.objects.filter(email=form_data["email"]).exists()
    assert submit_join_form(site, link)[1].status_code == 302


def test_an_existing_user_is_redirected_to_log_in_and_then_accepts(site, alice):
    link, bob = create_invite_link(alice), UserClient.create_with_workspace(site)
    bob.set_password()
    client, response = submit_join_form(
        site, link, email=bob.user.email.upper(), password="not bob's password"
    )
    assert "exists already" in response.text
    assert f'href="/login/?next={link}"' in response.text
    assert client.get("/api/v1/me/").status_code == 401

    post_form(client, "/login/", {"login": bob.user.email, "password": PASSWORD})
    assert "Accept the invitation" in client.get(link).text
    assert bob.user.email not in get_roles(alice)
    assert post_form(client, link).headers["Location"] == f"/w/{alice.workspace_id}/"
    assert get_roles(alice)[bob.user.email] == "member"


def test_a_link_opened_by_a_member_is_not_consumed_and_grants_no_role(site, alice):
    link, bob = create_invite_link(alice, "admin"), alice.add_member("member")
    assert "in this workspace already" in bob.web_client.get(link).text
    post_form(bob.web_client, link)
    assert get_roles(alice)[bob.user.email] == "member"
    assert submit_join_form(site, link)[1].status_code == 302


@pytest.mark.parametrize("link_state", ["used", "revoked", "expired", "mistyped"])
def test_an_invalid_link_shows_an_error_and_adds_no_member(site, alice, link_state):
    link, email, bob = (
        create_invite_link(alice),
        generate_email(),
        UserClient.create_with_workspace(site),
    )
    with open_user_transaction(alice.user.id):
        if link_state == "revoked":
            Invitation.objects.all().delete()
        elif link_state == "expired":
            Invitation.objects.update(expires_at=timezone.now())
    if link_state == "used":
        submit_join_form(site, link)
    elif link_state == "mistyped":
        link = link[:-1] + "%00/"

    get_response, post_response = (
        create_http_client(site).get(link),
        submit_join_form(site, link, email=email)[1],
    )
    for response in (get_response, post_response, post_form(bob.web_client, link)):
        assert response.status_code == 404
        assert INVALID_LINK_MESSAGE in response.text
    assert not User.objects.filter(email=email).exists()
    assert bob.user.email not in get_roles(alice)


def test_concurrent_uses_of_a_link_create_one_account(site, alice):
    link, emails = create_invite_link(alice), [generate_email() for _ in range(4)]
    with ThreadPoolExecutor(len(emails)) as pool:
        responses = pool.map(lambda email: submit_join_form(site, link, email=email)[1], emails)
    assert sorted(response.status_code for response in responses) == [302, 404, 404, 404]
    assert User.objects.filter(email__in=emails).count() == 1


def test_a_new_workspace_has_its_creator_as_admin_and_a_superagent(alice):
    bob = alice.add_member("member", operator=True)
    assert "New workspace" in bob.get_html("")
    assert "required" in post_form(bob.web_client, "/w/new/", {"name": " "}).text
    response = post_form(bob.web_client, "/w/new/", {"name": "Side project"})

    _, workspace = bob.get("workspaces/")["results"]
    assert workspace["name"] == "Side project"
    assert response.headers["Location"] == f"/w/{workspace['id']}/"
    [creator] = bob.get(f"workspaces/{workspace['id']}/members/")["results"]
    [bot] = bob.get(f"workspaces/{workspace['id']}/bots/")["results"]
    assert (creator["role"], bot["is_superagent"]) == ("admin", True)


@pytest.mark.parametrize("is_removed", [False, True])
def test_only_the_operator_creates_workspaces(alice, is_removed):
    bob = alice.add_member("admin")
    assert "/w/new/" not in bob.get_html("")
    if is_removed:
        assert (
            alice.api.delete(f"{alice.workspace_path}/members/{bob.member.id}/").status_code == 204
        )

    page = bob.web_client.get("/w/new/").text
    assert "invitation link" in page
    assert "Create workspace" not in page
    post_response = post_form(bob.web_client, "/w/new/", {"name": "Unlimited"})
    for response in (post_response, bob.post("workspaces/", name="Unlimited")):
        assert (response.status_code, "Only the operator" in response.text) == (403, True)
    assert len(bob.get("workspaces/")["results"]) == (0 if is_removed else 1)


def test_the_operator_can_allow_every_account_to_create_workspaces(alice, settings):
    settings.ONNIE_ALLOW_WORKSPACE_CREATION = True
    client = Client(headers={**alice.auth_headers, "Host": "localhost"})

    response = client.post("/api/v1/workspaces/", {"name": "Second"}, "application/json")

    assert response.status_code == 201
    assert len(alice.get("workspaces/")["results"]) == 2
