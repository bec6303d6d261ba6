from playwright.sync_api import expect

from tests.engine.tools.steps import KOFI, LENA, REASSIGNMENT, create_leads_table, get_initials
from tests.support.locators import get_button, send_message
from tests.support.scripted_model import Call, Completion


def test_a_reassignment_is_previewed_approved_and_undone(page, alice, model):
    table = create_leads_table(alice)
    initial_records = alice.list(table.records)
    model.queue_steps(
        Call("update_records", {"table_id": "Leads", **REASSIGNMENT}), Completion("Moved six.")
    )
    page.goto("/")

    send_message(page, "Move all of Kofi's qualified leads to Lena")

    card = page.get_by_role("region", name="Approval")
    expect(card).to_contain_text("Change 6 records in “Leads”?")
    expect(card.get_by_role("listitem").last).to_contain_text("Row 6 Fir <b> Qualified 60")
    expect(card.get_by_role("deletion")).to_have_text([KOFI] * 6)
    expect(card.get_by_role("insertion")).to_have_text([LENA] * 6)
    page.set_viewport_size({"width": 390, "height": 800})
    assert card.evaluate("card => card.scrollWidth <= card.clientWidth")
    assert alice.list(table.records) == initial_records

    get_button(page, "Approve").click()
    change_card = page.get_by_role("region", name="Change")
    expect(change_card).to_contain_text("Updated 6 records in Leads")
    assert get_initials(alice, table, column="Owner", value=LENA) == "ABCDEFH"

    change_card.get_by_role("button", name="Undo").click()
    expect(change_card).to_contain_text("Undone")
    assert alice.list(table.records) == initial_records
