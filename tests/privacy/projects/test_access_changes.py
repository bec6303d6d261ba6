"""Members, visibility and moves, and what a person loses together with their access."""

import pytest

from tests.privacy.projects.steps import (
    add_project_member,
    create_filled_project,
    get_status,
    get_user_id,
    remove_from_workspace,
)
from tests.privacy.projects.test_policies import find_visible_tables


def preview_change(user_client, item, query):
    access_preview = user_client.get(
        f"{user_client.workspace_path}/{item.path}access-preview/?{query}"
    )
    return [
        {reader["user_id"] for reader in access_preview[field_name]}
        for field_name in ("gaining", "losing")
    ]


def test_members_manage_the_membership_of_a_private_project(team, private_content):
    owner, members = team.member, f"{private_content.project.path}members"
    [owner_membership] = owner.list(members)
    owner_membership_path = f"{owner.workspace_path}/{members}/{owner_membership['id']}/"
    assert owner_membership["user_id"] == get_user_id(owner)
    viewer_entry = add_project_member(
        owner, private_content.project, team.admin.add_member("viewer")
    )
    assert owner.api.delete(owner_membership_path).status_code == 409
    owner.delete(viewer_entry).raise_for_status()
    assert owner.api.delete(owner_membership_path).status_code == 409
    for user_id in (get_user_id(team.outsider), "nonsense"):
        assert owner.post(f"{owner.workspace_path}/{members}/", user_id=user_id).status_code == 400

    entry = add_project_member(owner, private_content.project, team.editor)
    assert add_project_member(owner, private_content.project, team.editor) == entry
    assert owner.api.delete(owner_membership_path).status_code == 204

    assert get_status(owner, private_content.page.path) == 404
    actions = team.editor.list(f"{private_content.project.path}access-log", "action")
    assert actions == ["left", "added", "removed", "added"]


def test_a_non_admin_cannot_set_another_users_project_to_private(team):
    project = team.editor.create("projects", name="Shared")
    members_path = f"{team.member.workspace_path}/{project.path}members/"

    assert project["visibility"] == "workspace"
    assert team.member.update(project, visibility="private").status_code == 403
    assert team.member.post(members_path, user_id=get_user_id(team.member)).status_code == 403
    assert team.editor.update(project, visibility="secret").status_code == 400


def test_a_visibility_change_is_previewed_and_applied(team):
    owner, other_user_ids = team.member, {get_user_id(team.admin), get_user_id(team.superuser)}
    content = create_filled_project(owner, "workspace")
    add_project_member(owner, content.project, team.editor)
    assert preview_change(owner, content.project, "visibility=private") == [set(), other_user_ids]

    owner.update(content.project, visibility="private").raise_for_status()
    assert find_visible_tables(team.admin, content.marker) == set()
    assert get_status(team.editor, content.page.path) == 200
    assert preview_change(owner, content.page, "project_id=") == [other_user_ids, set()]
    assert preview_change(owner, content.project, "visibility=workspace") == [other_user_ids, set()]

    team.editor.update(content.project, visibility="workspace").raise_for_status()
    assert all(get_status(team.admin, item.path) == 200 for item in content.items)
    viewer, query = team.admin.add_member("viewer"), f"project_id={content.project.id}"
    assert preview_change(viewer, content.page, query) == [set(), set()]


def test_a_task_cannot_be_assigned_to_a_user_without_access(team, private_content):
    owner, assignee = team.member, {"assignee_user_id": get_user_id(team.admin)}
    shared_task, fields = (
        owner.create("tasks", title="Shared"),
        {"project_id": private_content.project.id},
    )

    for response in (
        owner.update(private_content.task, **assignee),
        owner.update(private_content.template, **assignee),
        owner.update(shared_task, **fields, **assignee),
        owner.post(f"{owner.workspace_path}/tasks/", title="New", **fields, **assignee),
        owner.post(f"{owner.workspace_path}/templates/", title="New", **fields, **assignee),
        owner.post(
            f"{owner.workspace_path}/tasks/assign/",
            task_ids=[shared_task.id, private_content.task.id],
            **assignee,
        ),
    ):
        assert response.status_code == 400
        assert "not a member of the private project" in response.text


@pytest.mark.parametrize(
    "revocation_method", ["removal", "visibility", "move", "workspace removal"]
)
def test_access_revocation_ends_assignments_notices_and_schedules(team, revocation_method):
    owner, user_client = team.editor, team.member
    project = owner.create("projects", name="Pay")
    destination_project = owner.create("projects", name="Legal", visibility="private")
    fields = {"project_id": project.id, "assignee_user_id": get_user_id(user_client)}
    task = user_client.create("tasks", title="Review", **fields)
    template = user_client.create("templates", title="Weekly", schedule="0 9 * * 1", **fields)
    if "removal" in revocation_method:
        entry = add_project_member(owner, project, user_client)
        owner.update(project, visibility="private").raise_for_status()
    owner.create(f"{task.path}comments", body="Before")
    assert len(user_client.list("inbox")) == 1

    match revocation_method:
        case "removal":
            owner.delete(entry).raise_for_status()
        case "visibility":
            owner.update(project, visibility="private").raise_for_status()
        case "move":
            for item in (task, template):
                moved_item = (
                    owner.update(item, project_id=destination_project.id).raise_for_status().json()
                )
                assert moved_item == owner.read(item)
        case "workspace removal":
            remove_from_workspace(team.admin, user_client)
    owner.create(f"{task.path}comments", body="After")

    assert [owner.read(item)["assignee_user_id"] for item in (task, template)] == [None, None]
    scheduler_id = None if revocation_method == "workspace removal" else owner.member.id
    assert owner.run_sql("SELECT scheduler_id FROM workspaces_templates") == [(scheduler_id,)]
    if revocation_method != "workspace removal":
        for private_project in (project, destination_project):
            add_project_member(owner, private_project, user_client)
        assert user_client.list("inbox") == []


def test_an_admin_can_claim_a_project_whose_last_member_left(team, private_content):
    admin, path = (
        team.admin,
        f"{team.admin.workspace_path}/orphaned-projects/{private_content.project.id}/",
    )
    remove_from_workspace(admin, team.member)

    assert admin.list("orphaned-projects") == [{"id": private_content.project.id}]
    assert admin.list("inbox", "reason") == team.superuser.list("inbox", "reason") == ["orphaned"]
    assert find_visible_tables(admin, private_content.marker) == set()
    assert get_status(team.editor, "orphaned-projects/") == 403
    assert team.editor.post(f"{path}take-over/").status_code == 403

    admin.post(f"{path}take-over/").raise_for_status()

    assert admin.read(private_content.page)["title"] == private_content.marker
    event = admin.list(f"{private_content.project.path}access-log")[0]
    assert (event["action"], event["actor_id"]) == ("took_over", get_user_id(admin))
    assert admin.run_sql("DELETE FROM workspaces_access_events RETURNING 1") == []
    assert team.superuser.list("inbox") == []
    assert team.superuser.post(f"{path}take-over/").status_code == 404


def test_an_admin_deletes_a_project_whose_last_member_deleted_their_account(team, private_content):
    admin = team.admin
    team.member.api.delete(f"me/?email={team.member.user.email}").raise_for_status()

    path = f"{admin.workspace_path}/orphaned-projects/{private_content.project.id}/"
    assert admin.api.delete(path).status_code == 204

    assert admin.list("orphaned-projects") == admin.list("inbox") == []
    assert find_visible_tables(admin, private_content.marker, private_content.project.id) == set()


def test_text_outside_a_private_project_stores_none_of_its_names(team):
    owner = team.editor
    project = owner.create("projects", name="Pay")
    page = owner.create("pages", title="Axolotl", project_id=project.id)
    text, redacted_text = (f"See [{name}](ref:page:{page.id})." for name in ("Axolotl", "page"))
    project_page = owner.create("pages", title="Inside", body=text, project_id=project.id)
    pre_move_page = owner.create("pages", title="Earlier", body=text)
    task = owner.create("tasks", title="Shared", description=text)
    owner.create(f"{task.path}comments", body=text)

    owner.update(project, visibility="private").raise_for_status()
    post_move_page = owner.create("pages", title="Later", body=text)
    owner.patch(f"{owner.workspace_path}/", onnie_md=text).raise_for_status()
    assert [
        owner.read(linking_page)["body"]
        for linking_page in (project_page, pre_move_page, post_move_page)
    ] == [text, *[redacted_text] * 2]
    owner.update(project_page, project_id=None).raise_for_status()

    assert find_visible_tables(team.admin, "Axolotl", "axolotl") == set()
    assert "Axolotl" in owner.get_html(post_move_page.path)
    assert "Unavailable page" in team.admin.get_html(post_move_page.path)


def test_a_file_moved_out_of_its_tasks_project_is_detached(team, private_content):
    moved_item = team.member.update(private_content.file, project_id=None).raise_for_status().json()

    assert (moved_item["project_id"], moved_item["task_id"]) == (None, None)
    assert team.admin.list("files", "id") == [private_content.file.id]


def test_deleting_a_bot_unassigns_its_hidden_tasks(team, private_content):
    bot = team.admin.create("bots", name="Clerk", accept_delegated_work=True)
    fields = {"assignee_bot_id": bot.id, "status": "needs_input"}
    team.member.update(private_content.task, **fields).raise_for_status()

    team.admin.delete(bot).raise_for_status()

    assert team.member.read(private_content.task)["assignee_bot_id"] is None
    assert team.member.list("inbox", "reason") == ["unassigned"]
