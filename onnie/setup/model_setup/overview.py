"""Formats the output of `onnie model list`."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from engine.actions.connections import SLOTS, get_stored_slots
from engine.llm.slots import Prices, Slot, resolve_slot
from engine.models import ModelConnection
from onnie.setup.model_setup import local
from workspaces.db.transactions import open_operator_transaction


def get_configured_slots() -> dict[str, Slot]:
    with open_operator_transaction():
        return {
            name: slot for name, slot_key in SLOTS.items() if (slot := resolve_slot(**slot_key))
        }


def format_overview() -> Iterator[str]:
    slots, stored_slots = get_configured_slots(), get_stored_slots()
    rows = [["SLOT", "MODEL", "HOST", "WINDOW", "PRICES PER MILLION TOKENS"]]
    for name in SLOTS:
        cells = _describe_slot(slots[name]) if name in slots else ["not set", "", "", ""]
        rows.append([name, *cells])
    yield from _format_table(rows)

    with open_operator_transaction():
        connections = [
            [row.name, row.base_url, row.api, "stored" if row.encrypted_key else "none"]
            for row in ModelConnection.objects.order_by("name")
        ]
    if connections:
        yield ""
        yield from _format_table([["CONNECTION", "URL", "API", "KEY"], *connections])
    if status := local.get_status():
        yield f"\nLocal model: {status.source}. {status.detail}"
    if overridden_slots := [name for name in stored_slots if slots[name].from_environment]:
        yield f"\nThe environment overrides the stored model of {', '.join(overridden_slots)}."
    if len(slots) < len(SLOTS):
        yield "\nFill the empty slots with `onnie model add` or `onnie model local`."


def _describe_slot(slot: Slot) -> list[str]:
    source = "environment" if slot.from_environment else "operator"
    model = f"{slot.model.name} ({source}{'' if slot.calls_tools else ', no tools'})"
    context_label = f"{slot.context_tokens:,}" if slot.context_tokens else "automatic"
    price_text = "unknown, counted as 0"
    if prices := slot.prices or _get_catalog_prices(slot):
        price_text = _format_prices(prices) + ("" if slot.prices else " (price list)")
    return [model, slot.model.endpoint.host, context_label, price_text]


def _get_catalog_prices(slot: Slot) -> Prices | None:
    # The price list is slow to import, and the web process loads this module too.
    from genai_prices.types import TieredPrices

    from engine.llm.catalog import get_model_price

    def get_base_rate(rate: Decimal | TieredPrices | None) -> Decimal:
        return rate.base if isinstance(rate, TieredPrices) else rate or Decimal(0)

    if (price := get_model_price(slot)) is None:
        return None
    cached_price = price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok
    return Prices(*map(get_base_rate, (price.input_mtok, cached_price, price.output_mtok)))


def _format_prices(prices: Prices) -> str:
    rates = {"in": prices.input, "cached": prices.cached, "out": prices.output}
    if not any(rates.values()):
        return "free"
    return ", ".join(f"${rate.normalize():f} {kind}" for kind, rate in rates.items())


def _format_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
