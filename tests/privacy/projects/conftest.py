import pytest

from tests.engine.executions.conftest import run_turn  # noqa: F401 (a fixture)
from tests.privacy.projects.steps import create_filled_project


@pytest.fixture
def private_content(team):
    """A filled private project whose only member is `team.member`."""
    return create_filled_project(team.member)
