"""Replace the file gate with recorded sources, and rebuild those of existing chats.

The gate is no evidence: it could be lost, and any approval opened it. So every file that was
sent counts as read, and nothing counts as approved.
"""

import json
import re
import uuid
from collections.abc import Iterator
from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from workspaces.migrations import _operations as schema

GATE_QUESTION = "This chat has read a private file. Let it write to the workspace?"
MEMORY_LINE = re.compile(r"^- (.*) \(\w+, user, \d{4}-\d\d-\d\d, id [0-9a-f-]{36}\)$", re.MULTILINE)
# Messages also name the files that were deleted after they were read.
FILES = """
    SELECT chat_id, id::text, name FROM engine_chat_files
    WHERE user_id = %(user)s AND NOT is_waiting AND NOT is_made
    UNION SELECT chat_id, file->>'id', file->>'name'
    FROM engine_messages, jsonb_array_elements(nullif(files, 'null')) AS file
    WHERE user_id = %(user)s
"""
PROMPT_MEMORIES = """
    SELECT chat_id, content FROM engine_user_memory JOIN (
        SELECT id, unnest(memory_ids) FROM engine_chats WHERE user_id = %(user)s
        UNION SELECT chat_id, unnest(brought_ids) FROM engine_messages WHERE user_id = %(user)s
    ) AS loaded (chat_id, id) USING (id)
"""
MEMORY_RESULTS = """
    SELECT chat_id, content FROM engine_messages
    WHERE user_id = %(user)s AND role = 'tool' AND strpos(content, ', user, ') > 0
"""
# What code printed need not show which memories it recalled.
CODE_RECALLS = r"""
    SELECT DISTINCT chat_id FROM engine_messages
    WHERE user_id = %(user)s AND encoded_calls ~ '"run_code".*recall'
"""
TASK_THREADS = "SELECT id FROM engine_chats WHERE user_id = %(user)s AND task_id IS NOT NULL"
INSERT = """
    INSERT INTO engine_chat_sources AS stored
        (id, created_at, chat_id, user_id, kind, name, audience, match_text, approved_audiences)
    VALUES (%s, now(), %s, %s, %s, %s, 'owner', %s, '{}')
    ON CONFLICT (id) DO UPDATE SET match_text = '' WHERE EXCLUDED.match_text = ''
"""
# A paused question of the gate now names the sources, so that its approval covers them.
NAME_SOURCES = """
    UPDATE engine_execution_events AS event SET data = data || jsonb_build_object(
        'audience', %(audience)s::jsonb,
        'restricted_sources', (
            SELECT coalesce(jsonb_agg(jsonb_build_object('id', id, 'kind', kind, 'name', name)), '[]')
            FROM engine_chat_sources WHERE chat_id = event.chat_id AND match_text = ''
        )
    ) FROM engine_executions AS execution
    WHERE execution.user_id = %(user)s AND reason = 'awaiting_approval'
    AND event.execution_id = execution.id AND type = 'approval_request' AND narration = %(question)s
"""


def find_sources(cursor: Any, user_id: uuid.UUID) -> Iterator[tuple[uuid.UUID, str, str, str, str]]:
    """Yield the chat id, kind, identity, name and match_text of each source."""

    def select(sql: str) -> Any:
        cursor.execute(sql, {"user": user_id})
        return cursor.fetchall()

    for chat_id, file_id, name in select(FILES):
        yield chat_id, "file", file_id, name, ""
    for chat_id, content in select(PROMPT_MEMORIES):
        text = " ".join(content.split())
        yield chat_id, "memory", text, text, text
    for chat_id, content in select(MEMORY_RESULTS):
        for text in MEMORY_LINE.findall(content):
            yield chat_id, "memory", text, text, text if content.startswith("Remembered") else ""
    for (chat_id,) in set(select(CODE_RECALLS)) - set(select(TASK_THREADS)):
        yield chat_id, "memory", "", "Whatever code recalled", ""


def record_sources(apps: Any, schema_editor: Any) -> None:
    audience = json.dumps({"key": "workspace", "name": "everyone in the workspace"})
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # Pending checks would block later DDL.
        cursor.execute("SELECT id FROM workspaces_users")
        for (user_id,) in cursor.fetchall():
            # Policies bind an owner that is no superuser, so act as each user in turn.
            cursor.execute("SELECT set_config('onnie.user_id', %s, true)", [str(user_id)])
            for chat_id, kind, identity, name, match_text in find_sources(cursor, user_id):
                source_id = uuid.uuid5(chat_id, f"{kind}:{identity}")
                cursor.execute(INSERT, [source_id, chat_id, user_id, kind, name[:120], match_text])
            cursor.execute(
                NAME_SOURCES, {"user": user_id, "audience": audience, "question": GATE_QUESTION}
            )
        cursor.execute("SELECT set_config('onnie.user_id', '', true)")


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0004_untrusted_spans"),
        ("memory", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveField(model_name="chat", name="gate"),
        migrations.CreateModel(
            name="ChatSource",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("file", "Private file"), ("memory", "Personal memory")],
                        max_length=20,
                    ),
                ),
                ("name", models.TextField()),
                (
                    "audience",
                    models.TextField(help_text="The key of the audience that may read it."),
                ),
                (
                    "match_text",
                    models.TextField(
                        blank=True,
                        help_text="If set, the source counts only for a write that reuses this text.",
                    ),
                ),
                (
                    "approved_audiences",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list
                    ),
                ),
                (
                    "chat",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="engine.chat",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={"db_table": "engine_chat_sources"},
        ),
        schema.add_foreign_key(
            "engine_chat_sources", "chat_id", "engine_chats", matching_column="user_id"
        ),
        schema.create_owner_policy("engine_chat_sources"),
        migrations.RunPython(record_sources),
    ]
