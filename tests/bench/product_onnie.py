"""The real `onnie up` with the demo workspace and 1,000 memories, driven as its chat page would.

Option (--set): format=text (the documented socket, by default) or html (the chat page's).
"""

import asyncio
import json
import re
import secrets
import uuid
from contextlib import asynccontextmanager, suppress
from itertools import cycle, islice
from urllib.parse import urlsplit

import aiohttp

from tests.bench import sentences
from tests.bench.product import Client, Product
from tests.support.instance import Instance

MEMORY_COUNT = 1000
HTML_TAG_PATTERN = re.compile(r"<[^>]*>")


class Onnie(Product):
    tool = ("update_plan", {"steps": [{"title": "hi", "status": "done"}]})
    admin = http = None

    def __init__(self, output_directory, model_url, options):
        super().__init__(output_directory, model_url, options)
        self.tab_class = {"text": Tab, "html": HtmlTab}[options.get("format", "text")]
        models = {"OPENAI_BASE_URL": model_url, "ONNIE_MODEL": "paced", "ONNIE_IMAGE_MODEL": "none"}
        self.site = Instance(output_directory / "data", models)

    async def call_api(self, path, headers, body=None):
        method = "GET" if body is None else "POST"
        async with self.http.request(
            method, f"/api/v1/{path}", json=body, headers=headers
        ) as response:
            return await response.json()

    async def start(self):
        await asyncio.to_thread(self.site.start)
        self.pid = self.site.process.pid  # The supervisor: Postgres and Valkey are its children.
        self.http = aiohttp.ClientSession(
            self.site.url,
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            cookie_jar=aiohttp.DummyCookieJar(),
            raise_for_status=True,
        )
        if not self.admin:
            await self.provision_accounts()

    async def provision_accounts(self):
        account = ["--email", "admin@example.com", "--workspace", "Bench", "--role", "admin"]
        adduser_result = await asyncio.to_thread(self.site.run, "adduser", *account, check=True)
        self.admin = {"Authorization": f"Bearer {adduser_result.stdout.splitlines()[-1]}"}
        demo_result = await asyncio.to_thread(self.site.run, "demo", check=True)
        self.workspace_path = f"workspaces/{re.search('/w/([^/]+)/', demo_result.stdout)[1]}"
        for body in sentences.generate_memories(MEMORY_COUNT):
            await self.call_api(f"{self.workspace_path}/memories/", self.admin, body)

    async def stop(self):
        if self.http:
            await self.http.close()
            await asyncio.to_thread(self.site.stop)
            with (self.output_directory / "server.log").open("a") as log_file:
                log_file.write(self.site.output)

    async def create_client(self):
        invitation = await self.call_api(
            f"{self.workspace_path}/invitations/", self.admin, {"role": "member"}
        )
        page, name = urlsplit(invitation["url"]).path, f"user{uuid.uuid4().hex[:8]}"
        form = {"name": name, "email": f"{name}@example.com", "password": secrets.token_hex(12)}
        async with self.http.get(page) as form_response:
            headers = self.build_browser_headers(form_response.cookies)
        async with self.http.post(
            page, data=form, headers=headers, allow_redirects=False
        ) as join_response:
            if join_response.status != 302:
                raise RuntimeError(f"the invitation's page refused {name}")
            return self.tab_class(self, self.build_browser_headers(join_response.cookies))

    @asynccontextmanager
    async def open_idle_tabs(self, clients, tab_count):
        tabs = [
            self.tab_class(self, client.headers) for client in islice(cycle(clients), tab_count)
        ]
        for tab in tabs:
            tab.chat_id = (await tab.call_api(f"{self.workspace_path}/chats/", {}))["id"]
            await tab.connect()
        yield
        await asyncio.gather(*(tab.disconnect() for tab in tabs))

    def build_browser_headers(self, cookies):
        return {
            "Cookie": "; ".join(f"{name}={cookie.coded_value}" for name, cookie in cookies.items()),
            "X-CSRFToken": cookies["csrftoken"].value,
            "Origin": self.site.url,
        }

    async def can_admin_read(self, client):
        try:
            messages = await self.call_api(f"chats/{client.chat_id}/messages/", self.admin)
        except aiohttp.ClientResponseError as error:
            if error.status in (401, 403, 404):
                return False
            raise
        return "w0 w1" in json.dumps(messages)


class Tab(Client):
    """Reads the reply from text deltas."""

    query = ""

    def __init__(self, server, headers, chat_id=None):
        self.server, self.headers, self.chat_id = server, headers, chat_id
        self.websocket = self.turn_future = None
        self.last_sequence_number = 0
        self.text = self.emitted_text = ""

    async def call_api(self, path, body=None):
        return await self.server.call_api(path, self.headers, body)

    async def connect(self):
        path = f"/ws/chats/{self.chat_id}/?after={self.last_sequence_number}{self.query}"
        self.websocket = await self.server.http.ws_connect(path, headers=self.headers, compress=15)
        self.reader = asyncio.create_task(self.read_frames())

    async def disconnect(self):
        if self.websocket:
            self.reader.cancel()
            await self.websocket.close()
            self.websocket = None

    async def read_frames(self):
        async for message in self.websocket:
            if message.type == aiohttp.WSMsgType.TEXT:
                self.on_frame(json.loads(message.data))
        self.end_turn("the server closed the socket")

    def on_frame(self, frame):
        self.last_sequence_number = frame.get("seq", self.last_sequence_number)
        if frame["type"] == "delta":
            self.update_text(self.text[: frame["offset"]] + frame["text"])
        elif frame["type"] == "execution_end":
            self.end_turn(None if frame["status"] == "completed" else frame["narration"])

    def end_turn(self, error):
        if self.turn_future and not self.turn_future.done():
            self.turn_future.set_result(error)

    def update_text(self, text):
        """Frames replace the text, but `on_text` takes only the new suffix."""
        self.text = text
        if len(text) > len(self.emitted_text):
            self.on_text(text[len(self.emitted_text) :])
            self.emitted_text = text

    async def start_thread(self):
        await self.disconnect()
        self.chat_id, self.last_sequence_number = None, 0

    async def run_turn(self, text):
        self.text = self.emitted_text = ""
        self.turn_future = asyncio.get_running_loop().create_future()
        if not self.chat_id:
            self.chat_id = (await self.call_api(f"{self.server.workspace_path}/chats/", {}))["id"]
            await self.connect()
        body = {"content": text, "client_id": str(uuid.uuid4())}
        self.execution_id = (await self.call_api(f"chats/{self.chat_id}/messages/", body))[
            "execution_id"
        ]
        if error := await self.turn_future:
            raise RuntimeError(error)
        await self.load_stored_reply()
        if self.text != self.emitted_text:
            raise RuntimeError("the reply ended with less text than it had shown")

    async def load_stored_reply(self):
        """Do nothing: the deltas already add up to the stored text."""

    async def fetch_last_reply(self):
        execution = await self.call_api(f"executions/{self.execution_id}/")
        stored_messages = (await self.call_api(f"chats/{self.chat_id}/messages/"))["results"]
        replies = [message for message in stored_messages if message["role"] == "assistant"]
        is_running = execution["status"] == "running"
        return {
            "text": await self.read_partial_text()
            if is_running
            else "".join(stored_reply["content"] for stored_reply in replies),
            "tool_calls": sum(len(reply["tool_calls"]) for reply in replies),
            "done": execution["status"] == "completed",
            "error": execution["error"] or None,
            "running": is_running,
        }

    async def read_partial_text(self):
        """A reloaded page gets an unfinished reply from its new socket."""
        tab, chunks = type(self)(self.server, self.headers, self.chat_id), asyncio.Queue()
        tab.on_text = chunks.put_nowait
        await tab.connect()
        with suppress(TimeoutError):
            await asyncio.wait_for(chunks.get(), 2)
        await tab.disconnect()
        return tab.text


class HtmlTab(Tab):
    """Reads the reply from rendered previews, then fetches the stored message."""

    query = "&format=html"
    committed_html = ""
    fetched_count = 0

    def on_frame(self, frame):
        super().on_frame(frame)
        if frame["type"] == "preview":
            self.committed_html = ("" if frame["first"] else self.committed_html) + frame["settled"]
            self.update_text(HTML_TAG_PATTERN.sub("", self.committed_html + frame["rest"]).strip())

    async def start_thread(self):
        await super().start_thread()
        self.fetched_count = 0

    async def load_stored_reply(self):
        # A short reply can end before any preview. Then this is also its first text.
        stored_messages = (
            await self.call_api(f"chats/{self.chat_id}/messages/?offset={self.fetched_count}")
        )["results"]
        self.fetched_count += len(stored_messages)
        if not stored_messages[-1]["content"].startswith(self.emitted_text):
            raise RuntimeError("the stored reply differs from its previews")
        self.update_text(stored_messages[-1]["content"])
