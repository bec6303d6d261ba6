import pytest

from tests.engine.tools.steps import create_leads_table


@pytest.fixture
def leads_table(alice):
    return create_leads_table(alice)
