"""Budget enforcement and ledger rows for image generation."""

import time
from decimal import Decimal
from typing import Any

from django.conf import settings

from engine.billing.ledger import ModelCall
from engine.billing.reservations import (
    WAIT_SECONDS,
    BudgetReservedError,
    reserve_credits,
    wait_for_credits,
)
from engine.llm import catalog
from engine.llm.slots import Prices, Slot
from engine.llm.tokens import estimate_tokens
from engine.providers.images import request_image
from engine.providers.types import Model, ProviderError, Reply, Usage
from workspaces.realtime.event_loop import run_in_thread

ESTIMATED_IMAGE_TOKENS = 8192


class ImageCall(ModelCall):
    price_setting = "`ONNIE_IMAGE_PRICE`"

    @property
    def has_price(self) -> bool:
        return settings.ONNIE_IMAGE_PRICE is not None or super().has_price

    def compute_credits(self, usage: Usage) -> Decimal:
        if settings.ONNIE_IMAGE_PRICE is not None:
            return Decimal(str(settings.ONNIE_IMAGE_PRICE))
        return super().compute_credits(usage)


async def generate_image_within_budget(
    model: Model, prompt: str, owner_fields: dict[str, Any]
) -> bytes | str:
    """Return the image or its URL. Raises BudgetError or ProviderError.

    If it is cancelled, the ledger row keeps its estimate and the reservation expires.
    """
    slot, block_tokens = _build_slot(model), {"history": estimate_tokens(prompt)}
    call = ImageCall(slot, block_tokens, owner_fields, fixed_output_tokens=ESTIMATED_IMAGE_TOKENS)
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            await run_in_thread(reserve_credits, call)
            break
        except BudgetReservedError as error:
            await wait_for_credits(error, deadline)
    try:
        with call.renew_reservation():
            image, usage = await request_image(model, prompt)
    except ProviderError as error:
        await (
            run_in_thread(call.settle_charge, None)
            if error.is_billable
            else run_in_thread(call.cancel_charge)
        )
        raise
    await run_in_thread(call.settle_charge, Reply("", usage=usage))
    return image


def _build_slot(model: Model) -> Slot:
    """Some models list a higher price for image output than for text output."""
    price = catalog.get_model_price(Slot(model))
    input_price, output_price = (price.input_mtok, price.output_image_mtok) if price else (0, 0)
    if isinstance(input_price, Decimal) and isinstance(output_price, Decimal):
        return Slot(model, prices=Prices(input_price, input_price, output_price))
    return Slot(model)
