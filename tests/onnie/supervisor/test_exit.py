"""A command ends with its own output, and never with a traceback."""

import shutil

import pytest

from tests.support.instance import Instance
from tests.support.scripted_model import ScriptedModel

CONNECT_COMMAND = ("shell", "-c", "from django.db import connection; connection.cursor()")


def assert_clean_exit(result, expected_status):
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    assert "Exception ignored" not in result.stderr


@pytest.fixture
def stopped_instance(template_directory, tmp_path):
    return Instance(shutil.copytree(template_directory, tmp_path / "data"))


def test_commands_exit_cleanly_with_a_running_instance(stopped_instance):
    with stopped_instance as instance, ScriptedModel() as model:
        add_model = ("model", "add", "--url", model.url, "--model", "scripted")
        assert_clean_exit(instance.run(*add_model, input=""), 0)
        assert_clean_exit(instance.run("model", "set", "all", "--window", "9000"), 0)
        assert_clean_exit(instance.run("model", "set", "all", "--connection", "missing"), 1)
        assert_clean_exit(instance.run(*CONNECT_COMMAND), 0)


def test_commands_exit_cleanly_without_a_running_instance(stopped_instance):
    assert_clean_exit(stopped_instance.run("model", "set", "all", "--window", "9000"), 1)

    result = stopped_instance.run("migrate")
    assert_clean_exit(result, 1)
    assert "Cannot use the database" in result.stderr
