import threading

import pytest

from tests.engine.steps import get_executions, get_last_message, get_system_prompt, get_tool_names
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call, Completion, Gate, RawResponse

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def build_consult_call(bot, question="Where is it?"):
    return Call("consult_bot", {"bot_id": bot.id, "question": question})


def test_a_consultation_is_a_child_with_its_own_identity_and_history(alice, clerk_bot, model):
    alice.update(clerk_bot, allowed_tools=["create_page"])
    page_call = Call("create_page", {"title": "Index", "body": ""})
    model.queue_steps(
        build_consult_call(clerk_bot),
        page_call,
        Completion("In the attic."),
        Completion("It says the attic."),
    )
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        execution_id = chat.send("A private word")
        assert socket.read_until("execution_end")["execution_id"] == execution_id

    child_request, _, final_request = model.requests[1:]
    assert "I file." in get_system_prompt(child_request)
    assert "A private word" not in str(child_request)
    assert get_tool_names(child_request) == ["create_page"]
    assert remove_marks(get_last_message(model)).endswith("answers:\n\nIn the attic.")
    assert len(final_request["messages"]) == 4
    assert socket.replies == ["", "It says the attic."]
    parent, child = get_executions(chat)
    assert (child["kind"], child["parent_execution_id"]) == ("consultation", parent["id"])
    assert (child["status"], len(child["ledger"]), len(parent["ledger"])) == ("completed", 2, 2)
    assert [role for role, _ in chat.get_transcript()] == ["user", "assistant", "tool", "assistant"]
    assert "Created page Index" in alice.web_client.get(f"/chats/{chat.id}/").text
    assert alice.post(f"executions/{execution_id}/undo/").is_success
    assert alice.list("pages") == []
    assert chat.wait_for_execution(chat.post_action(execution_id, "retry"))["status"] == "completed"


def test_consultations_run_concurrently(alice, clerk_bot, model):
    barrier = threading.Barrier(3, timeout=30)

    def build_reply(request):
        if "You are Head Clerk" not in get_system_prompt(request):
            return Completion("Done")
        barrier.wait()
        return Completion(f"Answer {request['messages'][-1]['content'][0]}")

    model.queue_steps(
        Completion(calls=[build_consult_call(clerk_bot, question_text) for question_text in "abc"])
    )
    model.default_handler = build_reply

    assert alice.create_chat().run_turn("Go")["status"] == "completed"
    assert [
        remove_marks(message["content"])[-1] for message in model.requests[-1]["messages"][-3:]
    ] == list("abc")


def test_a_consultation_returns_partial_text_at_its_iteration_cap(alice, clerk_bot, model):
    model.queue_steps(
        build_consult_call(clerk_bot), *[Completion("Looking", calls=[Call("explore_tasks")])] * 5
    )
    chat = alice.create_chat()

    assert chat.run_turn("Go")["status"] == "completed"
    assert get_executions(chat)[1]["reason"] == "iteration_cap"
    assert "used up its steps. What it had so far:\n\n(assistant) Looking" in get_last_message(
        model
    )


def test_an_unresponsive_model_is_cancelled_at_the_deadline(alice, clerk_bot, model):
    model.queue_steps(build_consult_call(clerk_bot), Completion("Half an ans", Gate()))
    chat = alice.create_chat()

    assert chat.run_turn("Go")["status"] == "completed"
    assert get_executions(chat)[1]["reason"] == "deadline"
    assert remove_marks(get_last_message(model)).endswith(
        "ran out of time. What it had so far:\n\n(assistant) Half an ans"
    )


def test_stop_propagates_to_consultations(alice, clerk_bot, model):
    gates = [Gate(), Gate()]
    model.queue_steps(
        Completion(calls=[build_consult_call(clerk_bot)] * 2), *map(Completion, gates)
    )
    chat = alice.create_chat()
    execution_id = chat.send("Go")
    assert all(gate.reached_event.wait(30) for gate in gates)

    chat.wait_for_execution(chat.post_action(execution_id, "stop"))

    assert [execution["reason"] for execution in get_executions(chat)] == ["stopped"] * 3
    assert chat.run_turn("Again")["status"] == "completed"


def test_a_consultation_cannot_pause(alice, clerk_bot, model):
    model.queue_steps(build_consult_call(clerk_bot), Call("request_input", {"question": "Which?"}))

    assert alice.create_chat().run_turn("Go")["status"] == "completed"
    assert "cannot wait for the person" in model.requests[2]["messages"][-1]["content"]


def test_a_failure_or_an_invalid_bot_is_returned_as_a_tool_result(
    team, clerk_bot, model, call_tool
):
    alice, [foreign_bot_id] = team.admin, team.outsider.list("bots", "id")
    inactive_bot = alice.create("bots", name="Asleep", is_active=False)
    for bot_id, expected_error in [
        (foreign_bot_id, "not found"),
        (inactive_bot.id, "not active"),
        (alice.list("bots", "id")[0], "is you"),
    ]:
        assert expected_error in call_tool(alice, "consult_bot", bot_id=bot_id, question="?").text

    model.queue_steps(build_consult_call(clerk_bot), RawResponse(400))
    assert alice.create_chat().run_turn("Go")["status"] == "completed"
    assert "could not finish" in get_last_message(model)


def test_a_consultation_resumes_after_a_crash_and_repeats_no_write(site, alice, clerk_bot, model):
    write_call, gate = Call("create_project", {"name": "P"}), Gate()
    model.queue_steps(
        build_consult_call(clerk_bot),
        write_call,
        Completion(gate),
        Completion("Filed."),
        Completion("Done"),
    )
    chat = alice.create_chat()
    execution_id = chat.send("Go")
    assert gate.reached_event.wait(30)

    site.kill_child("worker")

    assert chat.wait_for_execution(execution_id)["status"] == "completed"
    assert remove_marks(get_last_message(model)).endswith("Filed.")
    assert (len(get_executions(chat)), len(alice.list("projects"))) == (2, 1)
