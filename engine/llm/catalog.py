"""Default prices and context windows, from the genai-prices catalog."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache

from django.utils import timezone
from genai_prices import Usage as PricedUsage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice

from engine.llm.slots import Slot
from engine.providers import ollama
from engine.providers.discovery import list_models
from engine.providers.types import Model, ProviderError, Usage

DEFAULT_CONTEXT_TOKENS = 128_000
# OpenRouter's routing variants, and Vertex AI's versions.
ROUTING_SUFFIX_PATTERN = re.compile(r"(:(nitro|floor|exacto)|@\w+)$")
# The catalog infers no provider for `text-embedding-3-small` or `us.amazon.nova-pro-v1:0`.
FALLBACK_PROVIDERS = ("openai", "aws")
_context_windows: dict[Model, int | None] = {}


@cache
def find_model_info(model: Model) -> ModelInfo | None:
    """Look up by host, then by a provider prefix in the name, then by the name alone.

    The last two are for a gateway, whose host is not in the catalog.
    """
    snapshot, variants = get_snapshot(), list(_generate_name_variants(model.name))
    lookups = [
        *((name, None, model.endpoint.base_url) for _, name in variants),
        *((name, prefix, None) for prefix, name in variants if prefix),
        *((name, None, None) for _, name in variants),
        *((name, provider, None) for _, name in variants for provider in FALLBACK_PROVIDERS),
    ]
    for name, provider_id, url in lookups:
        with suppress(LookupError):
            return snapshot.find_provider_model(name, None, provider_id, url)[1]
    return None


def _generate_name_variants(name: str) -> Iterator[tuple[str, str]]:
    """Yield (prefix, remainder) for `name` and each shorter form of it, the longest first."""
    for variant in dict.fromkeys([name, ROUTING_SUFFIX_PATTERN.sub("", name)]):
        yield "", variant
        parts = re.sub(r"^(?!ft:)([\w-]+):(?=.*-)", r"\1/", variant).split("/")
        for index in range(1, len(parts)):
            yield parts[index - 1], "/".join(parts[index:])


def get_model_price(slot: Slot) -> ModelPrice | None:
    if configured_prices := slot.prices:
        return ModelPrice(
            input_mtok=configured_prices.input,
            cache_read_mtok=configured_prices.cached,
            output_mtok=configured_prices.output,
        )
    if (model_info := find_model_info(slot.model)) is None:
        return None
    price = model_info.get_prices(timezone.now())
    # An entry without token prices is free, or billed by another unit, or incomplete.
    return price if price.input_mtok is not None or model_info.id.endswith(":free") else None


def compute_credits(slot: Slot, usage: Usage) -> Decimal:
    if (price := get_model_price(slot)) is None:
        return Decimal(0)
    # genai-prices rejects cache token counts above `input_tokens`, which some gateways report.
    cached_tokens = min(usage.cached_tokens, usage.input_tokens)
    priced_usage = PricedUsage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached_tokens,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached_tokens),
        output_tokens=usage.output_tokens,
    )
    return price.calc_price(priced_usage)["total_price"]


def is_context_window_known(slot: Slot) -> bool:
    if ollama.is_ollama_candidate(
        slot.model.endpoint
    ):  # Its window can change between two requests.
        return False
    return bool(slot.context_tokens) or slot.model in _context_windows


def get_context_window(slot: Slot) -> int | None:
    if loaded_window := ollama.get_loaded_window(slot.model):
        return min(loaded_window, slot.context_tokens or loaded_window)
    model_info = find_model_info(slot.model)
    catalog_window = model_info.context_window if model_info else None
    return slot.context_tokens or _context_windows.get(slot.model) or catalog_window


async def fetch_context_window(model: Model) -> None:
    """Query the endpoint for the window of `model`: Ollama each time, others once per process."""
    if await ollama.fetch_loaded_window(model) or model in _context_windows:
        return
    try:
        models = await list_models(model.endpoint)
    except ProviderError as error:
        if error.is_transient:
            return
        models = []
    # A server with a single model accepts any model name.
    matching_models = [
        model_info for model_info in models if model_info.name == model.name or len(models) == 1
    ]
    _context_windows[model] = matching_models[0].context_tokens if matching_models else None
