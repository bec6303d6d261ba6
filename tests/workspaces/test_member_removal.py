import io
import json
import zipfile

from engine.actions.workspaces import provision_workspace
from tests.engine.integrations.documents import attach_file
from tests.onnie.supervisor.probes import run_query
from workspaces.db.transactions import open_user_transaction


def test_a_removed_members_tasks_and_schedules_are_reassigned_to_the_admin(team):
    admin, removed_member = team.admin, team.member
    task = removed_member.create(
        "tasks", title="Mine", assignee_user_id=str(removed_member.user.id)
    )
    weekly_template = removed_member.create(
        "templates", title="Weekly", schedule="0 9 * * 1", assignee_user_id=task["assignee_user_id"]
    )

    admin.api.delete(
        f"{admin.workspace_path}/members/{removed_member.member.id}/"
    ).raise_for_status()

    assert {admin.read(entity)["assignee_user_id"] for entity in (task, weekly_template)} == {
        str(admin.user.id)
    }
    assert admin.run_sql("SELECT scheduler_id FROM workspaces_templates") == [(admin.member.id,)]


def test_a_user_can_export_their_data_and_delete_their_account(site, team, model):
    removed_member, chat = team.member, team.member.create_chat()
    attach_file(chat, "Plan.txt", b"Axolotl file")
    chat.run_turn("Axolotl words")
    removed_member.create("memories", content="Axolotl memory", scope="user")
    removed_member.create("memories", content="The lift is slow.")
    task = removed_member.create("tasks", title="Stays")
    removed_member.create(f"{task.path}comments", body="Stays too")
    with open_user_transaction(removed_member.user.id):
        provision_workspace(user=removed_member.user, name="Axolotl club")

    export_archive = zipfile.ZipFile(io.BytesIO(removed_member.api.get("me/export/").content))
    assert (
        json.loads(export_archive.read(f"chats/{chat.id}.json"))["messages"][0]["content"]
        == "Axolotl words"
    )
    assert [b"Axolotl" in export_archive.read(name) for name in export_archive.namelist()] == [
        True
    ] * 3
    assert b"xolotl" not in team.admin.api.get("me/export/").content

    assert removed_member.api.delete("me/?email=wrong@example.com").status_code == 400
    assert removed_member.api.delete(f"me/?email={removed_member.user.email}").status_code == 204

    assert removed_member.api.get("me/").status_code == 401
    for table in (
        "engine_messages",
        "engine_chat_files",
        "engine_memory",
        "engine_memory_terms",
        "engine_memory_sketches",
        "workspaces_users",
    ):
        count_sql = (
            f"SELECT count(*) FROM {table} AS each WHERE each::text ~ '{removed_member.user.id}'"
        )
        assert run_query(site.data_directory.owner_url, count_sql) == [(0,)]
    assert team.admin.update(task, status="done").is_success
    assert "former member" in team.admin.get_html(task.path)
    assert len(team.admin.list("memories")) == 1
    assert team.admin.get(f"{team.admin.workspace_path}/usage/")["input_tokens"] == 100


def test_the_last_admin_of_a_team_cannot_delete_their_account(alice):
    alice.add_member("member")

    response = alice.api.delete(f"me/?email={alice.user.email}")

    assert (response.status_code, "Northwind needs an admin" in response.text) == (409, True)
