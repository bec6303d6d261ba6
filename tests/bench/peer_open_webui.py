"""Open WebUI 0.12, driven with the requests and socket frames its browser sends.

Options (--set): exe=PATH, port=N, builtin_tools=1 (leave its built-in tools and
memory on, as shipped). An upper-case key is passed on as an environment variable.
The browser's sidebar refreshes during a turn are not replayed.
"""

import asyncio
import json
import os
import secrets
import subprocess
import time
import uuid
from pathlib import Path

import aiohttp

from tests.bench.product import Client, Product

SERVER_ENVIRONMENT = {
    # No network access except to the paced model.
    "OFFLINE_MODE": "true",
    "ENABLE_OLLAMA_API": "false",
    "ENABLE_VERSION_UPDATE_CHECK": "false",
    "ENABLE_COMMUNITY_SHARING": "false",
    "ENABLE_PIP_INSTALL_FRONTMATTER_REQUIREMENTS": "false",
    "ENABLE_OTEL": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "RAG_EMBEDDING_ENGINE": "openai",
    "OPENAI_API_KEY": "none",
    # No background model calls.
    "ENABLE_TITLE_GENERATION": "false",
    "ENABLE_TAGS_GENERATION": "false",
    "ENABLE_FOLLOW_UP_GENERATION": "false",
    # Its performance settings.
    "ENABLE_PERSISTENT_CONFIG": "false",
    "CHAT_RESPONSE_STREAM_DELTA_CHUNK_SIZE": "10",
    "ENABLE_CHAT_RESPONSE_STREAM_INPLACE_APPEND": "true",
    "UVICORN_WS_PER_MESSAGE_DEFLATE": "false",
    "GLOBAL_LOG_LEVEL": "WARNING",
    "ENV": "prod",
    "PASSWORD_HASH_ALGORITHM": "argon2",  # Only makes creating 200 users quicker.
}
URL_PREFIXES = ("", "RAG_", "IMAGES_", "AUDIO_STT_", "AUDIO_TTS_", "AUDIO_REALTIME_")
PUBLIC_READ_GRANTS = [{"principal_type": "user", "principal_id": "*", "permission": "read"}]
TOOL_SOURCE = '''class Tools:
    async def echo(self, text: str) -> str:
        """Return the text."""
        return text
'''


def build_account(name):
    return {"name": name, "email": f"{name}@example.com", "password": secrets.token_hex(12)}


class OpenWebUI(Product):
    admin = process = http = None
    secret = secrets.token_hex(32)

    async def call_api(self, path, user=None, body=None):
        headers = {"Authorization": f"Bearer {user['token']}"} if user else {}
        async with self.http.request(
            "POST" if body else "GET", path, json=body, headers=headers
        ) as response:
            response.raise_for_status()
            return await response.json()

    async def start(self):
        port = self.options.get("port", "18480")
        self.has_builtin_tools = self.options.get("builtin_tools") == "1"
        env = {
            **SERVER_ENVIRONMENT,
            **{f"{prefix}OPENAI_API_BASE_URL": self.model_url for prefix in URL_PREFIXES},
            **{
                option_name: value
                for option_name, value in self.options.items()
                if option_name.isupper()
            },
            "PATH": os.defpath,
            "HOME": str(self.output_directory),
            "DATA_DIR": str(self.output_directory),
            "WEBUI_SECRET_KEY": self.secret,
        }
        command = [
            Path(self.options["exe"]).absolute(),
            "serve",
            "--host",
            "127.0.0.1",
            "--port",
            port,
        ]
        with (self.output_directory / "server.log").open("ab") as log_file:
            self.process = subprocess.Popen(
                command, env=env, cwd=self.output_directory, stdout=log_file, stderr=log_file
            )
        self.pid = self.process.pid
        self.http = aiohttp.ClientSession(
            f"http://127.0.0.1:{port}",
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        deadline = time.time() + 180
        while True:
            try:
                await self.call_api("/ready")
                break
            except aiohttp.ClientError:
                if self.process.poll() is not None or time.time() > deadline:
                    raise RuntimeError("Open WebUI did not start; see server.log") from None
                await asyncio.sleep(0.05)
        if not self.admin:
            await self.provision_accounts()

    async def provision_accounts(self):
        self.admin = await self.call_api("/api/v1/auths/signup", body=build_account("admin"))
        tool = {"id": "echo", "name": "Echo", "meta": {}, "content": TOOL_SOURCE}
        model_metadata = {
            "toolIds": ["echo"],
            "capabilities": {"builtin_tools": self.has_builtin_tools, "usage": True},
        }
        model = {
            "id": "paced",
            "name": "paced",
            "meta": model_metadata,
            "params": {"function_calling": "native"},
        }
        await self.call_api(
            "/api/v1/tools/create", self.admin, {**tool, "access_grants": PUBLIC_READ_GRANTS}
        )
        await self.call_api(
            "/api/v1/models/create", self.admin, {**model, "access_grants": PUBLIC_READ_GRANTS}
        )
        self.model_item = (await self.call_api("/api/models", self.admin))["data"][0]

    async def stop(self):
        if self.process:
            await self.http.close()
            self.process.terminate()
            try:
                await asyncio.to_thread(self.process.wait, 20)
            except subprocess.TimeoutExpired:
                self.process.kill()

    async def create_client(self):
        # Sign-up closes after the first account, so the admin adds the rest.
        form = {**build_account(f"user{uuid.uuid4().hex[:8]}"), "role": "user"}
        tab = Tab(self, await self.call_api("/api/v1/auths/add", self.admin, form))
        await tab.connect()
        return tab

    async def can_admin_read(self, client):
        try:
            chats = await self.call_api(f"/api/v1/chats/list/user/{client.user['id']}", self.admin)
            chat = await self.call_api(f"/api/v1/chats/{client.chat_id}", self.admin)
        except aiohttp.ClientResponseError as error:
            if error.status in (401, 403, 404):
                return False
            raise
        return client.chat_id in json.dumps(chats) and "w0 w1" in json.dumps(chat)


class Tab(Client):
    def __init__(self, server, user):
        self.server, self.user = server, user
        self.chat_id = self.reply_id = self.reply_future = None

    async def emit_event(self, *event):
        await self.websocket.send_str("42" + json.dumps(event))

    async def emit_chat_event(self, kind):
        await self.emit_event("events:chat", {"chat_id": self.chat_id, "data": {"type": kind}})

    async def connect(self):
        auth_payload = {"token": self.user["token"]}
        self.websocket = await self.server.http.ws_connect(
            "/ws/socket.io/?EIO=4&transport=websocket", compress=15
        )
        await self.websocket.receive_str()
        await self.websocket.send_str("40" + json.dumps(auth_payload))
        while not (frame := await self.websocket.receive_str()).startswith("40"):
            pass
        self.session_id = json.loads(frame[2:])["sid"]
        await self.emit_event("user-join", {"auth": auth_payload})
        if self.chat_id:
            await self.emit_chat_event("join")
        self.reader = asyncio.create_task(self.read_frames())

    async def disconnect(self):
        self.reader.cancel()
        await self.websocket.close()

    async def read_frames(self):
        async for frame in self.websocket:
            if frame.data == "2":
                await self.websocket.send_str("3")
                await self.emit_event("heartbeat", {})
            elif str(frame.data).startswith('42["events",'):
                event = json.loads(frame.data[2:])[1]
                if (
                    event.get("message_id") == self.reply_id
                    and self.reply_future
                    and not self.reply_future.done()
                ):
                    self.on_event(event["data"]["type"], event["data"].get("data"))
        if self.reply_future and not self.reply_future.done():
            self.reply_future.set_exception(ConnectionError("the server closed the socket"))

    def on_event(self, kind, data):
        if kind == "response:completion" and data.get("type") == "response.output_text.delta":
            self.on_text(data["delta"])
        elif kind == "chat:message:error" or (kind == "chat:completion" and data.get("error")):
            self.reply_future.set_exception(RuntimeError(str(data)))
        elif kind == "chat:completion" and data.get("done"):
            self.reply_future.set_result(None)

    async def start_thread(self):
        if self.chat_id:
            await self.emit_chat_event("leave")
        self.chat_id = self.reply_id = None

    async def run_turn(self, text):
        parent, self.reply_id = self.reply_id, str(uuid.uuid4())
        self.reply_future = asyncio.get_running_loop().create_future()
        body = {
            "stream": True,
            "model": "paced",
            "model_item": self.server.model_item,
            "params": {},
            "tool_ids": ["echo"],
            "features": {"memory": self.server.has_builtin_tools},
            "background_tasks": {},
            "session_id": self.session_id,
            "id": self.reply_id,
            "message_ids": [{"model_id": "paced", "message_id": self.reply_id, "modelIdx": 0}],
            "parent_id": parent,
            "user_message": {
                "id": str(uuid.uuid4()),
                "parentId": parent,
                "childrenIds": [self.reply_id],
                "role": "user",
                "content": text,
                "timestamp": int(time.time()),
                "models": ["paced"],
            },
        }
        if self.chat_id:
            body["chat_id"] = self.chat_id
        result = await self.server.call_api("/api/chat/completions", self.user, body)
        if not self.chat_id:  # The first message makes the stored chat.
            self.chat_id = result["chat_id"]
            await self.emit_chat_event("join")
        await self.reply_future

    async def fetch_last_reply(self):
        chat = await self.server.call_api(f"/api/v1/chats/{self.chat_id}", self.user)
        tasks = await self.server.call_api(f"/api/tasks/chat/{self.chat_id}", self.user)
        reply = chat["chat"]["history"]["messages"][self.reply_id]
        output = reply.get("output") or []
        parts = [
            part["text"] for item in output if item["type"] == "message" for part in item["content"]
        ]
        return {
            "text": "".join(parts) or reply.get("content", ""),
            "tool_calls": sum(item["type"] == "function_call" for item in output),
            "done": reply.get("done"),
            "error": reply.get("error"),
            "running": bool(tasks["task_ids"]),
        }
