import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from django.db import ProgrammingError

from tests.support.clients import PASSWORD, create_http_client, generate_email, post_form
from workspaces.db.transactions import open_user_transaction
from workspaces.models import AuditEntry


def list_entries(admin, *fields, **filters):
    """Return `fields` of each entry, oldest first."""
    rows = admin.list("audit-log", **filters)
    return [tuple(row[name] for name in fields) for row in reversed(rows)]


def export_log(admin, query=""):
    return admin.api.get(f"{admin.workspace_path}/audit-log/export/?{query}").raise_for_status()


def test_a_members_entries_persist_after_account_deletion(site, alice):
    client, email, admin_email = create_http_client(site), generate_email(), alice.user.email
    alice.delete(alice.create("invitations", role="admin"))
    link = alice.create("invitations", role="viewer")["url"]
    post_form(client, link, {"name": "Vera", "email": email, "password": PASSWORD})
    for login, password in [(email.upper(), "wrong"), (generate_email(), "x"), (email, PASSWORD)]:
        post_form(create_http_client(site), "/login/", {"login": login, "password": password})
    member_path = f"{alice.workspace_path}/members/{alice.list('members', 'id')[1]}/"
    for role in ("editor", "editor", "owner"):
        alice.patch(member_path, role=role)
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    token = client.post("/api/v1/tokens/", json={"name": "For Project Falcon"}).json()
    client.delete(f"/api/v1/tokens/{token['id']}/")
    client.delete("/api/v1/me/", params={"email": email}).raise_for_status()

    assert list_entries(alice, "actor", "action", "details")[2:] == [
        (admin_email, "invitation.created", f"admin, invited by {admin_email}"),
        (admin_email, "invitation.revoked", f"admin, invited by {admin_email}"),
        (admin_email, "invitation.created", f"viewer, invited by {admin_email}"),
        (email, "invitation.accepted", f"viewer, invited by {admin_email}"),
        (email, "sign_in.succeeded", "invitation"),
        (email, "sign_in.failed", "password"),
        (email, "sign_in.succeeded", "password"),
        (admin_email, "member.role_changed", "viewer → editor"),
        (email, "token.created", f"token {token['id'][:8]}"),
        (email, "token.revoked", f"token {token['id'][:8]}"),
        (email, "member.left", "editor"),
    ]
    text = export_log(alice).text
    assert not any(secret in text for secret in ("Falcon", token["token"], link.split("/")[-2]))


def test_changes_to_bots_are_recorded_from_every_interface(alice, call_tool):
    bot = alice.create("bots", name="=Clerk", onnie_md="Axolotl instructions")
    alice.update(bot, onnie_md="Axolotl again", is_active=False, allowed_tools=["axolotl"])
    history_path = f"/admin/engine/bot/{bot.id}/history/"
    post_form(alice.web_client, history_path, {"id": bot["version"]})
    alice.delete(bot)
    alice.post(f"{alice.workspace_path}/trash/{bot.id}/restore/")
    create_result = call_tool(alice, "create_bot", name="Axolotl bot", onnie_md="Axolotl")
    assert list_entries(alice, "target", "via_bot")[-1] == ("Axolotl bot", "Onnie AI")
    create_result.undo_execution().raise_for_status()
    alice.delete(bot)
    alice.api.delete(f"{alice.workspace_path}/trash/{bot.id}/")

    entries = list_entries(alice, "action", "target", "via_bot", "details")
    assert [entry for entry in entries if entry[0].startswith("bot.")] == [
        ("bot.created", "=Clerk", None, ""),
        ("bot.updated", "=Clerk", None, "is_active: false, allowed_tools: 1, onnie_md"),
        ("bot.updated", "=Clerk", None, "is_active: true, allowed_tools: all, onnie_md"),
        ("bot.trashed", "=Clerk", None, ""),
        ("bot.restored", "=Clerk", None, ""),
        ("bot.created", "a deleted bot", "Onnie AI", ""),
        ("bot.deleted", "a deleted bot", None, "Undo"),
        ("bot.trashed", "=Clerk", None, ""),
        ("bot.deleted", "=Clerk", None, ""),
    ]
    text = export_log(alice).content.decode("utf-8-sig")
    assert not any(private_text in text for private_text in ("xolotl", create_result.chat.id))
    rows = list(csv.DictReader(io.StringIO(text)))
    latest_entry = alice.list("audit-log")[0]
    assert len(rows) == len(entries)
    assert rows[0] == {name: value or "" for name, value in latest_entry.items()} | {
        "target": "'=Clerk"
    }


def test_only_admins_read_the_log_and_it_is_immutable(team):
    path = f"{team.admin.workspace_path}/audit-log/"
    for user_client, status in [(team.editor, 403), (team.outsider, 404)]:
        for url in (f"/api/v1/{path}", f"/api/v1/{path}export/", path.replace("workspaces", "/w")):
            assert user_client.web_client.get(url).status_code == status
    assert team.editor.run_sql("SELECT FROM workspaces_audit_entries") == []
    for statement in ("UPDATE {} SET details = ''", "DELETE FROM {}"):
        sql = f"{statement.format('workspaces_audit_entries')} RETURNING 1"
        assert team.admin.run_sql(sql) == []
    with (
        pytest.raises(ProgrammingError, match="row-level security"),
        open_user_transaction(team.editor.user.id),
    ):
        AuditEntry.objects.create(workspace_id=team.admin.workspace_id, actor_id=team.admin.user.id)


def test_the_log_is_filtered_and_paginated(alice):
    start_time = datetime(2020, 3, 1, 14, tzinfo=UTC)
    with open_user_transaction(alice.user.id):
        AuditEntry.objects.bulk_create(
            AuditEntry(
                workspace_id=alice.workspace_id,
                created_at=start_time + timedelta(hours=index // 20),
                actor_id=alice.user.id,
                actor="former@example.com",
                action="sign_in.failed" if index % 2 else "sign_in.succeeded",
            )
            for index in range(60)
        )
    assert len(alice.list("audit-log", actor="Former@example.com", action="sign_in.failed")) == 30
    assert len(alice.list("audit-log", since="2020-03-01T16:00:00Z", until="2020-03-01")) == 20
    alice.patch("me/", time_zone="Asia/Tokyo")  # 15:00 UTC is midnight there.
    assert len(alice.list("audit-log", since="2020-03-02", until="2020-03-02")) == 40
    assert len(export_log(alice, "until=2020-03-01&actor=").text.splitlines()) == 1 + 20

    ids, url = [], f"{alice.workspace_path}/audit-log/?limit=25"
    expected_ids = alice.list("audit-log", "id")
    while url:
        result = alice.get(url)
        ids, url = ids + [row["id"] for row in result["results"]], result["next"]
        alice.create("invitations", role="member")  # A new entry must not shift the pages.
    assert ids == expected_ids
    first_page = alice.get_html("audit-log/?actor=former@example.com&action=&since=")
    assert first_page.count("<li>") == 50
    assert f"before={expected_ids[51]}" in first_page
    assert alice.get_html(f"audit-log/?before={expected_ids[51]}").count("<li>") == 10
    for query in ("since=soon", "since=0001-01-01", "action=x", "before=1", "actor=%00"):
        for root_path in (f"/api/v1/{alice.workspace_path}", f"/w/{alice.workspace_id}"):
            assert alice.web_client.get(f"{root_path}/audit-log/?{query}").status_code == 400
