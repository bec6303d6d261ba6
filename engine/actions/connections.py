"""Configures the instance's models. Only the first-run page and `onnie model` may call these."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import TypedDict, Unpack
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.utils.text import slugify

from engine.llm.slots import ZERO_PRICES, Prices, Slot, get_default_prices
from engine.models import ModelConnection, ModelSlot, Tier, Variant
from engine.providers.presets import get_default_api
from engine.providers.types import Api, Endpoint, Model
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query, open_operator_transaction

SLOTS = {
    f"{tier}-{variant}": {"tier": tier, "variant": variant}
    for tier in Tier.values
    for variant in Variant.values
}
LOCAL_CONNECTION_NAME = "local"  # The connection to the model that Onnie runs itself.
MIN_CONTEXT_TOKENS, MAX_CONTEXT_TOKENS = 1024, 100_000_000


@dataclass(frozen=True)
class ModelChoice:
    model: str
    calls_tools: bool = True
    context_tokens: int | None = None


class SlotChanges(TypedDict, total=False):
    """If `context_tokens` or `prices` is None, the endpoint or the price list supplies it."""

    context_tokens: int | None
    prices: Prices | None
    calls_tools: bool


def validate_endpoint(base_url: str, api_key: str = "", api: Api | None = None) -> Endpoint:
    """Return a validated `Endpoint`. Errors never quote `base_url`, which may contain a secret."""
    base_url = base_url.strip().rstrip("/")
    try:
        parts = urlsplit(base_url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not base_url.isprintable() or " " in base_url:
        raise ValidationError("The URL must look like https://host/v1 or http://host:port/v1.")
    if "@" in parts.netloc:
        raise ValidationError("The URL cannot hold credentials. Pass the API key separately.")
    if re.search("[?#]", base_url):
        raise ValidationError("The URL cannot have a query or a fragment.")
    return Endpoint(base_url, api_key.strip(), api or get_default_api(base_url))


def get_default_name(endpoint: Endpoint) -> str:
    return slugify(re.sub("[.:]", "-", endpoint.host))[:50] or "endpoint"


def is_connected(name: str) -> bool:
    with open_operator_transaction():
        return ModelConnection.objects.filter(name=name).exists()


def get_connection(name: str) -> ModelConnection:
    with open_operator_transaction():
        connections_by_name = {
            connection.name: connection for connection in ModelConnection.objects.all()
        }
    if name not in connections_by_name:
        raise ValidationError(f"There is no connection called {name!r}. See `onnie model list`.")
    return connections_by_name[name]


def get_stored_slots() -> dict[str, ModelSlot]:
    with open_operator_transaction():
        rows = ModelSlot.objects.select_related("connection").order_by("tier", "-variant")
        return {f"{row.tier}-{row.variant}": row for row in rows}


def connect_endpoint(
    *,
    name: str,
    endpoint: Endpoint,
    choices: Mapping[str, ModelChoice],
    prices: Prices | None = None,
) -> None:
    """Create or update the connection `name`, and assign its models to the slots in `choices`."""
    with open_operator_transaction():
        connection = _save_connection(name, endpoint)
        for slot, choice in choices.items():
            row = ModelSlot.objects.filter(**SLOTS[slot]).first() or ModelSlot(**SLOTS[slot])
            if (row.connection_id, row.model) != (connection.id, choice.model):
                row.connection, row.model, row.context_tokens = connection, choice.model, None
                _set_prices(row, prices)
            row.context_tokens = choice.context_tokens or row.context_tokens
            row.calls_tools = choice.calls_tools
            row.validate()
            row.save()


def update_slots(*, slots: Iterable[str], **changes: Unpack[SlotChanges]) -> None:
    with open_operator_transaction():
        rows = get_stored_slots()
        for slot in slots:
            if (row := rows.get(slot)) is None:
                raise ConflictError(
                    f"{slot} has no stored model. Give it one with `onnie model add`."
                )
            row.context_tokens = changes.get("context_tokens", row.context_tokens)
            row.calls_tools = changes.get("calls_tools", row.calls_tools)
            if "prices" in changes:
                _set_prices(row, changes["prices"])
            row.validate()
            row.save()


def remove_connection(*, name: str) -> None:
    """Delete the connection `name` and clear the slots that use it."""
    with open_operator_transaction():
        connection = get_connection(name)
        ModelSlot.objects.filter(connection=connection).delete()
        connection.delete()


def _save_connection(name: str, endpoint: Endpoint) -> ModelConnection:
    endpoint = validate_endpoint(endpoint.base_url, endpoint.api_key, endpoint.api)
    new_connection = ModelConnection(name=name, base_url=endpoint.base_url, api=endpoint.api)
    new_connection.validate()
    connection = ModelConnection.objects.filter(name=name).first() or new_connection
    if connection.base_url != new_connection.base_url:  # It would redirect its other slots.
        raise ConflictError(
            f"The connection {name} has another URL. Remove it, or use another name."
        )
    connection.api, connection.api_key = endpoint.api, endpoint.api_key
    connection.save()
    return connection


def _set_prices(row: ModelSlot, prices: Prices | None) -> None:
    """With `prices` of None, a local model is free and the price list decides for others."""
    # The price list would apply a hosting provider's price to a local open-weight model.
    is_local = row.connection.name in (LOCAL_CONNECTION_NAME, "ollama")
    prices = prices or (
        ZERO_PRICES if is_local else get_default_prices(Endpoint(row.connection.base_url))
    )
    row.input_price, row.cached_price, row.output_price = astuple(prices) if prices else [None] * 3
    if not prices and execute_query("SELECT onnie.has_budgets()") == [(True,)]:
        _require_listed_price(row)


def _require_listed_price(row: ModelSlot) -> None:
    from engine.llm.catalog import get_model_price  # The price list is slow to load.

    if not get_model_price(Slot(Model(Endpoint(row.connection.base_url), row.model))):
        raise ConflictError(
            f"{row.model} has no known price, so the budgets on this instance would not count it. "
            "Nothing was changed. Add --prices IN,OUT (US dollars for a million tokens), "
            "or --prices 0,0 if it is free."
        )
