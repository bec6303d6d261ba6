from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.scripted_model import Call, Completion


@pytest.fixture
def private_chat(team, model):
    """A member's chat that is awaiting input. Every text in it contains `secret`."""
    secret = f"secret{uuid4().hex}"
    plan_call = Call("update_plan", {"steps": [{"title": secret, "status": "in_progress"}]})
    write_call = Call("create_page", {"title": "Shared on purpose", "body": ""})
    model.queue_steps(
        Completion(secret, calls=[plan_call, write_call]),
        Call("request_input", {"question": secret}),
    )
    chat = team.member.create_chat()
    execution = chat.run_turn(secret)
    assert execution["reason"] == "awaiting_input"
    return SimpleNamespace(owner=team.member, chat=chat, execution=execution, secret=secret)


@pytest.fixture(params=["admin", "superuser", "outsider"])
def other_user(request, team):
    """Each kind of user who must have no access to `private_chat`."""
    return getattr(team, request.param)
