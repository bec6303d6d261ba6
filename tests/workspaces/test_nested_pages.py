"""Subpages: moving, trash, Undo, private projects, backlinks and the tools."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from django.db import IntegrityError

from tests.engine.executions.steps import get_request
from tests.support.scripted_model import Call, Completion
from workspaces.actions.pages import create_page, update_page
from workspaces.actions.undo import revert_writes
from workspaces.actions.writes import record_writes
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Page
from workspaces.models.projects import MAX_PAGE_DEPTH


def create_chain(user_client, titles, **root_fields):
    """Create a page per title, each a subpage of the one before."""
    pages = [user_client.create("pages", title=titles[0], **root_fields)]
    for title in titles[1:]:
        pages.append(user_client.create("pages", title=title, parent_id=pages[-1].id))
    return pages


def get_locations(user_client):
    rows = user_client.list("pages")
    return {row["title"]: (row["parent_id"], row["project_id"]) for row in rows}


def restore_page(user_client, page):
    return user_client.post(f"{user_client.workspace_path}/trash/{page.id}/restore/")


def test_the_list_filters_by_parent(alice):
    root, _, _ = create_chain(alice, "ABC")

    assert alice.list("pages", "title", parent_id=root.id) == ["B"]
    assert alice.list("pages", "title", parent_id="null") == ["A"]


def test_a_subtree_is_always_in_one_project(alice):
    source, target = (alice.create("projects", name=name) for name in ("Source", "Target"))
    root, child, grandchild = create_chain(alice, "ABC", project_id=source.id)
    other_root = alice.create("pages", title="D", project_id=target.id)
    assert grandchild["project_id"] == source.id

    alice.update(root, parent_id=other_root.id).raise_for_status()
    assert set(alice.list("pages", "project_id")) == {target.id}

    response = alice.update(child, parent_id=root.id, project_id=source.id)
    assert (response.status_code, "project of its parent" in response.text) == (400, True)
    alice.update(child, project_id=None).raise_for_status()
    assert get_locations(alice) == {
        "A": (other_root.id, target.id),
        "B": (None, None),
        "C": (child.id, None),
        "D": (None, target.id),
    }


def test_a_cycle_is_rejected_also_under_concurrency(alice):
    root, _, grandchild = create_chain(alice, "ABC")
    for parent in (root, grandchild):
        assert "into itself" in alice.update(root, parent_id=parent.id).json()["detail"]
    other_root, other_child = create_chain(alice, "DE")

    with ThreadPoolExecutor() as executor:
        with open_user_transaction(alice.user.id):
            update_page(actor=alice.member, page_id=root.id, parent_id=other_child.id)
            future = executor.submit(alice.update, other_root, parent_id=grandchild.id)
            with pytest.raises(TimeoutError):
                future.result(timeout=0.3)

        assert "into itself" in future.result().json()["detail"]


def test_the_depth_limit_counts_the_moved_subtree_and_its_trash(alice):
    pages = [Page(workspace_id=alice.workspace_id, title="Level") for _ in range(MAX_PAGE_DEPTH)]
    for index in range(1, MAX_PAGE_DEPTH):
        pages[index].parent = pages[index - 1]
    with open_user_transaction(alice.user.id):
        ids = [str(page.id) for page in Page.objects.bulk_create(pages)]
    root, child = create_chain(alice, "AB")
    alice.delete(child)

    responses = [
        alice.post(f"{alice.workspace_path}/pages/", title="Too deep", parent_id=ids[-1]),
        alice.update(root, parent_id=ids[-2]),
    ]

    assert all("at most 32 levels" in response.json()["detail"] for response in responses)
    assert alice.update(root, parent_id=ids[-3]).status_code == 200


def test_a_subtree_is_trashed_restored_and_purged_as_one(alice):
    root, child, grandchild = create_chain(alice, "ABC")
    alice.delete(alice.create("pages", title="Earlier", parent_id=child.id))

    alice.delete(root)
    assert (alice.list("pages"), alice.list("trash", "name")) == ([], ["A", "Earlier"])
    assert "parent page “B” is in the trash" in restore_page(alice, grandchild).json()["detail"]
    response = alice.post(f"{alice.workspace_path}/pages/", title="Late", parent_id=child.id)
    assert response.status_code == 400

    restore_page(alice, root).raise_for_status()
    assert (alice.list("pages", "title"), alice.list("trash", "name")) == ([*"ABC"], ["Earlier"])

    alice.delete(child)
    alice.api.delete(f"{alice.workspace_path}/trash/{child.id}/").raise_for_status()
    for table in ("workspaces_pages", "workspaces_page_history"):
        assert alice.run_sql(f"SELECT title FROM {table}") == [("A",)]


def test_a_move_into_a_private_project_hides_the_subtree(alice, bob):
    project = alice.create("projects", name="Hiring", visibility="private")
    private_page = alice.create("pages", title="Offers", project_id=project.id)
    root, _, grandchild = create_chain(alice, "ABC")
    linking_page = bob.create("pages", title="Index", body=grandchild.reference)
    path = f"{alice.workspace_path}/{root.path}access-preview/?parent_id={private_page.id}"

    preview = alice.get(path)
    alice.update(root, parent_id=private_page.id).raise_for_status()

    assert ([row["name"] for row in preview["losing"]], preview["subpage_count"]) == (["Second"], 2)
    assert bob.list("pages", "title") == ["Index"]
    assert bob.read(linking_page)["body"] == f"[page](ref:page:{grandchild.id})"
    for parent_id in (private_page.id, uuid4()):
        with pytest.raises(IntegrityError, match="parent_in_same_project"):
            bob.run_sql("UPDATE workspaces_pages SET parent_id = %s RETURNING id", parent_id)


def test_backlinks_contain_only_readable_items_that_link_to_the_page(alice, bob):
    page = alice.create("pages", title="Target")
    project = alice.create("projects", name="Hiring", visibility="private")
    alice.update(page, body=page.reference)
    alice.create("tasks", title="Task", description=f"[a](ref:page:{page.id.upper()}#setup)")
    alice.create("pages", title="Private", body=page.reference, project_id=project.id)
    alice.delete(alice.create("pages", title="Trashed", body=page.reference))
    alice.update(alice.create("pages", title="Edited", body=page.reference), body="ref:page:x")
    with open_user_transaction(alice.user.id):
        url = f"{alice.site.url}/w/{alice.workspace_id}/{page.path}"
        Page.objects.bulk_create([Page(workspace_id=alice.workspace_id, title="Bulk", body=url)])
    path = f"{page.path}backlinks"

    assert alice.list(path, "name") == ["Bulk", "Private", "Task"]
    assert alice.list(path, "name", offset=1, limit=1) == ["Private"]
    assert bob.list(path, "type") == ["page", "task"]


def test_tools_create_describe_and_move_a_subpage(alice, call_tool):
    project = alice.create("projects", name="Plans")
    private_project = alice.create("projects", name="Hiring", visibility="private")
    root, child = create_chain(alice, ["Root", "Child"])
    alice.create("tasks", title="Review", description=child.reference)
    alice.create("pages", title="Offer", body=child.reference, project_id=private_project.id)
    chat = alice.create_chat(project_id=project.id)

    call_tool(alice, "create_page", chat=chat, title="Leaf", body="", parent_id=child.id)
    text = call_tool(alice, "explore_page", page_id=child.id).text
    move_result = call_tool(alice, "update_page", page_id=child.id, parent_id="none")

    for expected in ("Parents: [Root]", "Subpages: [Leaf]", "Backlinks: [Review]"):
        assert expected in text
    assert "Offer" not in text
    assert alice.read(child)["parent_id"] is None
    move_result.undo_execution().raise_for_status()
    assert alice.read(child)["parent_id"] == root.id


def test_the_approval_of_a_move_counts_the_subpages(alice, bob, model):
    project = alice.create("projects", name="Hiring", visibility="private")
    root, _, _ = create_chain(alice, "ABC", project_id=project.id)
    shared_page, chat = alice.create("pages", title="Shared"), alice.create_chat()
    move_call = Call("update_page", {"page_id": root.id, "parent_id": shared_page.id})
    model.queue_steps(move_call, Completion("Moved."))

    request = get_request(chat, chat.run_turn("Go"))

    assert request["question"] == (
        "Move “A” with its 2 subpages out of its project, and give access to Second?"
    )
    assert bob.list("pages", "title") == ["Shared"]


def test_undo_reverts_creations_and_moves_that_depend_on_each_other(alice, bob):
    project, actor = alice.create("projects", name="Hiring", visibility="private"), alice.member
    _, child, grandchild = create_chain(alice, "ABC")
    initial_locations = get_locations(alice)

    with open_user_transaction(alice.user.id):
        with record_writes() as writes:
            new_root = create_page(actor=actor, title="D", project_id=project.id)
            new_child = create_page(actor=actor, title="E", parent_id=new_root.id)
            update_page(actor=actor, page_id=child.id, parent_id=new_child.id)
            update_page(actor=actor, page_id=grandchild.id, body="Edited")
            create_page(actor=actor, title="F", parent_id=grandchild.id)
        revert_writes(actor=actor, writes=writes)

    assert get_locations(bob) == get_locations(alice) == initial_locations


def test_undo_rejects_losing_a_subpage_or_forming_a_cycle(alice, call_tool):
    creation_result = call_tool(alice, "create_page", title="Draft", body="")
    alice.create("pages", title="Added", parent_id=creation_result.id)
    root, child = create_chain(alice, "AB")
    move_result = call_tool(alice, "update_page", page_id=child.id, parent_id="none")
    alice.update(root, parent_id=child.id).raise_for_status()

    assert "has subpages that were added since" in creation_result.undo_execution().json()["detail"]
    assert "has been moved or deleted since" in move_result.undo_execution().json()["detail"]


def test_undo_rejects_disclosing_a_descendant_that_was_written_in_private(alice, bob):
    project = alice.create("projects", name="Hiring", visibility="private")
    root, _, grandchild = create_chain(alice, "ABC")
    with open_user_transaction(alice.user.id), record_writes() as writes:
        update_page(actor=alice.member, page_id=root.id, project_id=project.id)
    alice.update(grandchild, body="Salaries").raise_for_status()

    with (
        pytest.raises(ConflictError, match="private project"),
        open_user_transaction(alice.user.id),
    ):
        revert_writes(actor=alice.member, writes=writes)
