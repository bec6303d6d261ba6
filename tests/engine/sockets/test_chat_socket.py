from contextlib import contextmanager
from uuid import uuid4

import pytest
import redis
from django.conf import settings

from engine.executions.chat_writer import get_chat_group
from tests.support.clients import ApiClient, is_socket_rejected, open_socket, post_form
from tests.support.scripted_model import Call, Completion, Gate
from workspaces.realtime.event_loop import broadcast_message
from workspaces.rendering.markdown import render_markdown

PLAN_CALL = Call("update_plan", {"steps": []})


@contextmanager
def drop_broadcasts():
    valkey = redis.Redis.from_url(settings.REDIS_URL)
    valkey.execute_command("ACL SETUSER default -publish")
    try:
        yield
    finally:
        valkey.execute_command("ACL SETUSER default +publish")


def test_two_sockets_receive_the_same_numbered_events_and_text(alice, model):
    model.queue_steps(
        Completion("Let me ", "look.", calls=[PLAN_CALL]), Completion("Found 🪁", " it.")
    )
    chat = alice.create_chat()
    with (
        chat.open_socket() as first_socket,
        chat.open_socket(headers=alice.cookie) as second_socket,
    ):
        first_socket.send(content="Hi", variant="high", client_id="mine")
        accepted_frame = first_socket.read_until("accepted")
        for socket in (first_socket, second_socket):
            assert socket.read_until("execution_end")["status"] == "completed"

    stored_seqs = [event["seq"] for event in chat.list_events(accepted_frame["execution_id"])]
    assert (
        first_socket.sequence_numbers
        == second_socket.sequence_numbers
        == stored_seqs
        == list(range(1, 8))
    )
    assert first_socket.replies == second_socket.replies == ["Let me look.", "Found 🪁 it."]
    assert {frame["execution_id"] for frame in first_socket.frames} == {
        accepted_frame["execution_id"]
    }
    assert (accepted_frame["client_id"], model.requests[0]["model"]) == ("mine", "scripted-high")


def test_a_socket_that_connects_in_mid_reply_receives_the_partial_text(alice, model):
    gate = Gate()
    model.queue_steps(Completion("One ", "two ", gate, "three"))
    chat = alice.create_chat()
    with chat.open_socket() as early_socket:
        chat.send("Hi")
        early_socket.read_until_text("One two ")
        with chat.open_socket(after=early_socket.sequence_numbers[-1]) as late_socket:
            late_socket.read_until_text("One two ")
            gate.open()
            late_socket.read_until("execution_end")
        early_socket.read_until("execution_end")

    assert late_socket.sequence_numbers == [2, 3]
    for socket in (early_socket, late_socket):
        assert (
            "".join(frame["text"] for frame in socket.frames if frame["type"] == "delta")
            == "One two three"
        )


@pytest.mark.parametrize(
    ("after", "sequence_numbers", "replies"),
    [(0, [1, 2, 3], ["A"]), (1, [2, 3], ["A"]), (2, [3], [])],
)
def test_the_after_parameter_replays_missed_events(alice, model, after, sequence_numbers, replies):
    model.queue_steps(Completion("A"))
    chat = alice.create_chat()
    chat.run_turn("Hi")

    with chat.open_socket(after) as socket:
        socket.read_until("execution_end")

    assert (socket.sequence_numbers, socket.replies) == (sequence_numbers, replies)


def test_a_late_delta_of_an_ended_reply_is_not_shown(alice, model):
    chat = alice.create_chat()
    execution_id = chat.run_turn("Hi")["id"]
    late_delta = {
        "type": "delta",
        "execution_id": execution_id,
        "since": 1,
        "offset": 0,
        "text": "Old",
    }

    with chat.open_socket(after=10**9) as socket:
        broadcast_message(get_chat_group(chat.id), late_delta)
        chat.send("Again")
        assert socket.read_frame()["seq"] == 4


def test_lost_broadcasts_cause_no_sequence_gap(alice, model):
    first_gate, second_gate, third_gate = Gate(), Gate(), Gate()
    model.queue_steps(
        Completion("One", first_gate, calls=[PLAN_CALL]),
        Completion(second_gate, "Two ", third_gate, "three"),
    )
    chat = alice.create_chat()
    with chat.open_socket() as socket:
        execution_id = chat.send("Hi")
        socket.read_until_text("One")
        with drop_broadcasts():
            first_gate.open()
            assert second_gate.reached_event.wait(30)
        second_gate.open()
        socket.read_until_text("Two ")
        with drop_broadcasts():  # No later message will reveal this loss.
            third_gate.open()
            chat.wait_for_execution(execution_id)
            socket.read_until("execution_end")

    assert socket.sequence_numbers == list(range(1, 8))
    assert socket.replies == ["One", "Two three"]


def test_stop_is_delivered_even_when_its_broadcast_is_lost(alice, model):
    gate = Gate()
    model.queue_steps(Completion(gate))
    chat = alice.create_chat()
    execution_id = chat.send("Hi")
    assert gate.reached_event.wait(30)

    with drop_broadcasts():
        assert (
            chat.wait_for_execution(chat.post_action(execution_id, "stop"))["reason"] == "stopped"
        )


def test_the_longest_reply_is_within_the_frame_limit_of_any_client(alice, model):
    model.queue_steps(Completion(*["語" * 100_000] * 19))
    chat = alice.create_chat()
    chat.run_turn("Hi")

    with chat.open_socket() as socket:
        socket.read_until("execution_end")

    assert socket.replies == ["語" * 1_900_000]
    assert chat.run_turn("And now?")["status"] == "completed"


def test_a_cross_origin_socket_is_rejected(site, alice):
    path = alice.create_chat().socket_path

    assert not is_socket_rejected(site, path, {**alice.cookie, "Origin": site.url})
    for origin in ("https://example.com", "http://127.0.0.1:1", "null", "http://["):
        assert is_socket_rejected(site, path, {**alice.cookie, "Origin": origin})


def test_an_invalid_socket_url_is_rejected(site, alice):
    path = alice.create_chat().socket_path
    invalid_paths = ["/ws/chats/nonsense/", "/", f"/ws/chats/{uuid4()}/", f"{path}?{'a&' * 1001}"]

    for address in (
        *invalid_paths,
        *(f"{path}?after={after}" for after in ("x", "%FF", "9" * 5000)),
    ):
        assert is_socket_rejected(site, address, alice.auth_headers), address


@pytest.mark.parametrize("reason", ["token revoked", "logged out", "removed", "chat deleted"])
def test_a_socket_closes_when_access_is_revoked(site, alice, reason):
    user_client = alice.add_member("member")
    chat = user_client.create_chat()
    with chat.open_socket(headers=user_client.cookie if reason == "logged out" else None) as socket:
        match reason:
            case "token revoked":
                user_client.api.delete(f"tokens/{user_client.get('tokens/')['results'][0]['id']}/")
            case "logged out":
                post_form(user_client.web_client, "/logout/", form_path=f"/w/{alice.workspace_id}/")
            case "removed":
                alice.api.delete(
                    f"workspaces/{alice.workspace_id}/members/{user_client.member.id}/"
                )
            case "chat deleted":
                user_client.api.delete(f"chats/{chat.id}/")
        assert socket.wait_for_close() == 4404


def test_a_revoked_token_sends_nothing_even_if_the_notification_is_lost(site, alice):
    token = alice.post("tokens/", name="Script").json()
    chat = alice.create_chat()
    with (
        chat.open_socket(headers=ApiClient(site, token["token"]).auth_headers) as socket,
        drop_broadcasts(),
    ):
        alice.api.delete(f"tokens/{token['id']}/")
        socket.send(content="Hi")
        assert socket.wait_for_close() == 4404

    assert chat.list_messages() == []


def test_an_invalid_frame_returns_an_error_and_the_socket_remains_open(alice, model):
    frames = ["", "{", "[]", "null", b"\xff", "[" * 100_000, '{"type": "stop"}', '{"type": "send"}']
    fields = [{"content": []}, {"content": " "}, {"content": "Hi", "variant": "\ud800"}]
    with alice.create_chat().open_socket() as socket:
        for frame in frames:
            socket.connection.send(frame)
            assert socket.read_frame()["type"] == "error"
        for frame_fields in fields:
            socket.send(**frame_fields, client_id="draft")
            response = socket.read_frame()
            assert (response["type"], response["client_id"]) == ("error", "draft")
        socket.send(content="Hi")
        assert socket.read_until("execution_end")["status"] == "completed"


def test_previews_concatenate_to_the_stored_rendering(alice, model):
    chunks = ["# Kites\n\nOne **", "two**\n\n- a\n", "\n- b\n\n```py\nif", " x:\n```\n\n<b>End"]
    gates = [Gate() for _ in chunks]
    model.queue_steps(
        Completion(
            *(step for chunk_and_gate in zip(chunks, gates, strict=True) for step in chunk_and_gate)
        )
    )
    chat = alice.create_chat()
    with chat.open_socket(format="html") as socket:
        chat.send("Hi")
        text = stable_html = ""
        for chunk, gate in zip(chunks, gates, strict=True):
            preview = socket.read_until("preview")
            text += chunk
            stable_html = (
                preview["settled"] if preview["first"] else stable_html + preview["settled"]
            )
            assert stable_html + preview["rest"] == render_markdown(text)
            gate.open()
        assert "content" not in socket.read_until("message")

    assert stable_html.startswith("<h1>")
    assert chat.get_transcript()[-1] == ("assistant", text)


def test_the_first_broadcast_after_a_valkey_disconnect_is_delivered(site, alice):
    with open_socket(site, f"/ws/workspaces/{alice.workspace_id}/", alice.auth_headers) as socket:
        for _ in range(2):
            alice.create("pages", title="News")
            assert "changed" in socket.recv(timeout=10)
            with redis.Redis.from_url(settings.REDIS_URL) as valkey:
                for client in valkey.client_list():
                    if client["cmd"] == "publish":
                        valkey.client_kill_filter(_id=client["id"])
