"""The REST API reference page, generated from the OpenAPI schema."""

from collections import defaultdict
from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.generators import SchemaGenerator

API_PREFIX = "/api/v1/"


@cache
def _generate_schema() -> dict[str, Any]:
    return SchemaGenerator().get_schema(public=True)  # type: ignore[no-any-return, no-untyped-call]


class CachedSchemaGenerator(SchemaGenerator):
    """The schema is the same for every user, and takes about a second to generate."""

    def get_schema(self, request: Any = None, public: bool = False) -> dict[str, Any]:
        return _generate_schema()


def show_api_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html", {"groups": _build_groups()})


@cache
def _build_groups() -> list[tuple[str, list[dict[str, Any]]]]:
    schema = _generate_schema()
    components, groups = schema["components"]["schemas"], defaultdict(list)

    def resolve_schema(node: dict[str, Any]) -> dict[str, Any]:
        inner_schema = next(iter(node.get("allOf") or node.get("oneOf") or [node]))
        return {
            **components.get(inner_schema.get("$ref", "").rpartition("/")[2], inner_schema),
            **node,
        }

    def describe_field(name: str, node: dict[str, Any], is_required: bool) -> dict[str, Any]:
        field_schema = resolve_schema(node)
        choices = " | ".join(map(str, field_schema.get("enum", ())))
        type_name = choices or field_schema.get("format") or field_schema.get("type") or "any"
        description = "" if "enum" in field_schema else field_schema.get("description", "")
        return {
            "name": name,
            "type": type_name,
            "required": is_required,
            "description": description,
        }

    def describe_body(body: dict[str, Any]) -> list[dict[str, Any]]:
        content: dict[str, Any] = next(iter(body.get("content", {}).values()), {})
        body_schema = resolve_schema(content.get("schema", {}))
        if results := body_schema.get("properties", {}).get("results"):
            body_schema = resolve_schema(results["items"])
        required_names, properties = (
            body_schema.get("required", ()),
            body_schema.get("properties", {}),
        )
        return [
            describe_field(name, node, name in required_names) for name, node in properties.items()
        ]

    for path, operations in schema["paths"].items():
        parts = [
            part for part in path.removeprefix(API_PREFIX).split("/") if part and "{" not in part
        ]
        group = parts[parts[0] == "workspaces" and len(parts) > 1]
        for method, operation in operations.items():
            status, response = next(iter(operation["responses"].items()))
            query = [field for field in operation.get("parameters", ()) if field["in"] == "query"]
            query_fields = [
                describe_field(field["name"], field | field["schema"], field.get("required", False))
                for field in query
            ]
            sections = [
                ("Query", query_fields),
                ("Body", describe_body(operation.get("requestBody", {}))),
                (f"Answer, {status}", describe_body(response)),
            ]
            endpoint = {"method": method.upper(), "path": path.removeprefix(API_PREFIX)}
            description = operation.get("description", "")
            groups[group].append(endpoint | {"description": description, "sections": sections})
    return sorted(groups.items())
