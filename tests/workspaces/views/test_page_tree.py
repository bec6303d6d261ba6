"""The tree of pages, subpages, moving and anchors, in Chromium."""

from playwright.sync_api import expect

from tests.engine.integrations.documents import build_png
from tests.workspaces.test_nested_pages import create_chain
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Page


def test_the_tree_works_by_keyboard_and_stays_expanded_on_a_live_update(page, alice, bob):
    root, child = create_chain(alice, ["Handbook", "Benefits"])
    with open_user_transaction(alice.user.id):
        Page.objects.bulk_create(
            Page(workspace_id=alice.workspace_id, parent_id=root.id, title=f"Note {number:02}")
            for number in range(60)
        )
    page.goto(f"/w/{alice.workspace_id}/pages/")
    page.get_by_role("link", name="Handbook").press("ArrowRight")
    expect(page.locator(".tree ul [data-page-id]")).to_have_count(50)
    page.keyboard.press("ArrowDown")

    bob.create("pages", title="Pension", parent_id=child.id)
    expect(page.get_by_role("button", name="Subpages of Benefits")).to_be_visible()
    expect(page.get_by_role("link", name="Benefits")).to_be_focused()
    page.get_by_role("button", name="Subpages of Benefits").click()
    expect(page.get_by_role("link", name="Pension")).to_be_visible()

    page.get_by_role("link", name="All 61 subpages").click()
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("link", name="Note 59")).to_be_visible()


def test_a_subpage_is_created_and_its_parent_moved_at_390_px(page, alice, bob):
    project = alice.create("projects", name="Hiring", visibility="private")
    alice.create("pages", title="Offers", project_id=project.id)
    _, child = create_chain(alice, ["Handbook", "Benefits"])
    path = page.locator("#page-path")
    page.set_viewport_size({"width": 390, "height": 760})
    page.goto(f"/w/{alice.workspace_id}/{child.path}")

    page.get_by_role("link", name="New subpage").click()
    page.get_by_label("Title").fill("Pension")
    page.get_by_role("button", name="Save").click()
    path.get_by_role("link", name="Benefits").click()
    expect(page.locator("#subpages").get_by_role("link", name="Pension")).to_be_visible()
    page.get_by_role("link", name="Move").click()
    expect(page.get_by_role("button", name="Move here")).to_have_count(3)
    page.get_by_role("button", name="Move here: Offers").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Second will lose access")
    expect(dialog).to_contain_text("This also applies to its subpage.")
    dialog.get_by_role("button", name="Move").click()

    page.get_by_role("button", name="Show the full path").click()
    expect(page.locator("#ancestor-menu a")).to_have_text(["Hiring", "Offers"])
    assert bob.list("pages", "title") == ["Handbook"]


def test_anchors_scroll_and_only_workspace_images_load(page, alice):
    image = alice.upload_file("files", build_png((40, 30)), "Plan.png").json()
    images = f"![Plan](ref:file:{image['id']}) ![Remote]({alice.site.url}/static/favicon.svg)"
    filler = "Text\n\n" * 60
    body = f"{images} [Jump](#预算)\n\n{filler}## Main\n\n{filler}## 预算\n\n{filler}"
    url = f"/w/{alice.workspace_id}/{alice.create('pages', title='Guide', body=body).path}"

    page.goto(f"{url}#main")
    expect(page.get_by_role("heading", name="Main", exact=True)).to_be_in_viewport()
    page.locator(".prose img").scroll_into_view_if_needed()
    expect(page.locator(".prose img")).to_have_js_property("naturalWidth", 40)
    page.get_by_role("link", name="Jump").click()
    expect(page.get_by_role("heading", name="预算", exact=True)).to_be_in_viewport()
