"""Reasoning and signatures that must be replayed to the same model. Other models reject them."""

import json
from hashlib import sha256

from engine.providers.types import Model
from engine.providers.values import Json, as_object, parse_json_or_none
from workspaces.core.text import sanitize_json


def get_origin(model: Model) -> str:
    # Include the API key: reasoning is encrypted per account.
    endpoint = model.endpoint
    digest = sha256(ascii((endpoint.base_url, endpoint.api_key)).encode()).hexdigest()[:8]
    return f"{endpoint.host} {model.name} {digest}"


def pack_state(origin: str, state: Json) -> str:
    try:
        return json.dumps(sanitize_json({"origin": origin, **state})) if state else ""
    except ValueError:
        return ""  # The reply is still usable without its state.


def unpack_state(origin: str, packed_state: str) -> Json:
    state = as_object(parse_json_or_none(packed_state)) if packed_state else {}
    return state if state.get("origin") == origin else {}
