"""Import, repeated import, Undo and export, through the API and the worker."""

import re
from io import BytesIO
from uuid import uuid4

import pytest
from django.core.files.storage import default_storage
from playwright.sync_api import expect

from engine.executions.signals import send_task
from tests.support.clients import Resource, UserClient
from tests.support.instance import wait_for
from tests.workspaces.archives.steps import (
    build_png,
    build_zip,
    download_content,
    read_zip,
    run_export,
    run_import,
    start_import,
    undo_import,
    wait_for_job,
)
from workspaces.db.transactions import open_user_transaction
from workspaces.models import ArchiveJob
from workspaces.storage import delete_discarded_blobs

WIKI = {
    "Handbook.md": "# Handbook\n\n[Leave](Handbook/Leave.md#Sick%20days) ![Logo](logo.png)",
    "Handbook/Leave.md": "# Leave\n\n25 days. See [the team](../Team.csv).",
    "Team.csv": "Name,Age,City\nAda,36,London\nBob,41,Paris\nCy,29,Rome\n",
    "logo.png": build_png(),
}
ITEM_TABLES = ("projects", "pages", "page_history", "tables", "records", "files", "tasks")


def get_items_by_name(user_client, collection):
    name_field = "title" if collection in ("pages", "tasks") else "name"
    rows = user_client.list(collection, limit=1000)
    return {row[name_field]: Resource(row, collection) for row in rows}


def list_values(user_client, table):
    return [list(row.values()) for row in user_client.list(f"{table.path}records", "values")]


def dump_item_rows(user_client):
    sql = "SELECT line::text FROM workspaces_{} AS line ORDER BY 1"
    return {name: user_client.run_sql(sql.format(name)) for name in ITEM_TABLES}


def get_outcomes(job):
    return tuple(job["counts"][name] for name in ("created", "updated", "unchanged", "skipped"))


def test_import_creates_linked_items_and_undo_deletes_them(alice):
    project = alice.create("projects", name="People")
    initial_rows = dump_item_rows(alice)
    deep_path = "/".join(f"Level {depth}" for depth in range(1, 34))
    entries = WIKI | {"Broken.pdf": b"not a PDF", "../Outside.md": "", f"{deep_path}.md": ""}

    job = run_import(alice, entries, project_id=project.id)

    pages, files = get_items_by_name(alice, "pages"), get_items_by_name(alice, "files")
    [table] = get_items_by_name(alice, "tables").values()
    assert pages["Handbook"]["body"] == (
        f"[Leave](ref:page:{pages['Leave'].id}#Sick%20days) "
        f"![Logo](ref:file:{files['logo.png'].id})"
    )
    assert pages["Leave"]["body"] == f"25 days. See [the team](ref:table:{table.id})."
    assert pages["Leave"]["parent_id"] == pages["Handbook"].id
    assert pages["Level 33"]["parent_id"] == pages["Level 31"].id
    assert {item["project_id"] for item in [table, *pages.values(), *files.values()]} == {
        project.id
    }
    assert list_values(alice, table)[0] == ["Ada", 36, "London"]
    assert files["logo.png"]["media_type"] == "image/png"
    assert download_content(alice, files["Broken.pdf"]).content == b"not a PDF"
    assert job["counts"] == {
        "projects": 0,
        "pages": 35,
        "tables": 1,
        "records": 3,
        "tasks": 0,
        "files": 2,
        "created": 38,
        "updated": 0,
        "unchanged": 0,
        "skipped": 1,
    }
    assert (job["done_count"], job["total_count"]) == (38, 38)
    noted_paths = [note.partition(": ")[0] for note in job["notes"]]
    assert noted_paths == ["../Outside.md", f"{deep_path}.md", "Broken.pdf"]
    assert len(alice.list(f"{pages['Leave'].path}versions")) == 1

    assert undo_import(alice, job).status_code == 204
    assert dump_item_rows(alice) == initial_rows
    assert undo_import(alice, job).status_code == 404


def test_second_import_merges_changes_and_undo_restores_every_row(alice, bob):
    first_job, repeated_job = start_import(alice, WIKI), start_import(bob, WIKI, "Wiki (1).zip")
    assert get_outcomes(wait_for_job(bob, repeated_job)) == (0, 0, 4, 0)
    pages, [logo] = get_items_by_name(alice, "pages"), get_items_by_name(alice, "files").values()
    [table] = get_items_by_name(alice, "tables").values()
    alice.update(pages["Handbook"], body="Kept").raise_for_status()
    alice.update(pages["Leave"], body="Replaced").raise_for_status()
    ada = Resource(alice.list(f"{table.path}records")[0], f"{table.path}records")
    alice.update(ada, values={"City": "Oslo"}).raise_for_status()
    alice.create(f"{table.path}records", values={"Name": "Dee", "Age": 50})
    edited_rows = dump_item_rows(alice)
    changes = {
        "Handbook/Leave.md": "# Leave\n\n30 days.",
        "Handbook/Pay.md": "Monthly.",
        "Team.csv": "Name,Age,City,Role\nAda,37,London,CEO\nBob,unknown,Paris,\nEve,22,Bern,\n",
        "logo.png": build_png("blue"),
    }

    job = run_import(alice, WIKI | changes)

    assert get_outcomes(job) == (1, 3, 1, 0)
    assert alice.list("pages", "body") == ["Kept", "30 days.", "Monthly."]
    assert [note.partition(": ")[0] for note in job["notes"]] == [
        *("Handbook/Leave.md", "Team.csv", "Team.csv")
    ]
    assert "Replaced" in alice.list(f"{pages['Leave'].path}versions", "body")
    assert list_values(alice, table) == [
        ["Ada", "37", "Oslo", "CEO"],
        ["Bob", "unknown", "Paris", None],
        ["Dee", "50", None, None],
        ["Eve", "22", "Bern", None],
    ]
    assert alice.list("files", "id") == [logo.id]
    assert download_content(alice, logo).content == build_png("blue")

    undo_import(alice, job).raise_for_status()
    delete_discarded_blobs()
    assert dump_item_rows(alice) == edited_rows
    assert download_content(alice, logo).content == build_png()
    response = undo_import(alice, first_job)
    assert (response.status_code, "would be lost" in response.text) == (409, True)
    assert dump_item_rows(alice) == edited_rows


def test_import_does_not_update_another_wiki_or_project(alice):
    project = alice.create("projects", name="Secret", visibility="private")
    run_import(alice, {"Sales/README.md": "Sales"})
    run_import(alice, {"Legal/README.md": "Legal"})
    run_import(alice, {"Legal/README.md": "Private"}, project_id=project.id)
    private_page = Resource(alice.list("pages")[-1], "pages")
    alice.update(private_page, project_id=None).raise_for_status()

    run_import(alice, {"Legal/README.md": "Still private"}, project_id=project.id)

    assert [(page["body"], page["project_id"]) for page in alice.list("pages")] == [
        *(("Sales", None), ("Legal", None), ("Private", None), ("Still private", project.id))
    ]


@pytest.mark.parametrize(
    ("entries", "message"),
    [(None, "is not a ZIP archive"), ({"a.md": bytes(101 * 2**20)}, "at most 100 times its size")],
)
def test_invalid_archive_is_rejected_at_upload(alice, entries, message):
    response = alice.upload_file("imports", build_zip(entries) if entries else b"text", "Wiki.zip")

    assert (response.status_code, message in response.text) == (400, True)
    assert alice.list("imports") == []


def test_job_of_a_lost_worker_continues_and_fails_after_three_attempts(alice):
    finished_job = run_import(alice, WIKI)
    blob = default_storage.save(uuid4().hex, BytesIO(build_zip(WIKI)))
    # The state that a crash leaves after the batch of pages has committed.
    with open_user_transaction(alice.user.id):
        for name in ("tables", "files"):
            alice.run_sql(f"DELETE FROM workspaces_{name} RETURNING 1")
        lost_lease = {"status": "running", "lease_expires_at": "2020-01-01T00:00Z"}
        counts = finished_job["counts"] | {"created": 2, "tables": 0, "records": 0, "files": 0}
        ArchiveJob.objects.update(**lost_lease, blob=blob, done_count=2, counts=counts)
        failing_job = ArchiveJob.objects.create(
            workspace_id=alice.workspace_id, user=alice.user, kind="import", attempt=3, **lost_lease
        )

    send_task("dispatch_archive_jobs")

    assert wait_for_job(alice, finished_job) == finished_job
    [logo_id] = alice.list("files", "id")
    assert logo_id in get_items_by_name(alice, "pages")["Handbook"]["body"]
    failed_job = alice.get(f"{alice.workspace_path}/imports/{failing_job.id}/")
    assert (failed_job["status"], "interrupted" in failed_job["error"]) == ("failed", True)
    wait_for(lambda: delete_discarded_blobs() or not default_storage.exists(blob))


def describe_workspace(user_client):
    """Return what an export keeps, with each id replaced by its position."""
    description, item_ids = [], []
    for collection in ("projects", "pages", "tables", "tasks", "files"):
        rows = [Resource(row, collection) for row in user_client.list(collection)]
        for row in sorted(
            rows,
            key=lambda row: (
                row.get("title") or row["name"],
                row.get("size"),
                row.get("body", "")[:6],
            ),
        ):
            item_ids.append(row.id)
            if collection == "tables":
                row["values"] = user_client.list(f"{row.path}records", "values")
            if collection == "files":
                row["content"] = download_content(user_client, row).content
            volatile_names = ("version", "created_at", "updated_at", "creator_id")
            description.append(repr({k: v for k, v in row.items() if k not in volatile_names}))
    pattern = re.compile("|".join(item_ids))
    return [pattern.sub(lambda match: f"#{item_ids.index(match[0])}", row) for row in description]


def test_export_imports_back_the_same(site, alice):
    project = alice.create("projects", name="R&D / 研究", onnie_md="Context", visibility="private")
    scope = {"project_id": project.id}
    task = alice.create("tasks", title="Ship", status="done", due_date="2027-02-01", **scope)
    alice.create(f"{task.path}comments", body="Shipped")
    image = alice.upload_file("files", build_png(), "a (1).png", task_id=task.id).json()
    alice.upload_file("files", b"# Not a page", "CON.md", **scope).raise_for_status()
    alice.upload_file("files", b"# Nor this one", "CON.md", **scope).raise_for_status()
    types = {"=Text": "text", "N": "number", "Day": "date", "Ok": "checkbox", "Pick": "select"}
    columns = [{"name": name, "type": type} for name, type in types.items()]
    columns[-1]["options"] = ["-a", "unused"]
    table = alice.create("tables", name="Total", columns=columns, **scope)
    rows = [["=1+1", -0.1, "2027-01-31", False, "-a"], [" 007\r\n", 10**20 + 1], [], ["'=x"]]
    for row in [*rows, ["'\tx", 1e-7], ["Total"], ["n/a"]]:
        alice.create(f"{table.path}records", values=dict(zip(types, row, strict=False)))
    alice.create("tables", name="Empty")
    parent = alice.create("pages", title="../a/b: c?", body="\n# Heading\r\n[[x]] <aside>", **scope)
    child = alice.create("pages", title="Same", body="First", parent_id=parent.id)
    references = (
        f"{child.reference[:-1]}#top) {table.reference} {task.reference} {project.reference}"
    )
    body = f"Second {references} ![](ref:file:{image['id']}) `[a](./b.md)`"
    alice.create("pages", title="Same", body=body, parent_id=parent.id)
    alice.create("pages", title="same", body="---\na: b\n---", parent_id=child.id)
    alice.create("pages", title="…" * 200, body=parent.reference)
    alice.delete(alice.create("pages", title="Trashed"))
    expected_description = describe_workspace(alice)

    data = download_content(alice, run_export(alice)).content

    entries = read_zip(data)
    assert (
        "[Written name](./Same.md#top)"
        in entries["Projects/R&D 研究/Pages/a b c/Same (2).md"].decode()
    )
    csv_text = entries["Projects/R&D 研究/Tables/Total.csv"].decode("utf-8-sig")
    assert csv_text.startswith("'=Text,N,Day,Ok,Pick\r\n'=1+1,-0.1,2027-01-31,false,'-a\r\n")
    other_client = UserClient.create_with_workspace(site)
    job = run_import(other_client, data)
    assert job["notes"] == []
    assert describe_workspace(other_client) == expected_description
    [comment] = other_client.list(f"tasks/{other_client.list('tasks', 'id')[0]}/comments", "body")
    assert comment.endswith(":\n\nShipped")
    for user_client in (alice, other_client):
        assert get_outcomes(run_import(user_client, data)) == (0, 0, 12, 0)
    undo_import(other_client, job).raise_for_status()
    assert not any(dump_item_rows(other_client).values())


def test_export_follows_its_owners_access_and_expires(alice):
    viewer = alice.add_member("viewer")
    project = alice.create("projects", name="Secret", visibility="private")
    alice.create("pages", title="Salaries", project_id=project.id)
    page = alice.create("pages", title="Open")
    assert (
        viewer.post(f"{viewer.workspace_path}/exports/", project_id=project.id).status_code == 400
    )

    job = run_export(viewer)

    assert set(read_zip(download_content(viewer, job).content)) == {
        *("Pages/Open.md", "onnie-export.json")
    }
    assert download_content(alice, job).status_code == 404
    alice.update(page, project_id=project.id).raise_for_status()
    assert download_content(viewer, job).status_code == 404

    [(blob,)] = viewer.run_sql(
        "UPDATE workspaces_archive_jobs SET expires_at = now() RETURNING blob"
    )
    assert viewer.list("exports") == []
    assert default_storage.exists(blob)
    send_task("dispatch_archive_jobs")
    wait_for(lambda: delete_discarded_blobs() or not default_storage.exists(blob))


def test_page_imports_exports_and_undoes(page, alice):
    page.goto(f"/w/{alice.workspace_id}/archives/")
    file_input, import_button = (
        page.get_by_label("ZIP archive"),
        page.get_by_role("button", name="Import"),
    )
    file_input.set_input_files({"name": "a.zip", "mimeType": "application/zip", "buffer": b"text"})
    import_button.click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("not a ZIP archive")

    data = build_zip(WIKI | {"../<b>Outside.md": ""})
    file_input.set_input_files({"name": "Wiki.zip", "mimeType": "application/zip", "buffer": data})
    import_button.click()
    expect(page.locator("#imports")).to_contain_text(
        "2 pages, 1 table, 3 records, 1 file · 4 created"
    )
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "Pages/Handbook/Leave.md" in read_zip(download.value.path().read_bytes())
    page.get_by_text("1 note").click()
    expect(page.get_by_text("../<b>Outside.md: Left out.")).to_be_visible()

    page.get_by_role("button", name="Undo").click()
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.locator("#imports")).to_be_empty()
    assert alice.list("pages") == []
