"""Probes of the sockets, the mail and the Postgres catalogue. Each yields (label, findings)."""

import json
import re
from itertools import product
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from memory.embeddings.service import get_embedding_model
from memory.knowledge.sources import SOURCE_TYPES
from memory.knowledge.weights import format_sparse_vector
from tests.privacy.projects.marker.scenario import EXISTENCE_MARKER
from tests.privacy.projects.test_live_updates import read_kinds_until_skill
from tests.privacy.test_database import list_tables
from tests.support.clients import is_socket_rejected, open_socket
from tests.support.instance import REPO_ROOT
from workspaces.db.transactions import execute_query, open_user_transaction

DEFINER_FUNCTIONS_SQL = """
    SELECT oid::regproc::text, proargtypes::regtype[]::text[] FROM pg_proc
    WHERE prosecdef AND prorettype <> 'trigger'::regtype
"""
# These may return a hidden row's id. Policies need the first two, and the third echoes `ids`.
ID_FUNCTIONS = ("onnie.hidden_projects", "onnie.hidden_tables", "onnie.renew_leases")


def probe_sockets(scenario, user_client):
    routes = re.findall(r'"ws/(\w+)/', (REPO_ROOT / "onnie/asgi.py").read_text())
    assert routes == ["chats", "workspaces"], "Add a probe for the new socket."
    for chat_id, export_format in product(scenario.list_ids(user_client, "chat"), ["json", "html"]):
        path = f"/ws/chats/{chat_id}/?format={export_format}"
        if not is_socket_rejected(user_client.site, path, user_client.auth_headers):
            with open_socket(user_client.site, path, user_client.auth_headers) as socket:
                socket.send("{}")  # The error frame for this follows the replayed events.
                frames = [socket.recv(timeout=30)]
                while json.loads(frames[-1])["type"] != "error":
                    frames.append(socket.recv(timeout=30))
            yield path, scenario.find_markers("".join(frames))
    writer, path = scenario.project_member, f"/ws/workspaces/{user_client.workspace_id}/"
    with open_socket(user_client.site, path, user_client.auth_headers) as socket:
        writer.create("pages", title="Frame", project_id=scenario.project.id)
        writer.create("skills", name=str(uuid4()))
        yield path, {EXISTENCE_MARKER} if "page" in read_kinds_until_skill(socket) else set()


def probe_mail(scenario, user_client):
    for email_message in scenario.mailbox:
        if email_message["To"] == user_client.user.email:
            yield (
                "mail",
                scenario.find_markers(f"{email_message['Subject']} {email_message.get_content()}"),
            )


def probe_tables(scenario, user_client):
    for name, _ in list_tables():
        sql = f"SELECT line::text FROM {name} AS line WHERE strpos(line::text, %s) > 0"
        yield name, scenario.find_markers(str(user_client.run_sql(sql, scenario.secret)))


def probe_functions(scenario, user_client):
    """Call each with every combination of arguments. A hidden id in a result is a finding."""
    hidden_ids = list(scenario.hidden_ids.values())
    values_by_type = {
        "uuid": [user_client.workspace_id, scenario.bot.id, *hidden_ids],
        "uuid[]": [[*hidden_ids, *scenario.hidden_passages]],
        "text": [scenario.search_term, get_embedding_model()],
        "text[]": [[*SOURCE_TYPES]],
        "jsonb": [json.dumps([{"terms": [scenario.search_term], "needs_all": True}])],
        "sparsevec": [format_sparse_vector({})],
        "sparsevec[]": [[format_sparse_vector({})]],
        "halfvec": [str([1] * 384)],
        "bit": ["1" * 1024],
        "integer": [100],
        "integer[]": [[1]],
        "interval": ["1 second"],
        "date": [timezone.now().date().replace(day=1)],
    }
    for name, types in execute_query(DEFINER_FUNCTIONS_SQL):
        casts = ", ".join(f"%s::{type}" for type in types).replace("::bit", "::bit(1024)")
        sql = f"SELECT {name}({casts})::text"
        with open_user_transaction(user_client.user.id):
            combinations = product(*(values_by_type[type] for type in types))
            text = str([execute_query(sql, *arguments) for arguments in combinations])
            transaction.set_rollback(True)  # Some of the functions write.
        kinds = {kind for kind, id in scenario.hidden_ids.items() if id in text}
        kinds |= {kind for id, kind in scenario.hidden_passages.items() if id in text}
        yield name, scenario.find_markers(text) | (set() if name in ID_FUNCTIONS else kinds)
