import pytest

from engine.providers import client
from tests.engine.providers.wire import Provider


@pytest.fixture(scope="package")
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(server, monkeypatch):
    """A scripted Chat Completions provider, with the client's learned quirks and limits cleared."""
    monkeypatch.setattr(client, "_known_quirks", {})
    monkeypatch.setattr(client, "_output_limits", {})
    server.reset()
    server.api = "chat"
    return server


@pytest.fixture
def responses(provider):
    provider.api = "responses"
    return provider


@pytest.fixture(params=["chat", "responses"])
def provider_per_api(request, provider):
    provider.api = request.param
    return provider
