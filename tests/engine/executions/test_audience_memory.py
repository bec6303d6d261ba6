"""The audience check, for text that is read from memory or written to it."""

from tests.engine.executions.steps import (
    MEMORY_TEXT,
    PAGE_CALL,
    RECALL_CALL,
    add_personal_memory,
    approve_request,
    get_source_names,
)
from tests.engine.integrations.documents import attach_file
from tests.memory.steps import (
    build_extraction_reply,
    build_memory_candidate,
    build_review_reply,
    run_learning,
)
from tests.support.scripted_model import Call


def test_a_memory_in_the_prompt_is_a_source_only_when_it_is_reused(alice, run_turn):
    add_personal_memory(alice, "I prefer short notes.", kind="preference")
    memory, chat = add_personal_memory(alice), alice.create_chat()
    attach_file(chat, "Unread.txt", b"Private")

    def write_page(body, **options):
        return run_turn(chat, Call("create_page", {"title": "Notes", "body": body}), **options)

    assert write_page("The agenda for the team") is None
    assert get_source_names(write_page("An offer of 87500")) == [MEMORY_TEXT]
    assert write_page("A trip to Zanzibar", text="Plan our trip to zanzibar") is None
    alice.update(memory, content="我有糖尿病。").raise_for_status()
    assert get_source_names(write_page("关于糖尿病的说明")) == ["我有糖尿病。"]
    assert get_source_names(write_page("An offer of 87500")) == [MEMORY_TEXT]
    add_personal_memory(alice, "My lawyer is Quimby, not Oswald.", kind="correction")
    assert write_page("Call Quimby")


def test_style_preferences_do_not_pause_an_ordinary_write(alice, run_turn):
    for content in ["Prefers numbered lists for instructions.", "Prefers amounts in euros."]:
        add_personal_memory(alice, content, kind="preference")
    table = {"name": "Vendors", "columns": [{"name": "Amount", "type": "number"}]}

    assert run_turn(alice.create_chat(), Call("create_table", table)) is None
    assert alice.list("tables", "name") == ["Vendors"]


def test_a_private_file_remains_private_through_memory(alice, file_chat, run_turn):
    assert run_turn(file_chat, Call("remember", {"content": "Bob earns 91,234."})) is None
    page = alice.create("pages", title="Team")

    update_call = Call("update_page", {"page_id": page.id, "append": "About ninety thousand"})
    assert get_source_names(run_turn(alice.create_chat(), RECALL_CALL, update_call)) == [
        "Bob earns 91,234."
    ]
    assert run_turn(
        alice.create_chat(), Call("update_page", {"page_id": page.id, "append": "91234"})
    )
    assert alice.read(page)["body"] == ""


def test_a_workspace_memory_always_requires_approval(alice, run_turn):
    chat, content = alice.create_chat(), "The senior salary band is 90,000 to 120,000."
    remember_call = Call("remember", {"content": content, "scope": "workspace"})

    request = run_turn(chat, remember_call, text=content)

    assert (request["audience"]["key"], alice.list("memories")) == ("workspace", [])
    assert approve_request(chat, request) is None
    assert alice.list("memories", "scope") == ["workspace"]
    assert run_turn(chat, RECALL_CALL, PAGE_CALL) is None
    assert run_turn(chat, Call("remember", {"content": "Juniors get less.", "scope": "workspace"}))


def test_a_learned_memory_is_no_more_visible_than_the_sources_of_its_chat(alice, model, run_turn):
    add_personal_memory(alice)
    scopes = []
    for rule, replies in [
        ("Invoices go out on Mondays.", []),
        ("We ship by rail.", [RECALL_CALL, PAGE_CALL]),
    ]:
        chat = alice.create_chat()
        if request := run_turn(chat, *replies):
            approve_request(chat, request)
        chat.run_turn(rule)
        model.queue_steps(
            build_extraction_reply(build_memory_candidate(rule)), build_review_reply("nothing")
        )
        assert run_learning(chat) == 0
        scopes += [
            memory["scope"] for memory in alice.list("memories") if memory["content"] == rule
        ]

    assert scopes == ["workspace", "user"]
