"""`@tool`: a function's signature and docstring become its schema."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypedDict, TypeVar, Unpack

import pydantic
from django.core.exceptions import ValidationError

from engine.models import Bot
from engine.providers.types import ToolCall, ToolSpec
from engine.toolkit.results import DeferredCall, Result
from engine.toolkit.schemas import (
    StrictModel,
    build_arguments_model,
    build_json_schema,
    format_validation_errors,
)

ToolFunction = TypeVar("ToolFunction", bound=Callable[..., Result | DeferredCall[Any]])


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    function: Callable[..., Result | DeferredCall[Any]]
    narration_template: str
    superagent_only: bool = False
    is_editor_only: bool = False
    read_only: bool = False  # No side effects outside the chat, so calls may run concurrently.
    is_personal: bool = False  # It can be used without a shared write, so viewers get it too.
    # False if a call's text cannot reach anyone else, which exempts it from the audience check.
    can_publish: bool = True
    requires_long_chat: bool = False  # In a short chat its schema would only waste tokens.
    is_on_demand: bool = False  # Rarely used: a request has its name, and `load_tools` its schema.
    is_loader: bool = False  # It serves the on-demand tools, so `allowed_tools` need not name it.
    is_configured: Callable[[], bool] = lambda: True

    @property
    def is_for_viewers(self) -> bool:
        return self.read_only or self.is_personal

    def is_available_to(self, bot: Bot) -> bool:
        is_allowed = self.is_loader or bot.allowed_tools is None or self.name in bot.allowed_tools
        is_permitted = bot.is_superagent or (is_allowed and not self.superagent_only)
        return self.is_configured() and is_permitted

    def get_spec(self, bot: Bot) -> ToolSpec:
        return _build_model_and_spec(self.function, bot.is_superagent)[1]

    def format_definition(self, bot: Bot) -> str:
        spec = self.get_spec(bot)
        return f"{spec.name}: {spec.description} {json.dumps(spec.parameters, ensure_ascii=False)}"

    def parse_arguments(self, call: ToolCall, bot: Bot) -> dict[str, Any]:
        model, _ = _build_model_and_spec(self.function, bot.is_superagent)
        try:
            return dict(model.model_validate_json(call.arguments))
        except pydantic.ValidationError as error:
            error_details = format_validation_errors(error)
            if self.is_on_demand:  # The model may not have loaded it.
                error_details += f"\n{self.format_definition(bot)}"
            elif any(
                len(item["loc"]) == 1 and item["type"] == "extra_forbidden"
                for item in error.errors()
            ):
                error_details += f". The parameters are: {', '.join(model.model_fields)}."
            raise ValidationError(f"invalid arguments. {error_details}") from error


@cache
def _build_model_and_spec(
    function: Callable[..., Any], is_superagent: bool
) -> tuple[type[StrictModel], ToolSpec]:
    model = build_arguments_model(function, is_superagent)
    description = " ".join((inspect.getdoc(function) or "").split())
    return model, ToolSpec(function.__name__, description, build_json_schema(model))


class ToolOptions(TypedDict, total=False):
    superagent_only: bool
    is_editor_only: bool
    read_only: bool
    is_personal: bool
    can_publish: bool
    requires_long_chat: bool
    is_on_demand: bool
    is_loader: bool
    is_configured: Callable[[], bool]


TOOLS: dict[str, Tool] = {}


def tool(
    narration_template: str, **options: Unpack[ToolOptions]
) -> Callable[[ToolFunction], ToolFunction]:
    """Register a tool.

    In `narration_template`, `{argument}` expands to the argument's value or its entity's name.
    """

    def register_tool(function: ToolFunction) -> ToolFunction:
        TOOLS[function.__name__] = Tool(function.__name__, function, narration_template, **options)
        return function

    return register_tool
