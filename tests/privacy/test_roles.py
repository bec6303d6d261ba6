"""Role × action × interface. A write either takes effect or leaves everything as it was."""

from dataclasses import dataclass
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.browser import log_in, open_browser_page
from tests.support.clients import UserClient, post_form

ROLES = ["member", "editor", "admin", "outsider"]
MEMBER_ROLES, EDITOR_ROLES, ADMIN_ROLES = ROLES[:3], ROLES[1:3], ROLES[2:3]


@dataclass
class RoleAction:
    """A write through each interface. Its effect is visible at the API path `read_path`."""

    allowed_roles: list
    read_path: str
    api: tuple  # Method, path and fields.
    page: tuple = ()  # Path, a button that opens a dialog, a field to fill, the button to press.
    admin: tuple = ()  # Path and fields.
    tool: tuple = ()  # Name and arguments.


ACTIONS = {
    "create a project": RoleAction(
        MEMBER_ROLES,
        "projects/",
        api=("POST", "projects/", {"name": "{new}"}),
        page=("projects/", "New project", "Name the new project", "Create"),
        admin=("workspaces/project/add/", {"workspace": "{workspace}", "name": "{new}"}),
        tool=("create_project", {"name": "{new}"}),
    ),
    "create a page": RoleAction(
        MEMBER_ROLES,
        "pages/",
        api=("POST", "pages/", {"title": "{new}"}),
        page=("pages/new/", None, "Title", "Save"),
        tool=("create_page", {"title": "{new}", "body": "", "project_id": "{project}"}),
    ),
    "change a page": RoleAction(
        MEMBER_ROLES,
        "pages/",
        api=("PATCH", "pages/{page}/", {"body": "{new}"}),
        page=("pages/{page}/edit/", None, "Text", "Save"),
        tool=("update_page", {"page_id": "{page}", "body": "{new}"}),
    ),
    "create a table": RoleAction(
        MEMBER_ROLES,
        "tables/",
        api=("POST", "tables/", {"name": "{new}"}),
        page=("tables/new/", None, "Name", "Save"),
        tool=("create_table", {"name": "{new}", "columns": [], "project_id": "{project}"}),
    ),
    "write records": RoleAction(
        MEMBER_ROLES,
        "tables/{table}/records/",
        api=("POST", "tables/{table}/records/", {"values": {"A": "{new}"}}),
        page=("tables/{table}/", None, None, "Add row"),
        tool=("write_records", {"table_id": "{table}", "records": [{"A": "{new}"}]}),
    ),
    "create a Task": RoleAction(
        MEMBER_ROLES,
        "tasks/",
        api=("POST", "tasks/", {"title": "{new}"}),
        page=("tasks/new/", None, "Title", "Save"),
        tool=("create_task", {"title": "{new}", "project_id": "{project}"}),
    ),
    "change a Task": RoleAction(
        MEMBER_ROLES,
        "tasks/",
        api=("PATCH", "tasks/{task}/", {"title": "{new}"}),
        page=("tasks/{task}/edit/", None, "Title", "Save"),
        tool=("update_task", {"task_id": "{task}", "title": "{new}"}),
    ),
    "comment": RoleAction(
        MEMBER_ROLES,
        "tasks/{task}/comments/",
        api=("POST", "tasks/{task}/comments/", {"body": "{new}"}),
        page=("tasks/{task}/", None, "Comment", "Comment"),
        tool=("comment_on_task", {"task_id": "{task}", "body": "{new}"}),
    ),
    "delete a project": RoleAction(
        MEMBER_ROLES,
        "projects/",
        api=("DELETE", "projects/{project}/", {}),
        page=("projects/{project}/", None, None, "Delete"),
        admin=("workspaces/project/{project}/delete/", {"post": "yes"}),
    ),
    "restore": RoleAction(
        MEMBER_ROLES,
        "trash/",
        api=("POST", "trash/{trashed}/restore/", {}),
        page=("trash/", None, None, "Restore"),
    ),
    "delete for good": RoleAction(
        EDITOR_ROLES,
        "trash/",
        api=("DELETE", "trash/{trashed}/", {}),
        page=("trash/", "Delete", None, "Delete"),
    ),
    "set the workspace's context": RoleAction(
        EDITOR_ROLES,
        "",
        api=("PATCH", "", {"onnie_md": "{new}"}),
        admin=(
            "workspaces/workspace/{workspace}/change/",
            {"name": "Northwind", "onnie_md": "{new}"},
        ),
        tool=("set_workspace_md", {"markdown": "{new}"}),
    ),
    "set a project's context": RoleAction(
        EDITOR_ROLES,
        "projects/",
        api=("PATCH", "projects/{project}/", {"onnie_md": "{new}"}),
        admin=("workspaces/project/{project}/change/", {"name": "P", "onnie_md": "{new}"}),
        tool=("set_project_md", {"project_id": "{project}", "markdown": "{new}"}),
    ),
    "create a project with a context": RoleAction(
        EDITOR_ROLES, "projects/", api=("POST", "projects/", {"name": "P", "onnie_md": "{new}"})
    ),
    "create a skill": RoleAction(
        EDITOR_ROLES,
        "skills/",
        api=("POST", "skills/", {"name": "{new}"}),
        admin=("engine/skill/add/", {"workspace": "{workspace}", "name": "{new}"}),
    ),
    "change a skill": RoleAction(
        EDITOR_ROLES,
        "skills/",
        api=("PATCH", "skills/{skill}/", {"body": "{new}"}),
        admin=("engine/skill/{skill}/change/", {"name": "S", "body": "{new}"}),
    ),
    "delete a skill": RoleAction(
        EDITOR_ROLES,
        "skills/",
        api=("DELETE", "skills/{skill}/", {}),
        admin=("engine/skill/{skill}/delete/", {"post": "yes"}),
    ),
    "create a bot": RoleAction(
        EDITOR_ROLES,
        "bots/",
        api=("POST", "bots/", {"name": "{new}"}),
        admin=(
            "engine/bot/add/",
            {"workspace": "{workspace}", "name": "{new}", "default_model_variant": "high"},
        ),
    ),
    "change a bot": RoleAction(
        EDITOR_ROLES,
        "bots/",
        api=("PATCH", "bots/{bot}/", {"name": "{new}"}),
        admin=("engine/bot/{bot}/change/", {"name": "{new}", "default_model_variant": "high"}),
        tool=("update_bot", {"bot_id": "{bot}", "name": "{new}"}),
    ),
    "delete a bot": RoleAction(
        EDITOR_ROLES,
        "bots/",
        api=("DELETE", "bots/{bot}/", {}),
        admin=("engine/bot/{bot}/delete/", {"post": "yes"}),
    ),
    "create a template": RoleAction(
        MEMBER_ROLES,
        "templates/",
        api=("POST", "templates/", {"title": "{new}"}),
        page=("templates/new/", None, "Title", "Save"),
    ),
    "rename the workspace": RoleAction(
        ADMIN_ROLES,
        "",
        api=("PATCH", "", {"name": "{new}"}),
        page=("members/", None, "Workspace name", "Rename"),
        admin=("workspaces/workspace/{workspace}/change/", {"name": "{new}", "onnie_md": ""}),
    ),
    "invite": RoleAction(
        ADMIN_ROLES,
        "invitations/",
        api=("POST", "invitations/", {"role": "member"}),
        admin=("workspaces/invitation/add/", {"workspace": "{workspace}", "role": "member"}),
    ),
    "change a role": RoleAction(
        ADMIN_ROLES,
        "members/",
        api=("PATCH", "members/{teammate}/", {"role": "editor"}),
        admin=("workspaces/member/{teammate}/change/", {"role": "editor"}),
    ),
}
INTERFACES = ["page", "api", "admin", "tool"]


def format_template(template, placeholders):
    if isinstance(template, dict):
        return {
            field_name: format_template(value, placeholders)
            for field_name, value in template.items()
        }
    if isinstance(template, list | tuple):
        return [format_template(value, placeholders) for value in template]
    return template and template.format_map(placeholders)


@pytest.fixture(scope="module")
def role_setup(site):
    admin = UserClient.create_with_workspace(site)
    users_by_role = {role: admin.add_member(role) for role in ("member", "editor")}
    users_by_role |= {"admin": admin, "outsider": UserClient.create_with_workspace(site)}
    return SimpleNamespace(
        clients_by_role=users_by_role, teammate=admin.add_member("member").member
    )


def prepare_workspace(role_setup):
    """Reset the workspace to the same state for each attempt, and return the placeholder values."""
    admin = role_setup.clients_by_role["admin"]
    admin.patch(f"{admin.workspace_path}/", name="Northwind", onnie_md="")
    admin.patch(f"{admin.workspace_path}/members/{role_setup.teammate.id}/", role="member")
    admin.delete(trashed_page := admin.create("pages", title="Trashed"))
    return {
        "new": f"new{uuid4().hex}",
        "workspace": admin.workspace_id,
        "teammate": role_setup.teammate.id,
        "trashed": trashed_page.id,
        "project": admin.create("projects", name="P").id,
        "page": admin.create("pages", title="P").id,
        "table": admin.create("tables", name="T", columns=[{"name": "A"}]).id,
        "task": admin.create("tasks", title="T").id,
        "bot": admin.create("bots", name="B").id,
        "skill": admin.create("skills", name="S", key=uuid4().hex).id,
    }


def perform_browser_action(page, user_client, placeholders, path, dialog_button, label, button):
    if not log_in(page, user_client).goto(f"/w/{placeholders['workspace']}/{path}").ok:
        return
    main_region = page.get_by_role("main")
    if not main_region.get_by_role("button", name=dialog_button or button).count():
        return
    if dialog_button:
        main_region.get_by_role("button", name=dialog_button, exact=True).first.click()
    scope = page.get_by_role("dialog") if dialog_button else main_region
    if label:
        scope.get_by_role("textbox", name=label, exact=True).fill(placeholders["new"])
    with page.expect_response(lambda response: response.request.method != "GET"):
        scope.get_by_role("button", name=button, exact=True).first.click()


@pytest.mark.parametrize(
    ("name", "interface"),
    [
        (name, interface)
        for name, action in ACTIONS.items()
        for interface in INTERFACES
        if getattr(action, interface)
    ],
)
def test_role_permissions_match_on_every_interface(role_setup, browser, call_tool, name, interface):
    action, admin, successful_roles = ACTIONS[name], role_setup.clients_by_role["admin"], []
    for role, user_client in role_setup.clients_by_role.items():
        placeholders = prepare_workspace(role_setup)
        steps = format_template(getattr(action, interface), placeholders)
        observed_path = (
            f"{admin.workspace_path}/{format_template(action.read_path, placeholders)}?limit=1000"
        )
        initial_state = admin.get(observed_path)
        match interface:
            case "page":
                with open_browser_page(browser, admin.site.url) as page:
                    perform_browser_action(page, user_client, placeholders, *steps)
            case "api":
                method, path, fields = steps
                status = user_client.api.request(
                    method, f"{admin.workspace_path}/{path}", json=fields
                ).status_code
                assert role in action.allowed_roles or status == (
                    404 if role == "outsider" else 403
                )
            case "admin":
                home_path = f"/w/{user_client.workspace_id}/"
                assert (
                    post_form(
                        user_client.web_client, f"/admin/{steps[0]}", steps[1], form_path=home_path
                    ).status_code
                    < 500
                )
            case "tool":
                call_tool(user_client, steps[0], **steps[1])
        if admin.get(observed_path) != initial_state:
            successful_roles.append(role)

    # Members have no access to the Django admin, even for actions that their role allows.
    assert successful_roles == [
        allowed_role
        for allowed_role in action.allowed_roles
        if (interface, allowed_role) != ("admin", "member")
    ]


READ_TOOL_ARGUMENTS = {
    "explore_page": {"page_id": "{page}"},
    "explore_table": {"table_id": "{table}"},
    "explore_records": {"table_id": "{table}"},
    "explore_tasks": {"task_id": "{task}"},
    "explore_workspace": {"project_id": "{project}"},
}


def test_read_access_is_granted_to_members_and_denied_to_non_members(role_setup, call_tool):
    placeholders, member, outsider = (
        prepare_workspace(role_setup),
        role_setup.clients_by_role["member"],
        role_setup.clients_by_role["outsider"],
    )
    paths = [f"{kind}s/{placeholders[kind]}/" for kind in ("project", "page", "table", "task")]
    for path in [*paths, "pages/", "trash/", "inbox/", "search/?q=p"]:
        for root_path in (f"/w/{placeholders['workspace']}/", f"/api/v1/{member.workspace_path}/"):
            assert [
                role_client.web_client.get(root_path + path).status_code
                for role_client in (member, outsider)
            ] == [
                200,
                404,
            ]
    for path in paths:  # The ids do not resolve under the outsider's own workspace either.
        assert outsider.api.get(f"{outsider.workspace_path}/{path}").status_code == 404
    for tool, arguments in READ_TOOL_ARGUMENTS.items():
        assert "(ref:" in call_tool(member, tool, **format_template(arguments, placeholders)).text
        assert call_tool(
            outsider, tool, **format_template(arguments, placeholders)
        ).text.startswith("Error: not found")
