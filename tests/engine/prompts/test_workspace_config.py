"""The per-process cache of the workspace config is invalidated by every kind of write."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import UUID

import pytest
from django.db import connections, transaction
from django.http import Http404

from engine.models import Budget
from engine.prompts.workspace_config import load_workspace_config
from tests.support.instance import wait_for
from tests.support.queries import list_queries
from workspaces.db.transactions import open_user_transaction


def get_config(user_client):
    with open_user_transaction(user_client.user.id):
        return load_workspace_config(user_client.user.id, UUID(user_client.workspace_id))[1]


def test_a_cache_hit_requires_no_extra_query(alice):
    cached_config = get_config(alice)
    alice.create("pages", title="No part of it")

    assert len(list_queries(alice, lambda: get_config(alice))) == 1
    assert get_config(alice) is cached_config


@pytest.mark.parametrize(
    ("collection", "fields", "updated_fields", "get_names"),
    [
        (
            "projects",
            {"name": "Old"},
            {"name": "New"},
            lambda config: [*config.project_names.values()],
        ),
        (
            "skills",
            {"key": "k", "name": "Old", "body": "B"},
            {"name": "New"},
            lambda config: [skill.name for skill in config.skills],
        ),
        ("bots", {"name": "Old"}, {"name": "New"}, lambda config: config.directory),
    ],
)
def test_the_cache_reflects_creates_updates_and_deletes(
    alice, collection, fields, updated_fields, get_names
):
    initial_names = get_names(get_config(alice))
    entity = alice.create(collection, **fields)
    assert "Old" in get_names(get_config(alice))
    alice.update(entity, **updated_fields)
    assert "New" in get_names(get_config(alice))
    alice.delete(entity)
    assert get_names(get_config(alice)) == initial_names


def test_the_cache_reflects_a_direct_sql_write(alice):
    get_config(alice)
    with connections["owner"].cursor() as cursor:
        cursor.execute(
            "INSERT INTO engine_budgets (id, created_at, workspace_id, credits)"
            " VALUES (gen_random_uuid(), now(), %s, 5)",
            [alice.workspace_id],
        )

    assert [budget.credits for budget in get_config(alice).budgets] == [Decimal(5)]


def test_a_config_loaded_for_a_removed_member_is_not_served_to_others(alice):
    removed_member = alice.add_member("member")
    with open_user_transaction(alice.user.id):
        Budget.objects.create(workspace_id=alice.workspace_id, credits=0)

    with ThreadPoolExecutor() as executor:
        with transaction.atomic(using="owner"), connections["owner"].cursor() as cursor:
            cursor.execute("LOCK engine_mcp_servers")  # Blocks the load after the role check.
            future = executor.submit(get_config, removed_member)
            wait_for(lambda: cursor.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            path = f"{alice.workspace_path}/members/{removed_member.member.id}/"
            alice.api.delete(path).raise_for_status()
        assert isinstance(future.exception(), Http404)

    assert [budget.credits for budget in get_config(alice).budgets] == [0]
