"""The local model. Any process requests one through state files; `onnie up` runs it."""

from onnie.supervisor.local_model.state import (
    State,
    Status,
    clear_request,
    get_status,
    request_model,
)

DEFAULT_MODEL = "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"

__all__ = ["DEFAULT_MODEL", "State", "Status", "clear_request", "get_status", "request_model"]
