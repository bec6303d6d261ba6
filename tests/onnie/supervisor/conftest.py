import shutil

import pytest

from tests.support.cluster import copy_migrated_cluster
from tests.support.instance import Instance


@pytest.fixture(scope="session")
def template_directory(tmp_path_factory):
    """A data directory after one clean run. Copies of it skip first-start initialisation."""
    path = copy_migrated_cluster(tmp_path_factory.mktemp("stack") / "data")
    with Instance(path):
        return path


@pytest.fixture
def instance(template_directory, tmp_path):
    """An instance that is not started yet. Its processes are killed after the test."""
    instance = Instance(shutil.copytree(template_directory, tmp_path / "data"))
    yield instance
    if instance.process:
        instance.kill_all_processes()
