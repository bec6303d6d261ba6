"""Builds and tests the slot assignments that the first-run page submits. Stores nothing."""

from dataclasses import dataclass

from django.http import QueryDict

from engine.actions.connections import LOCAL_CONNECTION_NAME, SLOTS, ModelChoice
from engine.providers.types import Endpoint, Model, ModelCheck
from onnie.setup.first_run.forms import MAIN_SLOT, EndpointForm, LocalForm, SlotForm
from onnie.setup.model_setup import local, model_checks


class LocalModelPendingError(Exception):
    """The local model is not ready. The page polls its progress, then repeats the request."""


@dataclass(frozen=True)
class ModelPlan:
    connection: str
    endpoint: Endpoint
    choices: dict[str, ModelChoice]
    checks: dict[str, ModelCheck]  # Keyed by model name.

    @property
    def calls_tools(self) -> bool:
        return all(probe_result.calls_tools for probe_result in self.checks.values())

    @property
    def summary(self) -> str:
        lines = [f"{model}: {probe_result.detail}" for model, probe_result in self.checks.items()]
        return "\n".join(lines if self.calls_tools else [*lines, model_checks.CHAT_ONLY_WARNING])


def build_tested_plan(data: QueryDict) -> ModelPlan:
    return (
        _build_local_plan(data)
        if data.get("provider") == LOCAL_CONNECTION_NAME
        else _build_endpoint_plan(data)
    )


def _build_endpoint_plan(data: QueryDict) -> ModelPlan:
    target = EndpointForm.parse_data(data)
    requested_slots = {slot: SlotForm.parse_data(data, prefix=slot) for slot in SLOTS}
    main_slot = requested_slots[MAIN_SLOT]
    for fields in requested_slots.values():
        if fields["model"] in ("", main_slot["model"]):
            fields.update(model=main_slot["model"], window=fields["window"] or main_slot["window"])
    models = dict.fromkeys(fields["model"] for fields in requested_slots.values())
    checks = {name: model_checks.probe_model(Model(target["endpoint"], name)) for name in models}
    choices = {
        slot: ModelChoice(fields["model"], checks[fields["model"]].calls_tools, fields["window"])
        for slot, fields in requested_slots.items()
    }
    return ModelPlan(target["connection"], target["endpoint"], choices, checks)


def _build_local_plan(data: QueryDict) -> ModelPlan:
    local.start_model(LocalForm.parse_data(data)["source"])
    status = local.get_status()
    if status is None or status.state != "ready":
        raise LocalModelPendingError
    model = local.build_model(status)
    probe_result = model_checks.probe_model(model)
    choices = dict.fromkeys(SLOTS, ModelChoice(model.name, probe_result.calls_tools))
    return ModelPlan(LOCAL_CONNECTION_NAME, model.endpoint, choices, {model.name: probe_result})
