import pytest
from django.utils import timezone

from engine.models import Chat, Execution, Message
from tests.support.scripted_model import Call, Completion, RawResponse
from workspaces.db.transactions import open_user_transaction

OVERFLOW_RESPONSE = RawResponse(
    400, {"error": {"message": "This model's maximum context length is 8 tokens."}}
)


@pytest.fixture
def small_window_chat(alice):
    """A chat whose `ask_small` uses the model with a context window of 8,000 tokens."""
    chat = alice.create_chat(tier="pro")
    chat.ask_small = lambda text: chat.run_turn(text, variant="high")
    return chat


def is_summary(request):
    return "running summary" in request["messages"][0]["content"]


def insert_messages(chat, texts):
    owner_fields = {"chat_id": chat.id, "user_id": chat.owner.user.id}
    with open_user_transaction(chat.owner.user.id):
        turn = Execution.objects.create(
            **owner_fields, status="completed", started_at=timezone.now()
        )
        Message.objects.bulk_create(
            Message(
                **owner_fields,
                execution=turn,
                position=position,
                role=["assistant", "user"][position % 2],
                content=text,
            )
            for position, text in enumerate(texts, 1)
        )
        Chat.objects.filter(pk=chat.id).update(last_seq=len(texts))


def test_two_thousand_messages_are_compacted_into_a_small_window(alice, small_window_chat, model):
    padding_texts = [
        f"Note {position} is about the weekly numbers and what to do next."
        for position in range(1999)
    ]
    insert_messages(small_window_chat, ["The locker is called Bramblewick.", *padding_texts])
    model.default_handler = lambda request: Completion(
        "Summary. " * 2000 if is_summary(request) else "Fine. " * 60
    )

    for item_index in range(12):
        assert (
            small_window_chat.ask_small(f"Turn {item_index}. " + "More words. " * 30)["status"]
            == "completed"
        )
    assert b"Bramblewick" not in model.bodies[-1]
    model.default_handler = lambda request: (
        Completion(calls=[Call("search_chat", {"query": "name of my lockers"})])
        if request["messages"][-1]["content"].startswith("Which")
        else Completion("Done")
    )
    small_window_chat.ask_small("Which locker?")

    assert "Bramblewick" in model.requests[-1]["messages"][-1]["content"]
    assert "search_chat" in str(model.requests[-1]["tools"])
    assert max(map(len, model.bodies)) < 8000 * 3.6
    summaries = [str(request) for request in model.requests if is_summary(request)]
    assert all(f"Note {position} " in "".join(summaries) for position in range(1999))
    assert len(summaries) < 25
    assert alice.run_sql("SELECT count(*) FROM engine_token_ledger WHERE execution_id IS NULL") == [
        (len(summaries),)
    ]
    assert alice.run_sql("SELECT count(*) FROM engine_messages") == [(2028,)]


def test_old_results_are_truncated_before_summarisation(alice, small_window_chat, model):
    page = alice.create("pages", title="Long", body="word " * 2300 + "The end.")
    read_call = Call("explore_page", {"page_id": page.id})
    model.queue_steps(read_call)
    small_window_chat.run_turn("Read it")  # With the large window.
    assert b"The end." in model.bodies[-1]

    small_window_chat.ask_small("And? " * 600)
    small_window_chat.ask_small("And then?")
    assert model.bodies[-1].startswith(model.bodies[-2].removesuffix(b"]}"))
    assert (b"Cut for room" in model.bodies[-1], any(map(is_summary, model.requests))) == (
        True,
        False,
    )
    assert "The end." in small_window_chat.list_messages()[2]["content"]


def test_one_turn_can_read_more_than_the_context_window(alice, small_window_chat, model):
    page = alice.create("pages", title="Long", body="word " * 2300)
    model.queue_steps(*[Call("explore_page", {"page_id": page.id})] * 4)

    assert small_window_chat.ask_small("Read it")["status"] == "completed"
    assert max(map(len, model.bodies)) < 8000 * 3.6
    assert len(model.requests[-1]["messages"][-1]["content"]) > 2000


def test_a_turn_exceeding_the_context_window_is_fully_summarised(small_window_chat, model):
    small_window_chat.run_turn("Some words. " * 3500 + "The code word is Quokka.")
    model.queue_steps(Completion())  # An empty summary is retried.

    assert small_window_chat.ask_small("And?")["status"] == "completed"
    assert model.bodies[1] == model.bodies[2]
    assert b"Quokka" in model.bodies[-2]
    assert max(map(len, model.bodies[1:])) < 8000 * 3.6


def test_long_tool_arguments_are_truncated(small_window_chat, model):
    model.queue_steps(Call("create_page", {"title": "Long", "body": "word " * 4000}))

    assert small_window_chat.ask_small("Write it")["status"] == "completed"
    assert len(model.bodies[-1]) < 8000 * 3.6


def test_an_overflow_compacts_and_retries_once(alice, model):
    model.queue_steps(
        Completion("One"),
        OVERFLOW_RESPONSE,
        Completion("In short"),
        Completion("Two"),
        OVERFLOW_RESPONSE,
        Completion("Less"),
        OVERFLOW_RESPONSE,
    )
    chat = alice.create_chat()
    chat.run_turn("First")

    assert chat.run_turn("Second")["status"] == "completed"
    [message] = model.requests[-1]["messages"][1:]
    assert ("In short" in message["content"], "First" in message["content"]) == (True, False)
    assert (chat.run_turn("Third")["reason"], len(model.requests)) == ("too_long", 7)
    assert chat.run_turn("Fourth")["status"] == "completed"


def test_a_message_exceeding_the_context_window_does_not_modify_the_history(
    small_window_chat, model
):
    small_window_chat.ask_small("First")

    failed_execution = small_window_chat.ask_small("語" * 20_000)

    assert (failed_execution["reason"], "window" in failed_execution["error"]) == ("too_long", True)
    small_window_chat.ask_small("Third")
    assert [message["content"][:5] for message in model.requests[-1]["messages"][1:]] == [
        "First",
        "OK",
        "Third",
    ]
