"""A tool takes a unique name wherever it takes an id."""

from tests.engine.integrations.documents import attach_file
from tests.engine.steps import wait_for_task_status
from tests.engine.tools.steps import approve_call, create_leads_table, request_approval
from tests.support.scripted_model import Call, Completion


def test_each_kind_of_entity_is_found_by_its_name(alice, leads_table, model):
    project, page = alice.create("projects", name="2027"), alice.create("pages", title="Été")
    task, bot = alice.create("tasks", title="Call back"), alice.create("bots", name="Head Clerk")
    alice.upload_file("files", b"The fee is 40.", "Fees.txt")
    attach_file(chat := alice.create_chat(), "Pay.txt", b"The pay is 50.")
    expected_texts_by_call = [
        (Call("explore_page", {"page_id": "ÉTÉ"}), page.id),
        (Call("explore_page", {"page_id": page.reference}), page.id),
        (Call("explore_tasks", {"task_id": " call  back", "project_id": ""}), task.id),
        (Call("explore_workspace", {"project_id": 2027}), project.id),
        (Call("explore_file", {"file_id": "fees.txt"}), "The fee is 40."),
        (Call("run_code", {"code": "len(explore_records('Leads'))"}), "9"),
        (Call("create_page", {"title": "Child", "body": "", "parent_id": "Été"}), "Created page"),
        (Call("explore_file", {"file_id": "Pay.txt"}), "The pay is 50."),
        (Call("consult_bot", {"bot_id": "@Head Clerk", "question": "Well?"}), bot.id),
    ]
    model.queue_steps(Completion(calls=[call for call, _ in expected_texts_by_call]))

    execution = chat.run_turn("Go")

    results = model.requests[-1]["messages"][-len(expected_texts_by_call) :]
    for (_, expected_text), result in zip(expected_texts_by_call, results, strict=True):
        assert expected_text in result["content"]
        assert "Error" not in result["content"]
    assert set(alice.list("pages", "parent_id")) == {None, page.id}
    assert "Reading page ÉTÉ" in [event["narration"] for event in chat.list_events(execution["id"])]


def test_an_ambiguous_or_misspelt_name_returns_the_candidates(alice, call_tool):
    pages = [alice.create("pages", title=title) for title in ("Plan", "plan", "Pricing notes")]

    text = call_tool(alice, "update_page", page_id="Plan", append="Changed").text

    assert text.startswith("Error: 2 pages are named “Plan”")
    assert [page.id in text for page in pages] == [True, True, False]
    text = call_tool(alice, "update_page", page_id="Pricing", append="Changed").text
    assert "No page is named “Pricing”. The nearest names: “Pricing notes”." in text
    assert [alice.read(page)["body"] for page in pages] == [""] * 3


def test_an_ambiguous_or_misspelt_member_returns_the_candidates(alice, call_tool):
    emails = [alice.add_member("member", name=name).user.email for name in ("Ana Li", "Ana Roth")]

    def find_candidates(name):
        text = call_tool(alice, "create_task", title="Call", assignee=name).text
        return [email for email in emails if email in text]

    assert (find_candidates("Ana"), find_candidates("Anna Roth")) == (emails, emails[1:])
    assert alice.list("tasks") == []


def test_a_hidden_name_returns_the_same_result_as_a_missing_one(alice, bob, call_tool, model):
    def get_results():
        return [call_tool(bob, "explore_table", table_id=name).text for name in ("Leads", "Lead")]

    missing_results = get_results()
    project = alice.create("projects", name="Secret", visibility="private")
    private_table = create_leads_table(alice, project_id=project.id)
    assert get_results() == missing_results
    assert private_table.id in call_tool(alice, "explore_table", table_id="Leads").text

    bot = alice.create("bots", name="Clerk", accept_delegated_work=True)
    model.queue_steps(Call("explore_table", {"table_id": "Leads"}))
    wait_for_task_status(alice, alice.create("tasks", title="Go", assignee_bot_id=bot.id), "done")
    assert model.requests[-1]["messages"][-1]["content"] == missing_results[0]

    shared_table = bob.create("tables", name="Leads")
    assert get_results()[0].startswith(f"[Leads](ref:table:{shared_table.id})")


def test_an_approval_applies_to_the_entity_that_had_the_name(alice, model):
    first_bot = alice.create("bots", name="Clerk")
    chat, execution_id = request_approval(alice, model, "delete_bot", bot_id="Clerk")
    alice.update(first_bot, name="Old clerk")
    alice.create("bots", name="Clerk")

    approve_call(chat, execution_id)

    assert sorted(alice.list("bots", "name")) == ["Clerk", "Onnie AI"]
