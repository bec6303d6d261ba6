import pytest

from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate

PLAN_CALL = Call("update_plan", {"steps": [{"title": "Look", "status": "in_progress"}]})


def test_a_turn_stores_the_reply_its_events_and_one_ledger_row(alice, model):
    model.queue_steps(Completion("Hello ", "there.", usage=(120, 7, 100)))
    chat = alice.create_chat()

    execution = chat.run_turn("Hi")

    assert (execution["kind"], execution["status"]) == ("turn", "completed")
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "Hello there.")]
    assert [(event["seq"], event["type"]) for event in chat.list_events(execution["id"])] == [
        (1, "execution_start"),
        (2, "message"),
        (3, "execution_end"),
    ]
    assert execution["ledger"] == [
        {
            "iteration": 1,
            "model": "scripted",
            "input_tokens": 120,
            "cached_tokens": 100,
            "cache_write_tokens": 0,
            "output_tokens": 7,
            "credits": 0,
            "estimated": False,
        }
    ]


@pytest.mark.parametrize(
    ("tier", "variant", "expected_model"),
    [
        ("fast", None, "scripted"),
        ("fast", "high", "scripted-high"),
        ("pro", "standard", "gpt-4o"),
        ("pro", "high", "scripted-pro-high"),
    ],
)
def test_tier_and_variant_select_the_model(alice, model, tier, variant, expected_model):
    alice.create_chat(tier=tier).run_turn("Hi", variant=variant)

    assert model.requests[0]["model"] == expected_model


def test_credits_match_the_price_list_and_are_summed_for_admins(team, model):
    model.queue_steps(Completion("Hi", usage=(1_000_000, 100_000, 400_000)))

    [row] = team.member.create_chat(tier="pro").run_turn("Hi")["ledger"]

    assert row["credits"] == 0.6 * 2.5 + 0.4 * 1.25 + 0.1 * 10
    usage = f"workspaces/{team.admin.workspace_id}/usage/"
    assert team.admin.get(usage) == {"input_tokens": 10**6, "output_tokens": 10**5, "credits": 3}
    assert team.editor.api.get(usage).status_code == 403
    assert team.outsider.api.get(usage).status_code == 404


def test_a_call_without_usage_is_estimated(alice, model):
    model.queue_steps(Completion("word " * 100, usage=None))

    [row] = alice.create_chat().run_turn("Hi")["ledger"]

    assert row["estimated"]
    assert row["output_tokens"] == 126


def test_the_previous_request_is_a_byte_prefix_of_the_next(alice, model):
    question = Call("request_input", {"question": "Which?"})
    model.queue_steps(
        PLAN_CALL, Completion("Één"), question, Completion("Two"), Completion("Three")
    )
    chat = alice.create_chat()

    for text in ("First", "Second", "That one", "Third"):
        chat.run_turn(text)

    assert len(model.bodies) == 5
    for previous_body, next_body in zip(model.bodies, model.bodies[1:], strict=False):
        assert next_body.startswith(previous_body.removesuffix(b"]}"))


def test_an_edit_of_the_workspace_context_is_in_the_next_prompt(alice, model):
    chat = alice.create_chat()
    chat.run_turn("One")
    alice.api.patch(f"workspaces/{alice.workspace_id}/", json={"onnie_md": "We sell kites."})
    chat.run_turn("Two")

    first_prompt, second_prompt = (request["messages"][0]["content"] for request in model.requests)
    assert "We sell kites." in second_prompt
    assert "We sell kites." not in first_prompt


def test_the_date_is_sent_with_the_first_message_of_the_day(alice, model):
    chat = alice.create_chat()
    chat.run_turn("One")
    chat.run_turn("Two")

    system_prompt, first_content, _, second_content = (
        message["content"] for message in model.requests[1]["messages"]
    )
    assert "Today is" not in system_prompt
    assert first_content.startswith("One\n\n<context>Today is ")
    assert second_content == "Two"


def test_the_title_is_a_prefix_of_the_first_message(alice, model):
    chat = alice.create_chat()
    chat.run_turn("  What   do we\nknow about " + "pricing " * 20)
    chat.run_turn("And then?")

    title = alice.get(f"chats/{chat.id}/")["title"]
    assert title == "What do we know about pricing pricing pricing pricing…"
    assert len(model.requests) == 2


def test_a_repeated_client_id_returns_the_same_execution(alice, model):
    chat = alice.create_chat()
    first_prompt = chat.send("Hi", client_id="once")
    chat.wait_for_execution(first_prompt)

    assert chat.send("Hi", client_id="once") == first_prompt
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "OK")]


def test_follow_ups_queue_and_never_separate_a_call_from_its_result(alice, model):
    gate = Gate()
    model.queue_steps(
        Completion(gate, calls=[PLAN_CALL]), Completion("A"), Completion("B"), Completion("C")
    )
    chat = alice.create_chat()
    chat.send("One")
    assert gate.reached_event.wait(30)
    chat.send("Two")
    last_turn_id = chat.send("Three")
    assert chat.get_transcript() == [("user", "One"), ("user", "Two"), ("user", "Three")]

    gate.open()
    chat.wait_for_execution(last_turn_id)

    contents = [content if role != "tool" else role for role, content in chat.get_transcript()]
    assert contents == ["One", "", "tool", "A", "Two", "B", "Three", "C"]


@pytest.mark.parametrize(("tier", "max_iterations"), [("fast", 20), ("pro", 30)])
def test_the_iteration_cap_preserves_the_results_and_the_next_turn_continues(
    alice, model, tier, max_iterations
):
    model.queue_steps(*[PLAN_CALL] * max_iterations, Completion("Finished."))
    chat = alice.create_chat(tier=tier)

    capped_execution = chat.run_turn("Work")

    assert (capped_execution["status"], capped_execution["reason"]) == (
        "interrupted",
        "iteration_cap",
    )
    assert [row["iteration"] for row in capped_execution["ledger"]] == list(
        range(1, max_iterations + 1)
    )
    assert chat.run_turn("Continue")["status"] == "completed"
    assert (
        sum(message["role"] == "tool" for message in model.requests[-1]["messages"])
        == max_iterations
    )


def test_stop_preserves_the_partial_text_and_disconnects_from_the_model(alice, model):
    model.queue_steps(Completion("So far", Gate(), " and more"))
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        execution_id = chat.send("Hi")
        socket.read_until_text("So far")
        chat.post_action(execution_id, "stop")
        assert socket.read_until("execution_end")["status"] == "interrupted"

    execution = chat.wait_for_execution(execution_id)
    assert execution["reason"] == "stopped"
    assert [row["estimated"] for row in execution["ledger"]] == [True]
    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "So far")]
    wait_for(lambda: model.disconnect_count == 1)


def test_stop_cancels_before_the_first_token(alice, model):
    gate = Gate()
    model.queue_steps(Completion(gate, "Never"))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    assert chat.wait_for_execution(chat.post_action(execution_id, "stop"))["reason"] == "stopped"
    assert chat.run_turn("Again")["status"] == "completed"
    assert chat.get_transcript() == [("user", "Hi"), ("user", "Again"), ("assistant", "OK")]


def test_stopping_a_queued_message_withdraws_it_and_does_not_cancel_the_active_reply(alice, model):
    gate = Gate()
    model.queue_steps(Completion("One ", gate, "two"))
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        chat.send("Hi")
        socket.read_until_text("One ")
        chat.post_action(chat.send("Never mind"), "stop")
        socket.read_until("execution_end")
        assert socket.text == "One "
        gate.open()
        socket.read_until("execution_end")

    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "One two")]


def test_retry_regenerates_the_reply_and_preserves_the_ledger_rows(alice, model):
    model.queue_steps(Completion("First try"), Completion("Second try"))
    chat = alice.create_chat()

    chat.wait_for_execution(chat.post_action(chat.run_turn("Hi")["id"], "retry", variant="high"))

    assert chat.get_transcript() == [("user", "Hi"), ("assistant", "Second try")]
    assert model.requests[1]["model"] == "scripted-high"
    assert alice.get(f"workspaces/{alice.workspace_id}/usage/")["input_tokens"] == 200


def test_only_the_last_message_can_be_edited_and_only_once_its_turn_has_ended(alice, model):
    gate = Gate()
    model.queue_steps(Completion("A"), Completion(gate, "B"), Completion("C"))
    chat = alice.create_chat()
    first_prompt, second_prompt = chat.run_turn("One")["id"], chat.send("Tow")

    assert alice.post(f"executions/{second_prompt}/edit/", content="Two").status_code == 409
    gate.open()
    chat.wait_for_execution(second_prompt)
    assert alice.post(f"executions/{first_prompt}/edit/", content="Uno").status_code == 409
    chat.wait_for_execution(chat.post_action(second_prompt, "edit", content="Two"))

    assert [content for _, content in chat.get_transcript()] == ["One", "A", "Two", "C"]
    assert b"Tow" not in model.bodies[-1]


def test_deleting_a_chat_in_mid_reply_ends_the_call(alice, model):
    gate = Gate()
    model.queue_steps(Completion("Hi", gate))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    assert alice.api.delete(f"chats/{chat.id}/").status_code == 204

    wait_for(lambda: model.disconnect_count == 1)
    assert alice.api.get(f"executions/{execution_id}/").status_code == 404
    assert wait_for(lambda: alice.run_sql("SELECT estimated FROM engine_token_ledger")) == [(True,)]
