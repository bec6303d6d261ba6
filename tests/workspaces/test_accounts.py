from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.db import IntegrityError
from django.http import Http404

from engine.models import Bot
from tests.support.clients import ApiClient, UserClient, create_http_client
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate
from workspaces.actions.members import accept_invitation
from workspaces.core.tokens import hash_secret
from workspaces.db.transactions import open_user_transaction


def get_member_path(user_client):
    return f"workspaces/{user_client.workspace_id}/members/{user_client.member.id}/"


def create_invitation(admin, role="editor"):
    new_invitation = admin.post(f"workspaces/{admin.workspace_id}/invitations/", role=role).json()
    return new_invitation["id"], new_invitation["url"].split("/")[-2]


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(site, alice):
    new_invitation = alice.post("tokens/", name="Script").json()
    token_client = ApiClient(site, new_invitation["token"])

    assert token_client.get("me/")["email"] == alice.user.email
    assert token_client.token not in alice.api.get("tokens/").text
    stored_rows = str(alice.run_sql("SELECT * FROM workspaces_api_tokens"))
    assert hash_secret(token_client.token) in stored_rows
    assert token_client.token not in stored_rows
    assert ApiClient(site, hash_secret(token_client.token)).api.get("me/").status_code == 401

    assert alice.api.delete(f"tokens/{new_invitation['id']}/").status_code == 204
    assert token_client.api.get("me/").status_code == 401


def test_a_user_cannot_list_or_revoke_another_users_tokens(team):
    [token] = team.member.get("tokens/")["results"]

    for other_user in (team.admin, team.superuser):
        assert token not in other_user.get("tokens/")["results"]
        assert other_user.api.delete(f"tokens/{token['id']}/").status_code == 404


def test_a_token_authenticates_no_page_and_a_cookie_requires_a_csrf_token(site, alice):
    assert (
        create_http_client(site, headers=alice.auth_headers)
        .get("/")
        .headers["Location"]
        .startswith("/login")
    )

    def post_token(**headers):
        return alice.web_client.post(
            "/api/v1/tokens/", json={"name": "A"}, headers=headers
        ).status_code

    assert post_token() == 403
    assert post_token(Authorization="Bearer wrong") == 401
    assert post_token(**{"X-CSRFToken": alice.web_client.cookies["csrftoken"]}) == 201


def test_each_role_has_its_permissions(team):
    workspace = f"workspaces/{team.admin.workspace_id}/"

    def get_statuses(send_request):
        users = (team.outsider, team.member, team.editor, team.admin)
        return [send_request(user_client).status_code for user_client in users]

    assert get_statuses(lambda role_client: role_client.api.get(f"{workspace}members/")) == [
        404,
        200,
        200,
        200,
    ]
    assert get_statuses(lambda role_client: role_client.post(f"{workspace}chats/")) == [
        404,
        201,
        201,
        201,
    ]
    assert get_statuses(lambda role_client: role_client.patch(workspace, onnie_md="Kites")) == [
        404,
        403,
        200,
        200,
    ]
    assert get_statuses(lambda role_client: role_client.patch(workspace, name="Kites")) == [
        404,
        403,
        403,
        200,
    ]
    invitations = f"{workspace}invitations/"
    assert get_statuses(lambda role_client: role_client.post(invitations, role="admin")) == [
        404,
        403,
        403,
        201,
    ]
    assert get_statuses(lambda role_client: role_client.api.get(invitations)) == [
        404,
        403,
        403,
        200,
    ]
    assert get_statuses(
        lambda role_client: role_client.patch(get_member_path(team.member), role="admin")
    ) == [
        404,
        403,
        403,
        200,
    ]
    assert get_statuses(lambda role_client: role_client.api.delete(workspace)) == [
        404,
        409,
        403,
        409,
    ]


def test_an_invitation_adds_one_user_to_a_second_workspace(site, alice):
    invitee, second_invitee = (
        UserClient.create_with_workspace(site),
        UserClient.create_with_workspace(site),
    )
    _, secret = create_invitation(alice)
    assert secret not in str(alice.run_sql("SELECT * FROM workspaces_invitations"))

    assert accept_invitation(user=invitee.user, secret=secret).role == "editor"

    joined_ids = {workspace["id"] for workspace in invitee.get("workspaces/")["results"]}
    assert joined_ids == {invitee.workspace_id, alice.workspace_id}
    chat = invitee.create_chat()
    assert invitee.get(f"workspaces/{alice.workspace_id}/chats/")["results"] == []
    assert invitee.api.get(f"workspaces/{alice.workspace_id}/chats/{chat.id}/").status_code == 404
    with pytest.raises(Http404):
        accept_invitation(user=second_invitee.user, secret=secret)


@pytest.mark.parametrize("reason", ["revoked", "expired", "sender demoted", "sender removed"])
def test_an_invitation_becomes_invalid(team, reason):
    sender = team.superuser
    invitation_id, secret = create_invitation(sender)
    match reason:
        case "revoked":
            team.admin.api.delete(f"workspaces/{sender.workspace_id}/invitations/{invitation_id}/")
        case "expired":
            sender.run_sql("UPDATE workspaces_invitations SET expires_at = now() RETURNING 1")
        case "sender demoted":
            team.admin.patch(get_member_path(sender), role="editor")
        case "sender removed":
            team.admin.api.delete(get_member_path(sender))

    with pytest.raises(Http404):
        accept_invitation(user=team.outsider.user, secret=secret)


def test_the_last_admin_cannot_be_removed(alice):
    other_member = alice.add_member("member")
    assert alice.patch(get_member_path(alice), role="member").status_code == 409
    assert alice.api.delete(get_member_path(alice)).status_code == 409

    alice.patch(get_member_path(other_member), role="admin")

    assert alice.api.delete(get_member_path(alice)).status_code == 204


def test_two_admins_cannot_demote_themselves_concurrently(alice):
    admins = [alice, alice.add_member("admin")]

    with ThreadPoolExecutor() as pool:
        responses = pool.map(
            lambda admin: admin.patch(get_member_path(admin), role="member"), admins
        )

    assert sorted(response.status_code for response in responses) == [200, 409]


def test_removing_a_member_revokes_chat_access_and_stops_turns(team, model):
    gate, removed_member = Gate(), team.member
    model.queue_steps(Completion(gate, calls=[Call("update_plan", {"steps": []})]))
    chat = removed_member.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)
    chat.send("Queued")

    assert team.admin.api.delete(get_member_path(removed_member)).status_code == 204

    assert removed_member.get("workspaces/")["results"] == []
    for path in (f"chats/{chat.id}/messages/", f"executions/{execution_id}/events/"):
        assert removed_member.api.get(path).status_code == 404
    assert removed_member.post(f"chats/{chat.id}/messages/", content="Hi").status_code == 404
    reasons_sql = "SELECT reason FROM engine_executions WHERE status <> 'running'"
    wait_for(lambda: removed_member.run_sql(reasons_sql) == [("stopped",)] * 2)
    assert len(model.requests) == 1


def test_a_superagent_is_created_and_deleted_with_its_workspace(alice, model):
    alice = alice.add_member("member", operator=True)
    alice.workspace_id = alice.post("workspaces/", name="Second", onnie_md="Hi").json()["id"]
    workspace = f"workspaces/{alice.workspace_id}/"
    [bot] = alice.get(f"{workspace}bots/")["results"]
    assert (bot["name"], bot["is_superagent"]) == ("Onnie AI", True)
    alice.create_chat().run_turn("Hi")

    assert alice.api.delete(workspace).status_code == 204

    assert alice.run_sql("SELECT FROM engine_messages") == []
    assert alice.api.get(workspace).status_code == 404


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM engine_bots",
        "UPDATE engine_bots SET is_superagent = false",
        f"UPDATE engine_bots SET workspace_id = '{uuid4()}'",
    ],
    ids=["deleted", "demoted", "moved"],
)
def test_postgres_protects_the_superagent(alice, statement):
    with pytest.raises(IntegrityError, match="keeps its Superagent"):
        alice.run_sql(f"{statement} RETURNING 1")


def test_postgres_rejects_a_second_superagent(alice):
    with (
        pytest.raises(IntegrityError, match="one_superagent"),
        open_user_transaction(alice.user.id),
    ):
        Bot.objects.create(workspace_id=alice.workspace_id, name="Rival", is_superagent=True)
