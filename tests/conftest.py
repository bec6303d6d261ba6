"""The tests share one real `onnie up`, and connect to its database as the application role.

Nothing is rolled back between tests. Each test creates its own users and workspaces.
"""

import gc
import os
import time
from types import SimpleNamespace

import oidc_provider_mock
import pytest
from django.conf import settings

from onnie.supervisor.services import close_connections
from tests.support.browser import launch_chromium, log_in, open_browser_page
from tests.support.clients import ToolCallResult, UserClient
from tests.support.cluster import copy_migrated_cluster
from tests.support.database import get_owner_connection
from tests.support.indexing import delete_indexing_backlog, install_indexing_limits
from tests.support.instance import Instance
from tests.support.mailbox import Mailbox
from tests.support.prompts import remove_marks
from tests.support.scripted_model import Call, ScriptedModel
from tests.support.web import run_mock_web

# These take a minute or more. If one started last, the other xdist workers would be idle.
SLOW_TEST_PATHS = (
    "tests/faults/test_faults.py",
    "tests/onnie/operations/test_backups.py",
    "tests/onnie/operations/test_upgrade.py",
    "tests/onnie/setup/test_command.py",
    "tests/onnie/setup/test_first_run.py",
    "tests/onnie/setup/test_real_model.py",
    "tests/onnie/supervisor/test_local_model.py",
    "tests/onnie/supervisor/test_start_and_stop.py",
    "tests/onnie/test_accessibility.py",
    "tests/engine/task_runs/test_task_runs.py",
    "tests/privacy/projects/marker/test_marker.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_TEST_PATHS))


def pytest_collection_finish():
    gc.freeze()  # Later garbage collections skip the imported modules and the collected tests.


@pytest.fixture(scope="session")
def _model_server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture(scope="session")
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox


@pytest.fixture(scope="session")
def identity_provider():
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # The mock runs on loopback.
    with oidc_provider_mock.run_server_in_thread() as server:
        yield f"http://localhost:{server.server_port}"


@pytest.fixture(scope="session")
def _web_server():
    with run_mock_web() as server:
        yield server


@pytest.fixture
def web(_web_server):
    _web_server.stub_responses, _web_server.requests = {}, []
    return _web_server


@pytest.fixture(scope="session")
def site(_model_server, _web_server, identity_provider, mailbox, django_db_blocker):
    env = {
        "ONNIE_OIDC_URL": identity_provider,
        "ONNIE_OIDC_CLIENT_ID": "onnie",
        "ONNIE_OIDC_CLIENT_SECRET": "shared",
        "ONNIE_METRICS_TOKEN": "gauges",
        "ONNIE_SEARCH": "searxng",
        "ONNIE_SEARCH_URL": _web_server.url,
        "ONNIE_FETCH_PRIVATE_HOSTS": _web_server.host,
        "ONNIE_MCP_PRIVATE_HOSTS": "localhost",
        "ONNIE_IMAGE_MODEL": "painter",
        "ONNIE_IMAGE_URL": f"{_web_server.url}/v1",
        "ONNIE_IMAGE_PRICE": "0.04",
        "EMAIL_URL": mailbox.url,
        "ONNIE_CONSULTATION_SECONDS": "8",
        "ONNIE_LEARN_AFTER_SECONDS": "86400",  # Learning would consume a later test's script.
        "OPENAI_BASE_URL": _model_server.url,
        "ONNIE_MODEL": "scripted",
        "ONNIE_MODEL_FAST_HIGH": "scripted-high",
        "ONNIE_MODEL_PRO_STANDARD": "gpt-4o",  # A model that is in the price list.
        "ONNIE_MODEL_PRO_HIGH": "scripted-pro-high",
    }
    data_directory = copy_migrated_cluster(settings.DATA_DIRECTORY.path)
    with Instance(data_directory, env) as instance, django_db_blocker.unblock():
        install_indexing_limits()
        yield instance
        get_owner_connection().close()
        close_connections()


@pytest.fixture(autouse=True)
def _drop_indexing_backlog(request):
    """Indexing the large tables of one test would slow the next ones for minutes."""
    yield
    if "site" in request.fixturenames:
        delete_indexing_backlog()


def cancel_background_work():
    """Cancel scheduled and running work, which would consume the next test's model script."""
    with get_owner_connection().cursor() as owner:
        owner.execute("""
            UPDATE workspaces_templates SET next_run_at = NULL WHERE next_run_at IS NOT NULL;
            DELETE FROM engine_task_runs WHERE state IN ('queued', 'waiting');
            DELETE FROM engine_delegations;
            UPDATE engine_evaluations SET is_stop_requested = true WHERE status = 'running';
            UPDATE engine_chats SET learn_at = NULL WHERE learn_at IS NOT NULL;
        """)
        for _ in range(60):
            owner.execute(
                "UPDATE engine_executions SET stop_requested = true WHERE status = 'running'"
            )
            if not owner.rowcount:
                break
            time.sleep(0.05)


@pytest.fixture
def model(_model_server, request):
    _model_server.reset()
    _model_server.models += [{"id": "scripted-pro-high", "meta": {"n_ctx": 8000}}]
    yield _model_server
    validation_errors = list(_model_server.validation_errors)
    _model_server.reset()
    if "site" in request.fixturenames:
        cancel_background_work()
    assert not validation_errors, "The scripted model received an invalid message history."


@pytest.fixture
def alice(site):
    """The admin of a new workspace."""
    return UserClient.create_with_workspace(site)


@pytest.fixture
def bob(alice):
    """A second user in `alice`'s workspace, with the member role."""
    return alice.add_member("member", name="Second")


@pytest.fixture
def call_tool(model):
    """Return a function that makes the model call `tool` in a chat, and returns the result."""

    def call_tool(user_client, tool, *, chat=None, **arguments):
        model.queue_steps(Call(tool, arguments))
        chat = chat or user_client.create_chat()
        execution = chat.run_turn("Go")
        assert execution["status"] == "completed", execution
        return ToolCallResult(
            chat, execution["id"], remove_marks(model.requests[-1]["messages"][-1]["content"])
        )

    return call_tool


@pytest.fixture
def team(site, alice):
    return SimpleNamespace(
        admin=alice,
        editor=alice.add_member("editor"),
        member=alice.add_member("member"),
        superuser=alice.add_member("admin", operator=True),
        outsider=UserClient.create_with_workspace(site),
    )


@pytest.fixture(scope="module")
def browser():
    # Playwright runs an event loop in this thread. Django then treats sync code as async, and
    # asyncio.run raises, so this fixture is module-scoped.
    with pytest.MonkeyPatch.context() as patch, launch_chromium() as chromium_browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield chromium_browser


@pytest.fixture
def page(browser, site, alice):
    """A browser page that is logged in as `alice`."""
    with open_browser_page(browser, site.url) as blank_page:
        yield log_in(blank_page, alice)
