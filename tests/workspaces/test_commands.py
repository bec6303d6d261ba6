from uuid import uuid4

from tests.support.clients import PASSWORD, ApiClient, create_http_client, generate_email, post_form


def run_adduser(site, email, workspace, role, *extra_arguments):
    return site.run(
        "adduser", "--email", email, "--workspace", workspace, "--role", role, *extra_arguments
    )


def test_adduser_creates_a_workspace_and_then_adds_a_member(site):
    name, email = f"Team {uuid4()}", generate_email()

    runs = [
        run_adduser(site, email.upper(), name, "admin", "--password", PASSWORD),
        run_adduser(site, generate_email(), name, "member"),
    ]

    first_client, second_client = (
        ApiClient(site, run_result.stdout.splitlines()[-1]) for run_result in runs
    )
    assert first_client.get("me/")["email"] == email
    members = second_client.get(f"workspaces/{first_client.workspace_id}/members/")["results"]
    assert [member["role"] for member in members] == ["admin", "member"]
    assert len(second_client.get(f"workspaces/{first_client.workspace_id}/bots/")["results"]) == 1
    response = post_form(
        create_http_client(site), "/login/", {"login": email, "password": PASSWORD}
    )
    assert response.status_code == 302


def test_adduser_adds_an_account_to_another_workspace_but_not_twice(site, alice):
    assert run_adduser(site, alice.user.email, f"Team {uuid4()}", "editor").returncode == 0
    repeat_result = run_adduser(site, alice.user.email, alice.workspace_id, "member")

    assert len(alice.get("workspaces/")["results"]) == 2
    assert (repeat_result.returncode, repeat_result.stderr.count("\n")) == (1, 1)
    assert "already" in repeat_result.stderr


def test_adduser_rejects_an_invalid_address_in_one_line(site):
    result = run_adduser(site, "not\udcff an address", "Team", "admin")

    assert result.stderr == "CommandError: email: Enter a valid email address.\n"


def test_dbshell_is_subject_to_row_level_security(site, alice):
    alice.create_chat()
    count_sql = "SELECT count(*) FROM engine_chats"
    set_user_sql = f"SET onnie.user_id = '{alice.user.id}'"

    result = site.run("dbshell", "--", "-Atq", "-c", count_sql, "-c", set_user_sql, "-c", count_sql)

    assert result.stdout.split() == ["0", "1"]
