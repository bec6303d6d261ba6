import pytest

from engine.models import Budget
from tests.support.instance import wait_for
from workspaces.db.transactions import open_user_transaction


@pytest.fixture
def clerk_bot(alice):
    return alice.create("bots", name="Head Clerk", onnie_md="I file.", accept_delegated_work=True)


@pytest.fixture
def cancel_task_runs(alice, model):
    """Cancel the bots' open Tasks after the test, and wait until their runs have ended."""
    yield
    for task in alice.list("tasks", limit=1000):
        if task["assignee_bot_id"] and task["status"] not in ("done", "failed", "cancelled"):
            alice.patch(f"{alice.workspace_path}/tasks/{task['id']}/", status="cancelled")
    wait_for(lambda: not alice.run_sql("SELECT FROM engine_task_runs WHERE state <> 'ended'"))


@pytest.fixture
def create_budget(alice):
    """Create a budget directly. The action would reject it: the other three slots have no price."""

    def create_budget(credit_limit, **owner_fields):
        with open_user_transaction(alice.user.id):
            Budget.objects.create(
                workspace_id=alice.workspace_id, credits=credit_limit, **owner_fields
            )

    return create_budget
