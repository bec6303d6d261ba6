"""Resolves a tier and variant to a model: from the environment, or else from the database."""

from dataclasses import dataclass
from decimal import Decimal
from typing import cast

from django.conf import settings

from engine.models import ModelConnection, ModelSlot
from engine.providers.presets import get_default_api
from engine.providers.types import Api, Endpoint, Model
from workspaces.db.prepared import Select

NO_MODEL_MESSAGE = (
    "No model is set up yet. The operator can add one with `onnie model add`, "
    "or start it with `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `ONNIE_MODEL` set."
)
_SLOT_WITH_CONNECTION_QUERY = Select(
    "SELECT {slot}, {connection} FROM engine_model_slots AS slot"
    " JOIN engine_model_connections AS connection ON connection.id = connection_id"
    " WHERE tier = %s AND variant = %s",
    slot=ModelSlot,
    connection=ModelConnection,
)


@dataclass(frozen=True)
class Prices:
    """Credits per million tokens."""

    input: Decimal
    cached: Decimal
    output: Decimal


ZERO_PRICES = Prices(Decimal(0), Decimal(0), Decimal(0))


@dataclass(frozen=True)
class Slot:
    model: Model
    context_tokens: int | None = None
    prices: Prices | None = None
    calls_tools: bool = True
    from_environment: bool = False


def resolve_slot(tier: str, variant: str) -> Slot | None:
    if slot := _build_slot_from_settings(tier, variant):
        return slot
    for row, connection in _SLOT_WITH_CONNECTION_QUERY.fetch(str(tier), str(variant)):
        row.connection = connection
        return _build_slot_from_row(row)
    return None


def build_endpoint(connection: ModelConnection) -> Endpoint:
    return Endpoint(connection.base_url, connection.api_key, cast(Api, connection.api))


def get_default_prices(endpoint: Endpoint) -> Prices | None:
    """Ollama is free. Another local port may be a gateway to a paid model."""
    return ZERO_PRICES if endpoint.host.endswith(":11434") else None


def _build_model(endpoint: Endpoint, name: str) -> Model:
    return Model(endpoint, name, settings.ONNIE_MODEL_SILENCE_SECONDS)


def _build_slot_from_settings(tier: str, variant: str) -> Slot | None:
    name = settings.ONNIE_MODELS[tier, variant]
    if not name or not (settings.OPENAI_BASE_URL or settings.OPENAI_API_KEY):
        return None
    base_url = settings.OPENAI_BASE_URL or "https://api.openai.com/v1"
    endpoint = Endpoint(base_url, settings.OPENAI_API_KEY, get_default_api(base_url))
    rates = [Decimal(str(price)) for price in settings.ONNIE_MODEL_PRICES]
    prices = Prices(rates[0], rates[0], rates[-1]) if rates else get_default_prices(endpoint)
    model = _build_model(endpoint, name)
    return Slot(model, settings.ONNIE_CONTEXT_TOKENS, prices, from_environment=True)


def _build_slot_from_row(row: ModelSlot) -> Slot:
    prices = None
    if row.input_price is not None and row.output_price is not None:
        cached_price = row.input_price if row.cached_price is None else row.cached_price
        prices = Prices(row.input_price, cached_price, row.output_price)
    model = _build_model(build_endpoint(row.connection), row.model)
    return Slot(model, row.context_tokens, prices, row.calls_tools)
