"""The layer on a Valkey of its own, which the tests freeze, kill and restart."""

import asyncio
import signal
import socket
import subprocess
import time
from tempfile import TemporaryDirectory

import pytest
import redis

from onnie.supervisor.programs import SERVICES_BUNDLE
from workspaces.realtime.channel_layer import ValkeyChannelLayer
from workspaces.realtime.event_loop import submit_coroutine


class ValkeyServer:
    def __init__(self, url, options):
        self.url, self.options, self.client = url, options, redis.from_url(url)

    def start(self):
        command = [SERVICES_BUNDLE.get_executable("valkey-server"), "--save", "", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self.wait_for_groups()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait_for_groups(self, *expected_groups):
        """Wait until Valkey responds, and has subscribers for exactly `expected_groups`."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            try:
                groups = {name.decode() for name in self.client.pubsub_channels()}
            except redis.ConnectionError:
                groups = None
            if groups == set(expected_groups):
                return
            time.sleep(0.02)
        raise AssertionError(f"Expected subscribers for {expected_groups}, found {groups}")


@pytest.fixture(params=["unix", "tcp"])
def valkey(request):
    if not SERVICES_BUNDLE.is_installed:
        SERVICES_BUNDLE.install()
    with TemporaryDirectory() as directory:
        if request.param == "unix":
            path = f"{directory}/valkey.sock"
            server = ValkeyServer(f"unix://{path}", ["--port", "0", "--unixsocket", path])
        else:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                port = str(listener.getsockname()[1])
            options = ["--bind", "127.0.0.1", "--port", port]
            server = ValkeyServer(f"redis://127.0.0.1:{port}", options)
        server.start()
        yield server
        server.kill()


@pytest.fixture
def run_coroutine():
    """Run a coroutine on a loop other than the background one, as Daphne does."""
    with asyncio.Runner() as runner:
        yield lambda coroutine, timeout_seconds=30: runner.run(
            asyncio.wait_for(coroutine, timeout_seconds)
        )


async def join_group(layer, group):
    await layer.group_add(group, channel := await layer.new_channel())
    return channel


def test_each_member_of_a_group_receives_its_messages_in_order(valkey, run_coroutine):
    layer, sender_layer = ValkeyChannelLayer(valkey.url), ValkeyChannelLayer(valkey.url)
    first_channel, second_channel, other_channel = (
        run_coroutine(join_group(layer, group)) for group in ("a", "a", "b")
    )
    run_coroutine(asyncio.to_thread(valkey.wait_for_groups, "a", "b"))
    messages = [{"type": "count", "index": index} for index in range(200)]

    for message in messages:
        submit_coroutine(sender_layer.group_send("a", message))
    run_coroutine(sender_layer.group_send("b", {"type": "last"}))

    for channel in (first_channel, second_channel):
        assert [run_coroutine(layer.receive(channel)) for _ in messages] == messages
    assert run_coroutine(layer.receive(other_channel)) == {"type": "last"}


def test_a_group_is_unsubscribed_when_its_last_member_leaves(valkey, run_coroutine):
    layer = ValkeyChannelLayer(valkey.url)
    first_channel, second_channel, other_channel = (
        run_coroutine(join_group(layer, group)) for group in ("a", "a", "b")
    )

    for group, channel in [
        ("a", first_channel),
        ("a", first_channel),
        ("b", other_channel),
        ("b", other_channel),
    ]:
        run_coroutine(layer.group_discard(group, channel))

    run_coroutine(asyncio.to_thread(valkey.wait_for_groups, "a"))
    run_coroutine(layer.group_send("a", {"type": "news"}))
    assert run_coroutine(layer.receive(second_channel)) == {"type": "news"}


@pytest.mark.parametrize("fault_kind", ["frozen", "killed"])
def test_an_outage_blocks_no_call_and_subscriptions_are_restored(valkey, run_coroutine, fault_kind):
    layer, new_layer = ValkeyChannelLayer(valkey.url), ValkeyChannelLayer(valkey.url)
    channels = {"before": (layer, run_coroutine(join_group(layer, "before")))}
    run_coroutine(layer.group_send("nobody", {"type": "news"}))
    submit_coroutine(layer.wait_until_published()).result()

    valkey.process.send_signal(signal.SIGSTOP) if fault_kind == "frozen" else valkey.kill()
    run_coroutine(layer.group_send("nobody", {"type": "news"}), timeout_seconds=4)
    for group, member_layer in [("during", layer), ("first", new_layer)]:
        channels[group] = (
            member_layer,
            run_coroutine(join_group(member_layer, group), timeout_seconds=4),
        )
    valkey.process.send_signal(signal.SIGCONT) if fault_kind == "frozen" else valkey.start()

    run_coroutine(asyncio.to_thread(valkey.wait_for_groups, *channels))
    for group, (member_layer, channel) in channels.items():
        run_coroutine(layer.group_send(group, {"type": group}))
        assert run_coroutine(member_layer.receive(channel)) == {"type": group}
