"""Simulated users who keep chatting through faults by retrying, as a browser does."""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import aiohttp

TIMEOUT_SECONDS = 120
NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)


@dataclass
class ChatClientState:
    """The state that a client builds from one chat's socket frames."""

    chat_id: str
    sequence_numbers: list = field(default_factory=list)
    texts: dict = field(default_factory=dict)  # The streamed text when each reply was stored.
    executions: set = field(default_factory=set)
    ended_execution_ids: set = field(default_factory=set)
    text: str = ""

    def apply_frame(self, frame):
        self.executions.add(frame["execution_id"])
        if "seq" in frame:
            self.sequence_numbers.append(frame["seq"])
        if frame["type"] == "delta":
            self.text = self.text[: frame["offset"]] + frame["text"]
        elif frame["type"] == "message":
            self.texts[frame["seq"]], self.text = self.text, ""
        elif frame["type"] == "execution_end":
            self.ended_execution_ids.add(frame["execution_id"])


@dataclass
class Turn:
    turn_key: str
    write_count: int
    sent_at: float = field(default_factory=time.time)
    execution_id: str | None = None
    duration_seconds: float | None = None

    @property
    def directive(self):
        return f"{self.turn_key} writes {self.write_count}"


class SimulatedUser:
    def __init__(self, http, urls, headers, rng):
        self.http, self.urls, self.headers, self.rng = http, urls, headers, rng
        self.tabs, self.turns, self.tasks = [], [], {}
        self.websocket = self._reader_task = None

    async def invite_member(self, workspace_path, rng):
        """Return a new member who has joined through the invitation page."""
        url = (await self.post(f"{workspace_path}/invitations/", role="member"))["url"]
        page, name = self.urls[0] + urlsplit(url).path, secrets.token_hex(6)
        form = {"name": name, "email": f"{name}@example.com", "password": secrets.token_hex(12)}
        async with self.http.get(page) as form_response:
            headers = _build_browser_headers(form_response.cookies)
        async with self.http.post(
            page, data=form, headers=headers, allow_redirects=False
        ) as join_response:
            return SimulatedUser(
                self.http, self.urls, _build_browser_headers(join_response.cookies), rng
            )

    async def get(self, path):
        url = f"{self.rng.choice(self.urls)}/api/v1/{path}"
        async with self.http.get(url, headers=self.headers) as response:
            return await response.json()

    async def post(self, path, **body):
        url = f"{self.rng.choice(self.urls)}/api/v1/{path}"
        async with self.http.post(url, json=body, headers=self.headers) as response:
            return await response.json()

    async def post_with_retry(self, path, **body):
        while True:
            try:
                return await self.post(path, **body)
            except NETWORK_ERRORS as error:
                if getattr(error, "status", 500) < 500:
                    raise
                await asyncio.sleep(0.3)

    async def open_chat(self, workspace_path):
        self.close_chat()
        self.tabs.append(
            tab := ChatClientState((await self.post_with_retry(f"{workspace_path}/chats/"))["id"])
        )
        self._reader_task = asyncio.create_task(self._read_socket(tab))

    def close_chat(self):
        if self._reader_task:
            self._reader_task.cancel()

    async def run_turn(self):
        tab, turn = self.tabs[-1], self._create_turn()
        self.turns.append(turn)
        with suppress(TimeoutError):  # The checker reports it.
            async with asyncio.timeout(TIMEOUT_SECONDS):
                path = f"chats/{tab.chat_id}/messages/"
                result = await self.post_with_retry(
                    path, content=turn.directive, client_id=turn.turn_key
                )
                turn.execution_id = result["execution_id"]
                while turn.execution_id not in tab.ended_execution_ids:
                    await asyncio.sleep(0.05)
                turn.duration_seconds = time.time() - turn.sent_at

    async def assign_task(self, workspace_path, bot_id):
        with suppress(*NETWORK_ERRORS):  # Not retried, since a retry could create two Tasks.
            turn = self._create_turn()
            task = await self.post(
                f"{workspace_path}/tasks/", title=turn.directive, assignee_bot_id=bot_id
            )
            self.tasks[task["id"]] = turn

    def drop_socket(self):
        if self.websocket and (transport := self.websocket._response.connection):
            transport.close()

    def _create_turn(self):
        return Turn(f"k{self.rng.getrandbits(48):012x}", self.rng.choice([0, 0, 1, 2]))

    async def _read_socket(self, tab):
        while True:
            last_seq = tab.sequence_numbers[-1] if tab.sequence_numbers else 0
            url = f"{self.rng.choice(self.urls)}/ws/chats/{tab.chat_id}/?after={last_seq}"
            with suppress(*NETWORK_ERRORS):
                async with self.http.ws_connect(url, headers=self.headers) as self.websocket:
                    tab.text = ""
                    async for message in self.websocket:
                        if message.type == aiohttp.WSMsgType.TEXT:
                            tab.apply_frame(json.loads(message.data))
            await asyncio.sleep(0.3)


def _build_browser_headers(cookies):
    return {
        "Cookie": "; ".join(f"{name}={cookie.coded_value}" for name, cookie in cookies.items()),
        "X-CSRFToken": cookies["csrftoken"].value,
    }
