"""Controls the local model for the first-run page and `onnie model local`."""

import time
from collections.abc import Iterator

from django.conf import settings
from django.core.exceptions import ValidationError

from engine.providers.types import Endpoint, Model
from onnie.supervisor import local_model
from onnie.supervisor.local_model import Status

DEFAULT_MODEL_SIZE_LABEL = "2.7 GB"
POLL_SECONDS = 0.25


def get_status() -> Status | None:
    return local_model.get_status(settings.DATA_DIRECTORY)


def start_model(source: str) -> None:
    """Request `source`. A repeated request restarts the download only if it has failed."""
    source, current_status = source.strip(), get_status()
    if not source or not source.isprintable():
        raise ValidationError("Name a model on the hub, or give the path of a .gguf file.")
    if (
        current_status is None
        or current_status.source != source
        or current_status.state == "failed"
    ):
        local_model.request_model(settings.DATA_DIRECTORY, source)


def stop_model() -> None:
    local_model.clear_request(settings.DATA_DIRECTORY)


def poll_status() -> Iterator[Status]:
    """Yield the status until the model is ready. Raise ValidationError if it fails."""
    while (current_status := get_status()) and current_status.state != "failed":
        yield current_status
        if current_status.state == "ready":
            return
        time.sleep(POLL_SECONDS)
    raise ValidationError(
        current_status.detail if current_status else "The local model was removed."
    )


def build_model(model_status: Status) -> Model:
    return Model(Endpoint(model_status.base_url, model_status.api_key), model_status.model)
