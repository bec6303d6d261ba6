"""Seeds a large workspace."""

import csv
import io
import random
from datetime import date, timedelta
from itertools import accumulate
from uuid import UUID

from django.core.files.base import ContentFile
from django.db import connections
from django.utils import timezone

from engine.actions.turns import add_earlier_turns
from engine.models import Bot, Budget, Chat, Execution, LedgerEntry, McpServer, Message, Skill
from tests.bench import memory
from tests.support.clients import generate_email
from workspaces import models as shared
from workspaces.db.transactions import open_user_transaction

RECORD_COUNT = 100_000
rng = random.Random(7)

# Synthetic words with a Zipf distribution. The first is in nearly every text.
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = list(dict.fromkeys("".join(rng.choices(SYLLABLES, k=3)) for _ in range(20_000)))
CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
COMMON_WORD, RARE_WORD = WORDS[0], WORDS[9000]


def generate_words(item_count):
    return " ".join(rng.choices(WORDS, cum_weights=CUMULATIVE_WEIGHTS, k=item_count))


def build_csv(row_indexes):
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["Id", "Customer", "Region", "Amount", "Units", "Closed", "Won", "Note"])
    for item_index in row_indexes:
        close_date = date(2024, 1, 1) + timedelta(rng.randrange(1000))
        values = [rng.randrange(10**7) / 100, rng.randrange(500), close_date]
        checkbox_value = rng.choice(["yes", "no"])
        writer.writerow(
            [
                f"D{item_index:07}",
                generate_words(2),
                rng.choice(WORDS[:12]),
                *values,
                checkbox_value,
                generate_words(6),
            ]
        )
    return text.getvalue().encode()


def create_long_chat(user_client, message_count):
    chat = user_client.create_chat(title="Long")
    for _ in range(0, message_count, 100):
        turns = [(role, generate_words(40)) for role in ["user", "assistant"] * 50]
        with open_user_transaction(user_client.user.id):
            add_earlier_turns(user=user_client.user, chat_id=UUID(chat.id), messages=turns)
    return chat


def seed_workspace(user_client, scale_factor):
    """Seed everything except table records. Return one sample id for most collections."""
    workspace_fields, user_fields = (
        {"workspace_id": user_client.workspace_id},
        {"user_id": user_client.user.id},
    )
    current_time, choose_item = timezone.now(), rng.choice

    def create_rows(model, item_count, fields):
        rows = (
            model(**fields(item_index))
            for item_index in range(max(2, int(item_count * scale_factor)))
        )
        with open_user_transaction(user_client.user.id):
            instances = model.objects.bulk_create(rows, batch_size=500)
            if hasattr(model, "history"):
                model.history.bulk_history_create(instances, 500, default_user=user_client.user)
        return instances

    def build_item_fields(item_index, **fields):
        """One in twenty is in the trash."""
        timestamp = current_time - timedelta(minutes=item_index)
        trash_fields = {"trashed_at": timestamp if item_index % 20 == 19 else None}
        return (
            workspace_fields
            | fields
            | trash_fields
            | {"created_at": timestamp, "updated_at": timestamp}
        )

    def build_project_item_fields(item_index, **fields):
        return build_item_fields(item_index, project=choose_item(projects), **fields)

    users = create_rows(
        shared.User, 20, lambda _: {"email": generate_email(), "name": generate_words(2)}
    )
    members = create_rows(
        shared.Member,
        20,
        lambda row_number: workspace_fields | {"user": users[row_number], "role": "member"},
    )
    bots = create_rows(
        Bot,
        20,
        lambda row_number: build_item_fields(
            row_number, name=generate_words(2), onnie_md=generate_words(300)
        ),
    )
    skills = create_rows(
        Skill,
        50,
        lambda row_number: build_item_fields(
            row_number,
            key=f"s{row_number}",
            name=generate_words(2),
            keywords=[WORDS[-row_number]],
            body=generate_words(300),
        ),
    )
    projects = create_rows(
        shared.Project,
        50,
        lambda _: workspace_fields | {"name": generate_words(2), "onnie_md": generate_words(100)},
    )
    pages = create_rows(
        shared.Page,
        5000,
        lambda row_number: build_project_item_fields(
            row_number,
            title=generate_words(5),
            body="\n\n".join(generate_words(60) for _ in range(8)),
        ),
    )

    def build_task_fields(item_index):
        assignees = [
            {"assignee_user": user} for user in (None, None, user_client.user, choose_item(users))
        ]
        fields = choose_item([*assignees, {"assignee_bot_id": choose_item(bots).id}])
        fields |= {"status": choose_item(shared.TaskStatus.values), "creator": user_client.user}
        return build_project_item_fields(
            item_index, title=generate_words(5), description=generate_words(50), **fields
        )

    tasks = create_rows(shared.Task, 10_000, build_task_fields)
    create_rows(
        shared.Comment,
        10_000,
        lambda row_number: build_item_fields(
            row_number, task=choose_item(tasks), author=choose_item(users), body=generate_words(20)
        ),
    )
    create_rows(
        shared.Table,
        100,
        lambda row_number: build_project_item_fields(row_number, name=generate_words(2)),
    )
    file_fields = {"size": 5, "media_type": "text/plain"}
    create_rows(
        shared.File,
        1000,
        lambda row_number: build_project_item_fields(
            row_number,
            name=generate_words(2),
            text=generate_words(100),
            blob=ContentFile(b"Fees.", "blob"),
            **file_fields,
        ),
    )
    templates = create_rows(
        shared.Template,
        50,
        lambda row_number: build_project_item_fields(row_number, title=generate_words(5)),
    )
    create_rows(
        shared.Notice,
        2000,
        lambda row_number: (
            workspace_fields
            | user_fields
            | {
                "task": choose_item(tasks),
                "reason": "assigned",
                "read_at": current_time if row_number % 10 else None,
            }
        ),
    )

    with open_user_transaction(user_client.user.id):
        superagent = Bot.objects.get(is_superagent=True)
        server = McpServer.objects.create(name="desk", listed_at=current_time, **workspace_fields)
    chats = create_rows(
        Chat,
        500,
        lambda _: workspace_fields | user_fields | {"bot": superagent, "title": generate_words(5)},
    )
    execution_fields = user_fields | {"status": "completed", "variant": "standard"}
    executions = create_rows(
        Execution, 500, lambda row_number: execution_fields | {"chat": chats[row_number]}
    )
    message_fields = user_fields | {"role": "user"}
    create_rows(
        Message,
        5000,
        lambda row_number: (
            message_fields
            | {
                "chat": chats[row_number // 10],
                "execution": executions[row_number // 10],
                "position": row_number,
                "content": generate_words(120),
            }
        ),
    )
    budgets = create_rows(
        Budget,
        20,
        lambda row_number: (
            workspace_fields | {"user": users[row_number] if row_number else None, "credits": 10**6}
        ),
    )
    create_rows(
        shared.AuditEntry,
        100_000,
        lambda row_number: (
            workspace_fields
            | {"actor_id": user_client.user.id, "actor": choose_item(users).email}
            | {
                "action": choose_item(shared.AuditAction.values),
                "created_at": current_time - timedelta(minutes=row_number),
            }
        ),
    )
    ledger_fields = {
        "input_tokens": 3000,
        "output_tokens": 200,
        "credits": 0.01,
        "estimated": False,
    }
    ledger_fields |= {"iteration": 1, "cached_tokens": 0, "cache_write_tokens": 0, "blocks": {}}
    for user in users:  # Row-level security lets a user insert only their own rows.
        with open_user_transaction(user.id):
            LedgerEntry.objects.bulk_create(
                LedgerEntry(
                    user=user,
                    bot=superagent if row_number % 5 else choose_item(bots),
                    task=None if row_number % 5 else choose_item(tasks),
                    model=choose_item(["small", "large"]),
                    created_at=current_time.replace(day=rng.randint(1, 28)),
                    **workspace_fields | ledger_fields,
                )
                for row_number in range(1000)
            )
    memory.seed_memories(user_client, int(5000 * scale_factor))
    rows_by_collection = {
        "members": members,
        "bots": bots,
        "skills": skills,
        "projects": projects,
        "pages": pages,
        "tasks": tasks,
        "templates": templates,
        "budgets": budgets[1:],
        "mcp-servers": [server],
        "chats": [create_long_chat(user_client, int(1000 * scale_factor))],
    }
    return {collection: str(rows[0].id) for collection, rows in rows_by_collection.items()}


def build_csv_batches(scale_factor):
    """Return the records as two CSV files, since an import takes at most 500,000 rows."""
    rows_per_file = int(RECORD_COUNT * scale_factor / 2)
    return build_csv(range(rows_per_file)), build_csv(range(rows_per_file, 2 * rows_per_file))


def vacuum_database():
    """Vacuum now, so that autovacuum does not start during a measurement."""
    with connections["owner"].cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
