"""The Django admin as the settings UI."""

import re

import pytest

from tests.support.clients import UserClient, post_form
from workspaces.actions.members import add_member
from workspaces.db.transactions import open_user_transaction

SECTIONS = ["workspaces/workspace", "workspaces/project", "engine/skill", "engine/bot"]
ADMIN_ONLY_SECTIONS = ["workspaces/member", "workspaces/invitation"]


def get_sections(user_client):
    return re.findall(r'href="/admin/(\w+/\w+)/"', user_client.web_client.get("/admin/").text)


def test_admin_sections_depend_on_the_role(team):
    assert sorted(get_sections(team.editor)) == sorted(SECTIONS)
    assert sorted(get_sections(team.superuser)) == sorted(SECTIONS + ADMIN_ONLY_SECTIONS)
    assert team.member.web_client.get("/admin/").status_code == 403
    assert [
        "Settings</a>" in role_client.get_html("") for role_client in (team.member, team.editor)
    ] == [False, True]


def test_a_workspace_is_hidden_from_a_user_with_the_member_role(site, alice):
    other_admin = UserClient.create_with_workspace(site)
    other_admin.patch(f"{other_admin.workspace_path}/", name="Hidden")
    project, skill = (
        other_admin.create("projects", name="Hidden"),
        other_admin.create("skills", name="Hidden"),
    )
    invitation = other_admin.create("invitations", role="admin")
    with open_user_transaction(other_admin.user.id):
        add_member(workspace=other_admin.member.workspace, user=alice.user, role="member")
    ids = [
        other_admin.workspace_id,
        project.id,
        skill.id,
        other_admin.create("bots", name="Hidden").id,
        other_admin.member.id,
        invitation.id,
    ]

    def get_main_html(path):
        return alice.web_client.get(f"/admin/{path}").text.partition("<main")[2]

    for section, object_id in zip(SECTIONS + ADMIN_ONLY_SECTIONS, ids, strict=True):
        for path in ("", "add/", f"?workspace={other_admin.workspace_id}", "?q=idde"):
            assert "Hidden" not in get_main_html(f"{section}/{path}")
            assert other_admin.user.email not in get_main_html(f"{section}/{path}")
        for path in ("change", "history", "delete"):
            assert alice.web_client.get(f"/admin/{section}/{object_id}/{path}/").status_code == 404
    autocomplete_url = (
        "/admin/autocomplete/?app_label=workspaces&model_name=project&field_name=workspace"
    )
    assert [
        option["text"] for option in alice.web_client.get(autocomplete_url).json()["results"]
    ] == ["Northwind"]
    fields = {"workspace": other_admin.workspace_id, "name": "Mine"}
    assert "valid choice" in post_form(alice.web_client, "/admin/engine/skill/add/", fields).text


@pytest.mark.parametrize("model", ["chat", "message", "execution", "change"])
def test_chats_are_not_registered_in_the_admin(team, model):
    assert team.superuser.web_client.get(f"/admin/engine/{model}/").status_code == 404


def test_a_stale_save_shows_both_versions_and_the_next_succeeds(alice):
    project = alice.create("projects", name="Apollo", onnie_md="First")
    path = f"/admin/workspaces/project/{project.id}/change/"
    alice.update(project, onnie_md="Theirs")
    fields = {"name": "Apollo", "onnie_md": "Mine\r\ntoo", "seen": project["version"]}

    html = post_form(alice.web_client, path, fields).text

    assert "was changed after you opened it" in html
    assert re.search(r"<del>.*Theirs.*</del><ins>.*Mine", html, re.DOTALL)
    assert alice.read(project)["onnie_md"] == "Theirs"
    post_form(
        alice.web_client, path, fields | {"seen": re.search(r'"seen" value="(.*?)"', html)[1]}
    )
    assert alice.read(project)["onnie_md"] == "Mine\ntoo"


def test_saving_over_a_conflict_replaces_only_the_edited_fields_and_shows_them(alice):
    skill = alice.create("skills", key="quote", name="Quote", body="First")
    path, version = f"/admin/engine/skill/{skill.id}/change/", skill["version"]
    assert f'name="opened" value="{version}"' in alice.web_client.get(path).text
    alice.update(skill, key="theirs", name="Their name")
    fields = {"key": "mine", "name": "Quote", "body": "First", "opened": version}

    html = post_form(alice.web_client, path, fields | {"seen": version}).text

    assert re.findall(r'<h3 class="muted small">(.*?)<', html) == ["Key"]
    post_form(
        alice.web_client, path, fields | {"seen": re.search(r'"seen" value="(.*?)"', html)[1]}
    )
    assert (alice.read(skill)["key"], alice.read(skill)["name"]) == ("mine", "Their name")


def test_history_lists_versions_and_reverts_to_one(alice):
    alice.patch(f"{alice.workspace_path}/", onnie_md="Good")
    original_version = alice.get(f"{alice.workspace_path}/")["version"]
    alice.patch(f"{alice.workspace_path}/", onnie_md="Bad")
    path = f"/admin/workspaces/workspace/{alice.workspace_id}/history/"

    assert "<mark>Bad</mark>" in alice.web_client.get(path).text
    post_form(alice.web_client, path, {"id": original_version})
    assert alice.get(f"{alice.workspace_path}/")["onnie_md"] == "Good"


def test_the_last_admin_cannot_be_removed(alice):
    path = f"/admin/workspaces/member/{alice.member.id}/"

    assert (
        "needs an admin" in post_form(alice.web_client, f"{path}change/", {"role": "editor"}).text
    )
    post_form(alice.web_client, f"{path}delete/", {"post": "yes"})
    assert "needs an admin" in alice.web_client.get(f"{path}delete/").text
    assert alice.list("members", "role") == ["admin"]


def test_an_admin_can_demote_themselves_or_leave_when_there_is_another(alice):
    second_admin, third_admin = alice.add_member("admin"), alice.add_member("admin")
    for user_client, action_name, fields in [
        (second_admin, "change", {"role": "member"}),
        (third_admin, "delete", {"post": "yes"}),
    ]:
        response = post_form(
            user_client.web_client,
            f"/admin/workspaces/member/{user_client.member.id}/{action_name}/",
            fields,
        )
        assert user_client.web_client.get(
            response.headers["Location"], follow_redirects=True
        ).is_success

    assert alice.list("members", "role") == ["admin", "member"]


def test_an_invitation_link_is_shown_once(alice):
    path = "/admin/workspaces/invitation/"
    post_form(alice.web_client, f"{path}add/", {"workspace": alice.workspace_id, "role": "editor"})

    assert ["/join/" in alice.web_client.get(path).text for _ in range(2)] == [True, False]
    assert alice.list("invitations", "role") == ["editor"]
