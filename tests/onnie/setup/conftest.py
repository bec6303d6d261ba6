import pytest

from tests.support.cluster import copy_migrated_cluster
from tests.support.instance import Instance


@pytest.fixture(scope="session")
def create_instance(tmp_path_factory):
    """Return a factory of instances with no account or model. Copying skips initialisation."""

    def copy_instance(env=None):
        data_directory = tmp_path_factory.mktemp("setup") / "data"
        return Instance(copy_migrated_cluster(data_directory), env)

    return copy_instance
