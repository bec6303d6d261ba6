"""Builds a tool's argument model and JSON Schema from its signature."""

import inspect
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from workspaces.core.text import truncate_text

MAX_LISTED_ERRORS = 10


class SuperagentOnly:
    """Marks a parameter that only the Superagent can see and pass."""


class StrictModel(pydantic.BaseModel):
    """Rejects unknown fields: ignoring a misspelled filter would silently give a wrong result."""

    model_config = pydantic.ConfigDict(extra="forbid")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value is not None}


def build_arguments_model(function: Callable[..., Any], is_superagent: bool) -> type[StrictModel]:
    _context, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        parameter.name: (
            parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
        if is_superagent or SuperagentOnly not in getattr(parameter.annotation, "__metadata__", ())
    }
    return pydantic.create_model(function.__name__, __base__=StrictModel, **fields)


def format_validation_errors(error: pydantic.ValidationError) -> str:
    errors = error.errors()[:MAX_LISTED_ERRORS]
    messages = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in errors)
    omitted_count = error.error_count() - MAX_LISTED_ERRORS
    omitted_text = f"; and {omitted_count:,} more errors" if omitted_count > 0 else ""
    return truncate_text("; ".join(messages), 2000) + omitted_text


class _CompactSchemaGenerator(GenerateJsonSchema):
    """Omits keywords that a model does not need, because every request includes every schema."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> Any:
        return {"type": "string"}

    def dict_schema(self, schema: Any) -> Any:
        return {"type": "object"}

    def uuid_schema(self, schema: Any) -> Any:
        return {"type": "string"}

    def int_schema(self, schema: Any) -> Any:
        return {"type": "integer"}


def build_json_schema(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    """Return the schema of `model` with `$ref` inlined, as many chat templates require."""
    schema = model.model_json_schema(schema_generator=_CompactSchemaGenerator)
    definitions = schema.pop("$defs", {})
    for definition in (schema, *definitions.values()):
        del definition["title"]
        definition.pop("additionalProperties", None)

    def inline_refs(node: Any) -> Any:
        if isinstance(node, list):
            return [inline_refs(item) for item in node]
        if not isinstance(node, dict):
            return node
        referenced_schema = definitions.get(node.get("$ref", "").rpartition("/")[2], {})
        return {
            schema_key: inline_refs(value)
            for schema_key, value in (referenced_schema | node).items()
            if schema_key != "$ref"
        }

    return dict(inline_refs(schema))
