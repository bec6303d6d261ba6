"""Private projects in the browser."""

from playwright.sync_api import expect

from tests.privacy.projects.steps import add_project_member, get_status, remove_from_workspace


def press_dialog_button(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def test_creating_sharing_and_publishing_a_private_project(page, alice):
    bob = alice.add_member("member", name="Bob")
    alice.add_member("member", name="Cleo")
    task, dialog = alice.create("tasks", title="Offer"), page.get_by_role("dialog")
    page.goto(f"/w/{alice.workspace_id}/projects/")
    page.get_by_role("button", name="New project").click()
    page.get_by_role("textbox", name="Name the new project").fill("Hiring")
    page.get_by_label("Private: only").check()
    press_dialog_button(page, "Create")
    page.locator("#contents").get_by_role("link", name="Members").click()
    assert bob.list("projects") == []

    page.get_by_label("Person to add").select_option(label="Bob")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("button", name="Remove Bob")).to_be_visible()
    access_url = page.url

    page.goto(f"/w/{alice.workspace_id}/{task.path}")
    project_select = page.get_by_label("Project", exact=True)
    project_select.select_option(label="Hiring (private)")
    expect(dialog).to_contain_text("Cleo will lose access")
    press_dialog_button(page, "Cancel")
    expect(project_select).to_have_value("")
    assert alice.read(task)["project_id"] is None
    project_select.select_option(label="Hiring (private)")
    press_dialog_button(page, "Move")
    expect(page.get_by_role("link", name="Private: who has access")).to_be_visible()
    expect(page.get_by_label("Assignee")).not_to_contain_text("Cleo")

    page.goto(access_url)
    page.get_by_role("button", name="Make visible to the workspace").click()
    expect(dialog).to_contain_text("Cleo will gain access")
    press_dialog_button(page, "Make visible")
    expect(page.get_by_role("heading", name="Visible to the workspace")).to_be_visible()


def test_open_pages_update_on_lost_access_and_an_admin_claims_the_project(
    page, team, private_content
):
    admin, root_path = team.admin, f"/w/{team.admin.workspace_id}"
    for path, expected_text in [
        (f"{private_content.page.path}edit/", "There is nothing here"),
        (f"pages/new/?project={private_content.project.id}", "Unavailable project"),
    ]:
        entry = add_project_member(team.member, private_content.project, admin)
        with page.expect_request(f"**{root_path}/inbox/unread/"):  # Sent once the socket is open.
            page.goto(f"{root_path}/{path}")
        team.member.delete(entry).raise_for_status()
        expect(page.locator("body")).to_contain_text(expected_text)
        assert private_content.marker not in page.content()

    remove_from_workspace(admin, team.member)
    page.goto(f"{root_path}/inbox/")
    assert private_content.marker not in page.content() + admin.get_html("projects/")
    assert get_status(admin, private_content.page.path) == 404
    page.get_by_role("button", name="Take over").click()
    press_dialog_button(page, "Take over")
    expect(page.get_by_text("took over the project")).to_be_visible()
    assert "took over the project" in admin.get_html(private_content.project.path)


def test_saving_a_reply_displays_its_current_audience(page, alice, model):
    project = alice.create("projects", name="Hiring", visibility="private")
    chat = alice.create_chat(project_id=project.id)
    chat.run_turn("Hello")
    page.goto(f"/chats/{chat.id}/")

    for expected_text in ("Only the members of “Hiring” will", "The whole team will"):
        page.get_by_role("button", name="Save as a page").click()
        expect(page.get_by_role("dialog")).to_contain_text(expected_text)
        press_dialog_button(page, "Cancel")
        alice.delete(project)


def test_editing_a_memory_moves_it_into_a_private_project(page, alice, bob):
    project = alice.create("projects", name="Hiring", visibility="private")
    memory = alice.create("memories", content="Offers go out on Fridays.")
    page.goto(f"/w/{alice.workspace_id}/memory/{memory.id}/")

    page.get_by_label("Who sees it").select_option(label="The members of Hiring")
    page.get_by_role("button", name="Save").click()

    page.wait_for_url("**/memory/")
    assert alice.list("memories", "project_id") == [project.id]
    assert bob.list("memories") == []
