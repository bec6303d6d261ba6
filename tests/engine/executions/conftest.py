import pytest

from tests.engine.executions.steps import attach_and_read_file, get_request


@pytest.fixture
def run_turn(model):
    """Run a turn of `replies`. Return its pending approval request, or None if it completed."""

    def run_turn(chat, *replies, text="Go"):
        model.queue_steps(*replies)
        return get_request(chat, chat.run_turn(text))

    return run_turn


@pytest.fixture
def file_chat(alice, run_turn):
    """A chat that has read Pay.txt."""
    chat = alice.create_chat()
    assert run_turn(chat, attach_and_read_file(chat, "Pay.txt")) is None
    return chat
