"""Logging in and out, and passwords."""

import html

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.clients import PASSWORD, create_http_client, generate_email, post_form

NEW_PASSWORD = "another long password"


def log_in(site, email, password=PASSWORD, **fields):
    client = create_http_client(site)
    return client, post_form(client, "/login/", {"login": email, "password": password, **fields})


def is_logged_in(client):
    return client.get("/api/v1/me/").status_code == 200


def get_cookie_header(client):
    return {"Cookie": f"onnie_session={client.cookies['onnie_session']}"}


def assert_socket_closes(socket):
    with pytest.raises(ConnectionClosed) as exc_info:
        while True:  # The timeout is shorter than the socket's periodic access check (20 s).
            socket.connection.recv(timeout=10)
    assert exc_info.value.rcvd.code == 4404


def change_password(
    client, old_password=PASSWORD, new_password=NEW_PASSWORD, password_confirmation=None
):
    fields = {
        "oldpassword": old_password,
        "password1": new_password,
        "password2": password_confirmation or new_password,
    }
    return post_form(client, "/password/", fields)


def reset_password(site, email):
    # Without a controlling terminal, the command reads the password from stdin.
    stdin_text = f"{NEW_PASSWORD}\n" * 2
    return site.run("changepassword", email, input=stdin_text, start_new_session=True)


def test_log_in_is_case_insensitive_and_redirects_to_the_requested_page(site, alice):
    alice.set_password()
    requested_path = f"/w/{alice.workspace_id}/members/"
    login_page = create_http_client(site).get(requested_path, follow_redirects=True)
    assert login_page.url.path == "/login/"
    assert f'name="next" value="{requested_path}"' in login_page.text

    client, response = log_in(site, f" {alice.user.email.upper()} ", next=requested_path)
    assert response.headers["Location"] == requested_path
    assert is_logged_in(client)


def test_log_in_has_no_open_redirect(site, alice):
    alice.set_password()
    _, response = log_in(site, alice.user.email, next="//elsewhere.example/")
    assert response.headers["Location"] == "/"


@pytest.mark.parametrize(
    ("next_url", "expected_url"), [("/w/new/", "/w/new/"), ("//elsewhere.example", "/")]
)
def test_cancelling_a_password_change_has_no_open_redirect(alice, next_url, expected_url):
    page = alice.web_client.get("/password/", params={"next": next_url}).text
    assert f'<a href="{expected_url}">Cancel</a>' in page


def test_five_failed_logins_rate_limit_only_that_account(site, alice):
    bob = alice.add_member("member")
    alice.set_password()
    for _ in range(5):
        client, response = log_in(site, alice.user.email, "wrong")
        assert "The e-mail or the password is wrong." in response.text
        assert f'value="{alice.user.email}"' in response.text

    client, response = log_in(site, alice.user.email.upper())
    assert "Too many failed attempts. Try again in 5 minutes." in response.text
    assert not is_logged_in(client)
    assert is_logged_in(bob.web_client)


def test_an_unknown_address_returns_the_same_error_as_a_wrong_password(site):
    assert "The e-mail or the password is wrong." in log_in(site, generate_email())[1].text


@pytest.mark.parametrize("email", ["", "nobody", "a\0@example.com", "a" * 9000 + "@example.com"])
def test_a_malformed_address_redisplays_the_form(site, email):
    assert 'aria-invalid="true"' in log_in(site, email)[1].raise_for_status().text


@pytest.mark.parametrize("path", ["/signup/", "/accounts/signup/", "/password/set/", "/email/"])
def test_unused_allauth_views_are_not_routed(alice, path):
    response = alice.web_client.get(path)
    assert response.status_code == 404
    assert "There is nothing here" in response.text


def test_a_missing_csrf_token_shows_instructions(alice):
    response = alice.web_client.post("/logout/")
    assert response.status_code == 403
    assert "This form has expired" in response.text
    assert is_logged_in(alice.web_client)


def test_a_disallowed_host_error_reports_the_setting(site):
    response = create_http_client(site).get("/login/", headers={"Host": "onnie.example"})
    assert response.status_code == 400
    assert "ONNIE_URL" in response.text


def test_logout_closes_only_the_sockets_of_its_session(site, alice):
    chat, logged_out_client = alice.create_chat(), alice.web_client
    other_client, _ = log_in(site, alice.user.email)
    with (
        chat.open_socket(headers=get_cookie_header(logged_out_client)) as closed_socket,
        chat.open_socket(headers=get_cookie_header(other_client)) as open_socket,
    ):
        assert post_form(logged_out_client, "/logout/").headers["Location"] == "/login/"
        assert_socket_closes(closed_socket)
        open_socket.send(content=" ")
        assert open_socket.read_until("error")["detail"] == "The message is empty."
    assert not is_logged_in(logged_out_client)
    assert is_logged_in(other_client)


def test_a_new_password_logs_out_other_browsers_and_closes_their_sockets(site, alice):
    client = alice.web_client
    other_client, _ = log_in(site, alice.user.email)
    with alice.create_chat().open_socket(headers=get_cookie_header(other_client)) as socket:
        assert change_password(client).headers["Location"] == "/"
        assert_socket_closes(socket)
    assert is_logged_in(client)
    assert is_logged_in(log_in(site, alice.user.email, NEW_PASSWORD)[0])
    assert not is_logged_in(other_client)
    assert not is_logged_in(log_in(site, alice.user.email)[0])


def test_a_password_change_is_rejected_with_the_cause_and_then_rate_limited(site, alice):
    for fields, expected_error in [
        ({"old_password": "wrong"}, "This is not your current password."),
        ({"new_password": "short"}, "too short"),
        ({"new_password": "password123"}, "too common"),
        ({"password_confirmation": "something else"}, "same password"),
        ({"new_password": "a\0long password"}, "Null characters"),
    ]:
        assert expected_error in html.unescape(change_password(alice.web_client, **fields).text)
    response = change_password(alice.web_client)
    assert response.status_code == 429
    assert "Wait a minute" in response.text
    assert is_logged_in(log_in(site, alice.user.email)[0])


def test_the_operator_resets_a_password_while_onnie_runs(site, alice):
    old_client = alice.web_client
    result = reset_password(site, alice.user.email.upper())
    assert result.returncode == 0, result.stderr
    assert is_logged_in(log_in(site, alice.user.email, NEW_PASSWORD)[0])
    assert not is_logged_in(old_client)
    assert "does not exist" in reset_password(site, generate_email()).stderr
