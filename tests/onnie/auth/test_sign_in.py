"""Signing in through an OpenID Connect provider, and resetting a password by e-mail."""

import re
from uuid import uuid4

import httpx2
import pytest

from tests.support.clients import PASSWORD, create_http_client, generate_email, post_form
from tests.support.instance import wait_for
from workspaces.models import User


@pytest.fixture
def sign_in(site, identity_provider):
    def sign_in(start_path="/login/", subject=None, **claims):
        subject, client = subject or uuid4().hex, create_http_client(site, follow_redirects=True)
        httpx2.put(f"{identity_provider}/users/{subject}", json=claims, trust_env=False)
        link = re.search(r'href="(/oidc/[^"]+)"', client.get(start_path).text)[1]
        client.page = client.post(client.get(link).url, data={"sub": subject})
        client.user_email = client.get("/api/v1/me/").json().get("email")
        return client

    return sign_in


def test_an_account_is_linked_only_by_a_verified_e_mail(alice, sign_in):
    email = alice.user.email
    for claims in ({}, {"email_verified": False}, {"email_verified": "false"}):
        rejected_client = sign_in(email=email, **claims)
        assert (rejected_client.user_email, "not verified" in rejected_client.page.text) == (
            None,
            True,
        )

    assert sign_in(subject=email, email=email.upper(), email_verified=True).user_email == email
    assert sign_in(subject=email, email=generate_email()).user_email == email
    assert alice.get("me/")


def test_a_new_user_requires_an_invitation(alice, sign_in):
    claims = {"email": generate_email(), "email_verified": True, "name": "Grace"}
    assert "Ask an admin" in sign_in(**claims).page.text
    assert not User.objects.filter(email=claims["email"]).exists()

    joined_client = sign_in(alice.create("invitations", role="viewer")["url"], **claims)

    assert (joined_client.user_email, joined_client.page.url.path) == (
        claims["email"],
        f"/w/{alice.workspace_id}/",
    )
    assert alice.list("members")[1]["user"]["name"] == "Grace"
    assert alice.list("members", "role") == ["admin", "viewer"]
    assert alice.list("audit-log", "details", action="sign_in.succeeded") == ["single sign-on"]


def test_a_verified_e_mail_claims_an_unverified_account(site, alice, sign_in):
    unverified_client, email = create_http_client(site), generate_email()
    link = alice.create("invitations", role="member")["url"]
    post_form(unverified_client, link, {"name": "Not me", "email": email, "password": PASSWORD})
    assert unverified_client.get("/api/v1/me/").is_success

    assert sign_in(email=email, email_verified=True).user_email == email

    assert unverified_client.get("/api/v1/me/").status_code == 401
    assert (
        post_form(unverified_client, "/login/", {"login": email, "password": PASSWORD}).status_code
        == 200
    )


def test_a_forgotten_password_is_reset_once_by_e_mail(site, alice, mailbox):
    old_client, client = alice.web_client, create_http_client(site, follow_redirects=True)
    for email in (generate_email(), alice.user.email):
        assert "Check your e-mail" in post_form(client, "/password/reset/", {"email": email}).text
    [email_message] = wait_for(
        lambda: [message for message in mailbox if message["To"] == alice.user.email]
    )
    link = re.search(r"http://localhost:\d+(\S+)", email_message.get_content())[1]

    password_fields = dict.fromkeys(["new_password1", "new_password2"], "another long password")
    post_form(client, client.get(link).url.path, password_fields)

    assert client.get("/api/v1/me/").json()["email"] == alice.user.email
    assert old_client.get("/api/v1/me/").status_code == 401
    assert "no longer works" in create_http_client(site, follow_redirects=True).get(link).text
