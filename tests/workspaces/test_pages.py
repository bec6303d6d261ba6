"""Pages, their references, and the trash."""

import re
from uuid import uuid4

import pytest

from tests.support.indexing import remove_indexing_limits
from tests.support.instance import wait_for
from workspaces.rendering.diff import render_diff


def test_a_stale_save_is_rejected_with_both_versions(alice):
    page = alice.create("pages", title="Plan", body="First")
    alice.add_member("member").update(page, body="Theirs")

    response = alice.update(page, body="Mine", version=page["version"])

    assert response.status_code == 409
    assert (response.json()["current"]["body"], response.json()["yours"]["body"]) == (
        "Theirs",
        "Mine",
    )
    assert alice.read(page)["body"] == "Theirs"


def test_restoring_a_version_preserves_the_replaced_version(alice):
    page = alice.create("pages", title="Plan", body="One")
    alice.update(page, body="Two")

    alice.post(
        f"{alice.workspace_path}/{page.path}versions/{page['version']}/restore/"
    ).raise_for_status()

    assert alice.list(f"{page.path}versions", "body") == ["One", "Two", "One"]


def test_a_diff_marks_changed_words_and_escapes_html():
    assert render_diff("same\n<b> new", "same\n<b> old") == (
        "<div>same\n</div><del>&lt;b&gt; <mark>old</mark>\n</del>"
        "<ins>&lt;b&gt; <mark>new</mark>\n</ins>"
    )


def test_a_page_is_limited_to_one_megabyte(alice):
    body = " ".join(f"w{number:x}" for number in range(150_000)).ljust(2**20)
    with remove_indexing_limits("words"):
        page = alice.create("pages", title="Long", body=body)

    assert alice.read(page)["body"] == body
    last_word = body.split()[-1]
    assert wait_for(lambda: alice.list("search", "id", q=last_word)) == [page.id]
    assert "at most 1 MB" in alice.update(page, body=body + "x").json()["detail"]
    assert "at most 1 MB" in alice.update(page, body=body * 5).json()["detail"]


def test_a_long_page_is_formatted(alice):
    page = alice.create("pages", title="Long", body="A line of **bold** prose. " * 8 + "\n\n")
    alice.update(page, body=page["body"] * 1500)

    assert alice.get_html(page.path).count("<strong>bold</strong>") == 12_000


@pytest.mark.parametrize("title", ["", "   ", "x" * 201, None])
def test_a_page_requires_a_title(alice, title):
    assert alice.post(f"{alice.workspace_path}/pages/", title=title).status_code == 400


def render_page_body(user_client, body):
    html = user_client.get_html(user_client.create("pages", title="Host", body=body).path)
    return re.search(r'<div class="prose">(.*?)</div>', html, re.DOTALL)[1]


def test_a_reference_shows_the_current_name(alice):
    task = alice.create("tasks", title="Old")
    [bot] = alice.list("bots", "id")
    alice.update(task, title="<b>New</b>")

    html = render_page_body(alice, f"{task.reference} [x](ref:engine_bot:{bot}) `{task.reference}`")

    assert f'href="/w/{alice.workspace_id}/{task.path}"' in html
    assert "&lt;b&gt;New&lt;/b&gt;</a>" in html
    assert "Onnie AI</a>" in html
    assert f"<code>{task.reference}</code>" in html


def test_a_reference_of_type_bot_renders_as_plain_text(alice):
    reference = f"[Helper](ref:bot:{alice.list('bots', 'id')[0]})"

    assert render_page_body(alice, reference) == f"<p>{reference}</p>\n"


def test_deleted_foreign_and_missing_references_render_identically(team):
    alice = team.superuser
    deleted_project, foreign_project = (
        alice.create("pages", title="Gone"),
        team.outsider.create("pages", title="Far"),
    )
    alice.delete(deleted_project)
    other_workspace_id = alice.post("workspaces/", name="Her other one").json()["id"]
    other_page_id = alice.post(f"workspaces/{other_workspace_id}/pages/", title="Elsewhere").json()[
        "id"
    ]

    rendered_variants = {
        render_page_body(alice, f"[Name](ref:page:{id})")
        for id in (deleted_project.id, foreign_project.id, other_page_id, uuid4())
    }

    assert len(rendered_variants) == 1
    assert "Unavailable page" in rendered_variants.pop()


def test_an_item_cannot_be_added_to_a_foreign_project(team):
    foreign_project = team.outsider.create("projects", name="Theirs")
    for collection in ("pages", "tables", "tasks", "chats"):
        response = team.admin.post(
            f"{team.admin.workspace_path}/{collection}/",
            title="T",
            name="T",
            project_id=foreign_project.id,
        )
        assert response.json() == {"detail": "project_id: This workspace has no such project."}


def test_a_project_is_trashed_and_restored_with_its_contents(alice):
    project = alice.create("projects", name="Apollo")
    first_page, second_page = (
        alice.create("pages", title=title, project_id=project.id) for title in "AB"
    )
    alice.delete(first_page)
    alice.delete(project)

    def restore_entity(entity):
        return alice.post(f"{alice.workspace_path}/trash/{entity.id}/restore/")

    assert (alice.list("pages"), alice.list("trash", "name")) == ([], ["Apollo", "A"])
    assert "“Apollo” is in the trash too" in restore_entity(second_page).json()["detail"]
    assert restore_entity(project).is_success
    assert (alice.list("pages", "title"), alice.list("trash", "name")) == (["B"], ["A"])


def test_permanent_deletion_removes_all_history(alice):
    project = alice.create("projects", name="Apollo")
    task = alice.create("tasks", title="T", project_id=project.id)
    alice.create(f"{task.path}comments", body="Said")
    alice.delete(project)

    assert alice.api.delete(f"{alice.workspace_path}/trash/{project.id}/").status_code == 204
    for table in ("tasks", "comments", "task_history", "project_history"):
        assert alice.run_sql(f"SELECT FROM workspaces_{table}") == []


def test_a_populated_workspace_can_be_deleted(alice, call_tool):
    project = alice.create("projects", name="Apollo")
    alice.create("tasks", title="T", project_id=project.id, assignee_user_id=str(alice.user.id))
    alice.create("skills", name="S")
    call_tool(alice, "create_table", name="T", columns=[{"name": "A"}], records=[{"A": "a"}])

    assert alice.api.delete(f"{alice.workspace_path}/").status_code == 204
