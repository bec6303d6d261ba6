"""Lists and tests an endpoint's models, for the first-run page and `onnie model`.

These calls block on the network: make them outside any transaction. The SDK is imported on first
use, because most processes that load this module never need it.
"""

import asyncio

from engine.providers.types import Endpoint, Model, ModelCheck, ModelInfo

CHAT_ONLY_WARNING = "Without tools it can only chat: it cannot plan, ask or act in the workspace."


def fetch_models(endpoint: Endpoint) -> list[ModelInfo]:
    from engine.providers.discovery import list_models

    return asyncio.run(list_models(endpoint))


def probe_model(model: Model) -> ModelCheck:
    from engine.providers.discovery import check_model

    return asyncio.run(check_model(model))
