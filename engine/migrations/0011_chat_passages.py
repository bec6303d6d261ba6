"""Chats and their files join the passage index, for their owner alone."""

from django.db import migrations
from django.db.migrations import RunSQL

from memory.migrations._passage_triggers import create_indexing_triggers
from workspaces.migrations._operations import add_foreign_key

_CHAT_WORKSPACE_ID = "(SELECT workspace_id FROM engine_chats WHERE id = item.chat_id)"


class Migration(migrations.Migration):
    dependencies = [("engine", "0010_project_sources"), ("memory", "0005_passage_index")]

    operations = [
        RunSQL(
            [
                "ALTER TABLE engine_chats DROP words",
                "ALTER TABLE engine_messages DROP words",
                "DROP FUNCTION onnie.words",
                "GRANT SELECT (id, workspace_id) ON engine_chats TO onnie_functions",
            ]
        ),
        add_foreign_key("engine_passages", "chat_id", "engine_chats", matching_column="user_id"),
        create_indexing_triggers(
            "message",
            "engine_messages",
            values=f"{_CHAT_WORKSPACE_ID}, user_id, user_id, octet_length(content)",
            watched_columns=("content", "position"),
            clauses="WHERE role <> 'tool' AND position IS NOT NULL AND content <> ''",
            owner_column="user_id",
        ),
        create_indexing_triggers(
            "chat",
            "engine_chats",
            values="workspace_id, user_id, user_id, 0",
            watched_columns=("title",),
            clauses="WHERE title <> ''",
            owner_column="user_id",
        ),
        create_indexing_triggers(
            "chat_file",
            "engine_chat_files",
            values=f"{_CHAT_WORKSPACE_ID}, user_id, user_id, octet_length(text)",
            watched_columns=("name", "text"),
            owner_column="user_id",
        ),
    ]
