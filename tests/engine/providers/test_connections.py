"""Credentials, reuse, cancellation and deadlines."""

import asyncio

import pytest
import uvloop
from msgspec.structs import replace

from engine.providers import client, connections
from engine.providers.client import stream_reply
from engine.providers.connections import close_clients
from engine.providers.types import Endpoint, Model, ProviderError, Request
from tests.engine.providers.wire import (
    API_KEY,
    USER_MESSAGE,
    build_delta,
    build_finish_chunk,
    wait_until,
)
from tests.support.scripted_model import Completion, Disconnect, Gate, RawStream


@pytest.mark.parametrize(
    ("key", "expected_header"), [(f"{API_KEY}\n", f"Bearer {API_KEY}"), ("", None)]
)
def test_no_environment_variable_is_sent(provider, monkeypatch, key, expected_header):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Token: ambient")
    provider.request_reply(model=provider.build_model(key=key))
    assert provider.headers[0].get("authorization") == expected_header
    assert "ambient" not in str(provider.headers)


def test_one_connection_is_reused_until_the_clients_are_closed(provider_per_api):
    async def send_requests():
        for _ in range(3):
            await provider_per_api.fetch_reply()
        assert provider_per_api.connection_count == 1
        await close_clients()
        await provider_per_api.fetch_reply()
        assert provider_per_api.connection_count == 2

    uvloop.run(send_requests())


def test_only_a_stale_pooled_connection_is_retried(provider):
    provider.queue_steps(
        Disconnect(), Completion("One"), Disconnect(), Completion("Two"), Disconnect(), Disconnect()
    )

    async def send_requests():
        with pytest.raises(ProviderError, match="ended the stream early"):
            await provider.fetch_reply()
        assert [(await provider.fetch_reply()).text for _ in range(2)] == ["One", "Two"]
        with pytest.raises(ProviderError, match="ended the stream early"):
            await provider.fetch_reply()

    asyncio.run(send_requests())


def test_a_password_in_the_url_is_sent_as_basic_authentication(provider):
    provider.request_reply(
        model=Model(Endpoint(provider.url.replace("//", "//me:pw@")), "scripted")
    )
    assert provider.headers[0]["authorization"] == "Basic bWU6cHc="


def test_a_temporary_event_loop_closes_its_clients(provider):
    assert asyncio.run(connections.get_client(provider.build_model().endpoint)).is_closed()


def test_streams_do_not_queue_for_connections(provider):
    gate = Gate()
    provider.queue_steps(*[Completion(gate, "Hi")] * 150)

    async def send_requests():
        replies = asyncio.gather(*(provider.fetch_reply() for _ in range(150)))
        await wait_until(lambda: len(provider.requests) == 150)
        gate.open()
        return await replies

    assert {reply.text for reply in uvloop.run(send_requests())} == {"Hi"}


@pytest.mark.parametrize("initial_content", [[], ["So"]])
def test_text_is_delivered_immediately_and_cancelling_disconnects(
    provider_per_api, initial_content
):
    gate, chunks = Gate(), []
    provider_per_api.queue_steps(Completion(*initial_content, gate, "never"))

    async def send_requests():
        task = asyncio.create_task(
            stream_reply(provider_per_api.build_model(), Request("", [USER_MESSAGE]), chunks.append)
        )
        await wait_until(lambda: gate.reached_event.is_set() and chunks == initial_content)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await wait_until(lambda: provider_per_api.disconnect_count == 1)

    uvloop.run(send_requests())


def stream_delayed_chunks(
    provider, initial_content, chunk, chunk_interval_seconds, max_idle_seconds
):
    """Stream `first`, then `chunk` 40 times, `gap_seconds` apart, then a finish event."""
    gates = [Gate() for _ in range(40)]
    provider.queue_steps(
        RawStream(
            initial_content,
            *(part for gate in gates for part in (gate, chunk)),
            build_finish_chunk(),
        )
    )

    async def send_requests():
        model = replace(provider.build_model(), idle_timeout_seconds=max_idle_seconds)
        task = asyncio.create_task(provider.fetch_reply(model=model))
        await wait_until(lambda: provider.requests or task.done())
        for gate in gates:
            await asyncio.wait([task], timeout=chunk_interval_seconds)
            gate.open()
        return await task

    return asyncio.run(send_requests())


@pytest.mark.parametrize("keep_alive_chunk", [b": processing\n\n", build_delta(content="")])
@pytest.mark.parametrize("initial_content", ["", "So"])
def test_keep_alives_do_not_extend_the_deadline(provider, keep_alive_chunk, initial_content):
    with pytest.raises(ProviderError, match="went silent") as exc_info:
        stream_delayed_chunks(
            provider,
            build_delta(content=initial_content),
            keep_alive_chunk,
            chunk_interval_seconds=0.05,
            max_idle_seconds=0.4,
        )
    assert exc_info.value.is_transient


def test_reasoning_extends_the_deadline(provider):
    reply = stream_delayed_chunks(
        provider,
        build_delta(content="So"),
        build_delta(reasoning="Hmm"),
        chunk_interval_seconds=0.05,
        max_idle_seconds=1.5,
    )
    assert reply.text == "So"


def test_an_unclosed_stream_after_done_does_not_block(provider):
    assert (
        provider.request_reply(
            RawStream(build_delta(content="Hi"), build_finish_chunk(), "[DONE]", Gate())
        ).text
        == "Hi"
    )


def test_an_oversized_line_is_rejected(provider, monkeypatch):
    monkeypatch.setattr(client, "MAX_EVENT_BYTES", 1000)
    assert "too large" in str(provider.expect_error(RawStream(b"data: " + b"x" * 2000, Gate())))
