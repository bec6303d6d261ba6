"""Test clients that use a running instance over real HTTP and WebSockets."""

import json
import re
from contextlib import contextmanager
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

import httpx2
from django.contrib.auth.hashers import make_password
from django.test import Client
from django.utils.crypto import get_random_string
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from engine.actions.workspaces import provision_workspace
from tests.support.database import is_execution_running
from tests.support.instance import wait_for
from workspaces.actions.accounts import create_account, create_api_token
from workspaces.actions.members import add_member
from workspaces.db.transactions import execute_query, open_user_transaction

PASSWORD = "a long test password"


@cache
def get_password_hash():
    return make_password(PASSWORD)


def generate_email():
    return f"{uuid4().hex[:12]}@example.com"


def create_http_client(site, path="", **options):
    # Plain HTTP on loopback needs neither CA certificates nor a proxy.
    return httpx2.Client(
        base_url=site.url + path, verify=False, trust_env=False, timeout=60, **options
    )


def post_form(client, path, data=None, *, form_path=None):
    """Post a form as a browser would, with the CSRF token from its page."""
    client.get(form_path or path)
    return client.post(
        path, data={"csrfmiddlewaretoken": client.cookies["csrftoken"], **(data or {})}
    )


class Resource(dict):
    """The API representation of a workspace resource."""

    def __init__(self, fields, collection):
        super().__init__(fields)
        self.id, self.collection = fields["id"], collection
        self.path = f"{collection}/{self.id}/"
        self.reference = f"[Written name](ref:{collection.removesuffix('s')}:{self.id})"


class ApiClient:
    """A client that authenticates with an API token."""

    def __init__(self, site, token):
        self.site, self.token = site, token
        self.auth_headers = {"Authorization": f"Bearer {token}"}
        self.api = create_http_client(site, "/api/v1/", headers=self.auth_headers)

    @classmethod
    def create_via_cli(cls, site, *options):
        result = site.run(
            "adduser",
            "--email",
            generate_email(),
            "--workspace",
            "Team",
            "--role",
            "admin",
            *options,
        )
        assert result.returncode == 0, result.stderr
        return cls(site, result.stdout.splitlines()[-1])

    @cached_property
    def workspace_id(self):
        return self.get("workspaces/")["results"][0]["id"]

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def post(self, path, **fields):
        return self.api.post(path, content=json.dumps(fields), headers=JSON_HEADERS)

    def patch(self, path, **fields):
        return self.api.patch(path, content=json.dumps(fields), headers=JSON_HEADERS)

    @cached_property
    def workspace_path(self):
        """The workspace's path in the API."""
        return f"workspaces/{self.workspace_id}"

    def create(self, collection, **fields):
        response = self.post(f"{self.workspace_path}/{collection}/", **fields)
        assert response.status_code == 201, response.text
        return Resource(response.json(), collection)

    def read(self, resource):
        return Resource(self.get(f"{self.workspace_path}/{resource.path}"), resource.collection)

    def update(self, resource, **fields):
        return self.patch(f"{self.workspace_path}/{resource.path}", **fields)

    def delete(self, resource):
        return self.api.delete(f"{self.workspace_path}/{resource.path}")

    def list(self, collection, field=None, **query):
        rows = self.get(f"{self.workspace_path}/{collection}/?{urlencode(query, doseq=True)}")[
            "results"
        ]
        return [row[field] for row in rows] if field else rows

    def upload_file(self, path, data, filename="Deals.csv", **fields):
        return self.api.post(
            f"{self.workspace_path}/{path}/", files={"file": (filename, data)}, data=fields
        )

    def wait_for_indexing(self):
        wait_for(lambda: not self.get(f"{self.workspace_path}/indexing/")["pending"])

    def create_chat(self, **fields):
        response = self.post(f"workspaces/{self.workspace_id}/chats/", **fields)
        return Chat(self, response.raise_for_status().json()["id"])


JSON_HEADERS = {"Content-Type": "application/json"}


class UserClient(ApiClient):
    """A user created through actions, so `site` must be the instance on the tests' database."""

    def __init__(self, site, member):
        self.member, self.user = member, member.user
        self.workspace_id = str(member.workspace_id)
        with open_user_transaction(self.user.id):
            super().__init__(site, create_api_token(user=self.user, name="tests")[1])

    @classmethod
    def create_with_workspace(cls, site):
        user = create_account(email=generate_email(), password=None)
        with open_user_transaction(user.id):
            return cls(site, provision_workspace(user=user, name="Northwind"))

    def add_member(self, role, **account):
        user = create_account(email=generate_email(), password=None, **account)
        with open_user_transaction(self.user.id):
            return UserClient(
                self.site, add_member(workspace=self.member.workspace, user=user, role=role)
            )

    def set_password(self):
        self.user.password = get_password_hash()
        self.user.save(update_fields=["password"])

    @cached_property
    def web_client(self):
        """An HTTP client with a login session. The login form would cost an Argon2 hash."""
        self.set_password()
        (django_client := Client()).force_login(self.user)
        client = create_http_client(self.site)
        session_key = django_client.cookies["onnie_session"].value
        for name, value in [("onnie_session", session_key), ("csrftoken", get_random_string(32))]:
            client.cookies.set(name, value, domain=self.site.host)
        return client

    @property
    def cookie(self):
        return {"Cookie": f"onnie_session={self.web_client.cookies['onnie_session']}"}

    def get_html(self, path):
        """Return the HTML of the workspace page at `path`."""
        return self.web_client.get(f"/w/{self.workspace_id}/{path}").raise_for_status().text

    def run_sql(self, statement, *parameters):
        """Run `statement` as the application role, under this user's row-level security."""
        with open_user_transaction(self.user.id):
            return execute_query(statement, *parameters)


class Chat:
    def __init__(self, owner, id):
        self.owner, self.id = owner, id
        self.socket_path = f"/ws/chats/{id}/"

    def send(self, content, **fields):
        response = self.owner.post(f"chats/{self.id}/messages/", content=content, **fields)
        assert response.status_code == 202, response.text
        return response.json()["execution_id"]

    def wait_for_execution(self, execution_id):
        def get_finished_execution():
            # Polling the API would take about as much CPU time as the turn.
            if isinstance(self.owner, UserClient) and is_execution_running(execution_id):
                return None
            result = self.owner.get(f"executions/{execution_id}/")
            return result["status"] != "running" and result

        return wait_for(get_finished_execution, lambda: self.owner.site.output)

    def run_turn(self, content, **fields):
        return self.wait_for_execution(self.send(content, **fields))

    def post_action(self, execution_id, action, **fields):
        response = self.owner.post(f"executions/{execution_id}/{action}/", **fields)
        assert response.status_code == 202, response.text
        return response.json()["execution_id"]

    def list_events(self, execution_id):
        return self.owner.get(f"executions/{execution_id}/events/")["results"]

    def get_event(self, execution_id, type):
        """Return the execution's only event of `type`."""
        [event] = [event for event in self.list_events(execution_id) if event["type"] == type]
        return event

    def list_messages(self):
        return self.owner.get(f"chats/{self.id}/messages/")["results"]

    def get_transcript(self):
        return [(message["role"], message["content"]) for message in self.list_messages()]

    @contextmanager
    def open_socket(self, after=0, headers=None, **query):
        path = f"{self.socket_path}?{urlencode({'after': after, **query})}"
        headers = self.owner.auth_headers if headers is None else headers
        with open_socket(self.owner.site, path, headers) as connection:
            yield Socket(connection)


class ToolCallResult(NamedTuple):
    chat: Chat
    execution_id: str
    text: str

    @property
    def id(self):
        """The id in the first entity reference in `text`."""
        return re.search(r"ref:\w+:([\w-]+)", self.text)[1]

    def undo_execution(self):
        return self.chat.owner.post(f"executions/{self.execution_id}/undo/")


def open_socket(site, path, headers):
    url = site.url.replace("http", "ws") + path
    return connect(url, additional_headers=headers, proxy=None)


def is_socket_rejected(site, path, headers):
    try:
        with open_socket(site, path, headers):
            return False
    except InvalidStatus as error:
        return error.response.status_code in (400, 403)


class Socket:
    """A chat socket client. It applies deltas as the API docs specify and fails on a gap."""

    def __init__(self, connection):
        self.connection = connection
        self.frames = []
        self.text = ""
        self.replies = []

    def send(self, **frame):
        self.connection.send(json.dumps({"type": "send", **frame}))

    def read_frame(self):
        frame = json.loads(self.connection.recv(timeout=120))
        self.frames.append(frame)
        if frame["type"] == "delta":
            assert frame["offset"] <= len(self.text)
            self.text = self.text[: frame["offset"]] + frame["text"]
        elif frame["type"] == "message":
            self.replies.append(self.text)
            self.text = ""
        return frame

    def read_until(self, type):
        while (frame := self.read_frame())["type"] != type:
            pass
        return frame

    def read_until_text(self, text):
        while self.text != text:
            self.read_frame()

    def wait_for_close(self):
        """Read until the server closes the socket, and return the close code."""
        try:
            while True:
                self.read_frame()
        except ConnectionClosed as close_error:
            return close_error.rcvd.code

    @property
    def sequence_numbers(self):
        return [frame["seq"] for frame in self.frames if "seq" in frame]
