"""Steps for the tests of private projects."""

from types import SimpleNamespace
from uuid import uuid4

from tests.support.clients import Resource


def get_user_id(user_client):
    return str(user_client.user.id)


def add_project_member(actor, project, user_client):
    return actor.create(f"{project.path}members", user_id=get_user_id(user_client))


def get_status(user_client, path):
    return user_client.api.get(f"{user_client.workspace_path}/{path}").status_code


def remove_from_workspace(admin, user_client):
    admin.api.delete(f"{admin.workspace_path}/members/{user_client.member.id}/").raise_for_status()


def create_filled_project(owner, visibility="private"):
    """Create a project with one item of each kind. Every text in it contains `marker`."""
    marker = f"marker{uuid4().hex}"
    project = owner.create("projects", name=marker, visibility=visibility)
    task = owner.create("tasks", title=marker, project_id=project.id)
    import_response = owner.upload_file(
        "tables/import", f"Name\n{marker}\n".encode(), f"{marker}.csv", project_id=project.id
    )
    table = Resource(import_response.raise_for_status().json(), "tables")
    upload_response = owner.upload_file("files", marker.encode(), f"{marker}.txt", task_id=task.id)
    items = {
        "page": owner.create("pages", title=marker, body=marker, project_id=project.id),
        "table": table,
        "record": owner.create(f"{table.path}records", values={"Name": marker}),
        "task": task,
        "comment": owner.create(f"{task.path}comments", body=marker),
        "file": Resource(upload_response.raise_for_status().json(), "files"),
        "template": owner.create("templates", title=marker, project_id=project.id),
    }
    trashed_page = owner.create("pages", title=marker, project_id=project.id)
    owner.delete(trashed_page).raise_for_status()
    return SimpleNamespace(
        marker=marker,
        project=project,
        trashed=trashed_page,
        items=[project, *items.values()],
        **items,
    )
