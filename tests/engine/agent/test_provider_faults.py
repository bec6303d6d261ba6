"""What a turn does when its provider fails."""

import pytest

from engine.agent.retries import MAX_ATTEMPTS
from engine.models import ModelConnection
from tests.support.scripted_model import (
    Call,
    Completion,
    Gate,
    RawResponse,
    RawStream,
    TruncatedCompletion,
)

PLAN_CALL = Call("update_plan", {"steps": []})
SHORT_RETRY_HEADERS = {"Retry-After": "0.01"}


def build_error_reply(status, message, headers=None):
    return RawResponse(status, {"error": {"message": message}}, headers or {})


OVERFLOW_RESPONSE = build_error_reply(400, "This model's maximum context length is 8192 tokens.")


@pytest.mark.parametrize(
    ("fault", "is_billable"),
    [
        (RawResponse(500, headers=SHORT_RETRY_HEADERS), False),
        (RawResponse(429, headers=SHORT_RETRY_HEADERS), False),
        (TruncatedCompletion("Half", calls=[PLAN_CALL]), True),
        (RawStream("{"), True),
    ],
    ids=["500", "429", "early end", "garbled"],
)
def test_a_transient_fault_is_narrated_and_retried(alice, model, fault, is_billable):
    model.queue_steps(fault, Completion("Whole"))
    chat = alice.create_chat()

    execution = chat.run_turn("Hi")

    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "Whole")]
    assert "Trying again" in chat.get_event(execution["id"], "retry")["narration"]
    assert model.bodies[0] == model.bodies[1]
    assert [row["estimated"] for row in execution["ledger"]] == [True] * is_billable + [False]


def test_the_socket_discards_the_text_of_a_broken_stream(alice, model):
    gate = Gate()
    model.queue_steps(
        TruncatedCompletion("A long false start", gate, is_abrupt=True), Completion("Right")
    )
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Hi")
        socket.read_until_text("A long false start")
        gate.open()
        socket.read_until("retry")
        assert socket.text == ""
        socket.read_until("execution_end")

    assert socket.replies == ["Right"]


def test_a_persistent_fault_fails_the_turn_after_the_last_attempt(alice, model):
    model.queue_steps(*[RawResponse(503, headers=SHORT_RETRY_HEADERS)] * MAX_ATTEMPTS)

    execution = alice.create_chat().run_turn("Hi")

    assert (execution["status"], len(model.requests)) == ("failed", MAX_ATTEMPTS)
    assert "overloaded" in execution["error"]


def test_stop_interrupts_the_retry_delay(alice, model):
    model.queue_steps(RawResponse(429, headers={"Retry-After": "59"}))
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        execution_id = chat.send("Hi")
        assert "59 s" in socket.read_until("retry")["narration"]

    assert chat.wait_for_execution(chat.post_action(execution_id, "stop"))["reason"] == "stopped"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        (RawResponse(401), "API key"),
        (build_error_reply(429, "insufficient_quota"), "out of credit"),
        (build_error_reply(404, "model_not_found"), "has no model"),
        (build_error_reply(400, "No\x00 \ud800way"), "No\ufffd \ufffdway"),
        (RawResponse(429, headers={"Retry-After": "3000"}), "rate limiting"),
    ],
    ids=["key", "billing", "model", "unstorable", "long wait"],
)
def test_other_faults_fail_immediately_with_a_readable_error(alice, model, fault, expected_error):
    model.queue_steps(fault)
    chat = alice.create_chat()

    execution = chat.run_turn("Hi")

    assert (execution["status"], execution["reason"]) == ("failed", "model_error")
    assert expected_error in execution["error"]
    assert chat.get_event(execution["id"], "execution_end")["narration"] == execution["error"]
    assert chat.run_turn("Again")["status"] == "completed"
    assert len(model.requests) == 2


def test_retry_resumes_from_the_failure_with_the_requested_variant(alice, model):
    model.queue_steps(PLAN_CALL, RawResponse(401), Completion("Done"))
    chat = alice.create_chat()
    execution_id = chat.run_turn("Work")["id"]

    execution = chat.wait_for_execution(chat.post_action(execution_id, "retry", variant="high"))

    assert (execution["id"], execution["status"], execution["error"]) == (
        execution_id,
        "completed",
        "",
    )
    assert [role for role, _ in chat.get_transcript()] == ["user", "assistant", "tool", "assistant"]
    assert [row["model"] for row in execution["ledger"]] == ["scripted", "scripted-high"]


def test_a_model_that_rejects_tools_replies_without_them(alice, model):
    model.queue_steps(
        build_error_reply(400, "scripted does not support tools"), Completion("Plain")
    )
    chat = alice.create_chat()

    execution = chat.run_turn("Hi")

    assert chat.get_transcript()[-1] == ("assistant", "Plain")
    assert "tools" not in model.requests[1]
    assert "cannot call tools" in chat.get_event(execution["id"], "retry")["narration"]


def test_a_truncated_reply_is_marked_and_its_calls_do_not_run(alice, model):
    model.queue_steps(Completion("As far as", calls=[PLAN_CALL], finish_reason="length"))
    chat = alice.create_chat()

    execution = chat.run_turn("Hi")

    assert chat.get_event(execution["id"], "message")["data"]["cut_off"]
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "As far as")]


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        (Completion(), "empty"),
        (Completion(" \n"), "empty"),
        (Completion(calls=[PLAN_CALL], finish_reason="length"), "out of room"),
    ],
)
def test_a_reply_with_no_text_is_explained(alice, model, reply, expected_text):
    model.queue_steps(reply)
    chat = alice.create_chat()

    assert expected_text in chat.get_event(chat.run_turn("Hi")["id"], "empty_reply")["narration"]
    assert chat.run_turn("Hello?")["status"] == "completed"


def test_a_key_is_encrypted_and_is_treated_as_missing_with_another_secret(settings):
    connection = ModelConnection(api_key="sk-kites")
    assert (connection.api_key, "kites" in connection.encrypted_key) == ("sk-kites", False)

    settings.SECRET_KEY = "another"

    assert connection.api_key == ""
