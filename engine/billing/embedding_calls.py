"""Budget enforcement and ledger rows for requests to the embeddings endpoint."""

import logging
from collections.abc import Callable
from decimal import Decimal
from functools import cache

import httpx2
from django.conf import settings

from engine.billing.ledger import ModelCall, get_owner_fields
from engine.billing.reservations import BudgetError, MissingPriceError, reserve_credits
from engine.llm.slots import ZERO_PRICES, Prices, Slot, get_default_prices
from engine.llm.tokens import estimate_tokens
from engine.providers.adapter import normalize_usage
from engine.providers.types import Endpoint, Model, Reply
from engine.providers.values import as_object, parse_json_or_none
from memory.embeddings.types import BudgetRefusedError, Payer

logger = logging.getLogger(__name__)


class EmbeddingCall(ModelCall):
    price_setting = "`ONNIE_EMBEDDING_PRICE`"


def get_embedding_slot() -> Slot:
    endpoint = Endpoint(settings.ONNIE_EMBEDDING_URL)
    prices = get_default_prices(endpoint)
    if settings.ONNIE_EMBEDDING_PRICE is not None:
        price = Decimal(str(settings.ONNIE_EMBEDDING_PRICE))
        prices = Prices(price, price, Decimal(0))
    return Slot(Model(endpoint, settings.ONNIE_EMBEDDING_MODEL), prices=prices)


def send_metered_request(
    send: Callable[[], httpx2.Response], texts: list[str], payer: Payer
) -> httpx2.Response:
    """Return `send()`, charged to `payer`. Raises BudgetRefusedError instead of waiting."""
    if (slot := get_embedding_slot()).prices == ZERO_PRICES:
        return send()
    block_tokens = {"history": estimate_tokens(*texts)}
    call = EmbeddingCall(slot, block_tokens, get_owner_fields(payer), fixed_output_tokens=0)
    try:
        reserve_credits(call)
    except BudgetError as error:
        if isinstance(error, MissingPriceError):
            _warn_once(str(error))
        raise BudgetRefusedError(str(error)) from None
    try:
        with call.renew_reservation():
            response = send()
    except httpx2.ConnectError, httpx2.ConnectTimeout:
        call.cancel_charge()
        raise
    except httpx2.HTTPError:
        call.settle_charge(None)
        raise
    if response.is_success:
        usage = as_object(as_object(parse_json_or_none(response.content)).get("usage"))
        tokens = usage.get("prompt_tokens") or usage.get("total_tokens")
        call.settle_charge(Reply("", usage=normalize_usage(tokens, 0, 0, 0)))
    else:
        call.cancel_charge()
    return response


@cache
def _warn_once(message: str) -> None:
    logger.warning("Memory search under a budget uses keywords only. %s", message)
