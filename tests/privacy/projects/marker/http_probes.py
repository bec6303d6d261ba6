"""Probes of every route in the URLconf. Each yields (label, findings)."""

import json
import re
from functools import cache
from io import BytesIO
from itertools import product
from zipfile import ZipFile, is_zipfile

from tests.bench.cases import iterate_routes
from tests.privacy.projects.marker.scenario import get_kind, is_equivalent_text

ROUTE_PARAMETER_PATTERN = re.compile(r"(?<=/)([\w-]+)/\*")
# Its visible results vary with the search term's embedding, so two responses are not comparable.
SEMANTIC_SEARCH_URL = re.compile(r"/(memory|memories|passages|search|search/results)/\?q=")
PAGE_ID_PARAMETERS = ("project", "record", "version", "parent", "expanded")
# Values for required fields, so that a rejection is not merely a validation error.
FIELD_VALUES = {"values": {}, "records": [{}], "verdict": "share", "task_ids": []}


@cache
def load_operations(user_client):
    """Map (method, route) to its query parameters and its body's schema, from OpenAPI."""
    schema, operations = user_client.get("schema/"), {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parameters = operation.get("parameters", [])
            names = [entry["name"] for entry in parameters if entry["in"] == "query"]
            reference = re.search(r'schemas/(\w+)"', json.dumps(operation.get("requestBody")))
            body = schema["components"]["schemas"][reference[1]] if reference else {}
            operations[method.upper(), re.sub("{.*?}", "*", path)] = names, body
    return operations


def iterate_paths(scenario, user_client, route):
    """Yield `route` with each combination of visible and hidden ids."""
    choices = [
        scenario.list_ids(user_client, get_kind(name))
        for name in ROUTE_PARAMETER_PATTERN.findall(route)
    ]
    for ids in product(*choices):
        yield ROUTE_PARAMETER_PATTERN.sub(r"\1/{}", route).format(*ids)


def send_request(user_client, request):
    """Send the JSON `request`. Return the status, decompressed body and headers as text."""
    method, path, fields = json.loads(request)
    client = user_client.api if path.startswith("/api/") else user_client.web_client
    options = {"headers": {"X-CSRFToken": user_client.web_client.cookies["csrftoken"]}}
    if "file" in fields:
        options |= {"files": {"file": ("Probe.csv", fields.pop("file"))}, "data": fields}
    elif method != "GET":
        options["json"] = fields
    # The admin shows its error message on the page that it redirects to.
    options["follow_redirects"] = path.startswith("/admin/")
    response = client.request(method, user_client.site.url + path, **options)
    assert response.status_code < 500, f"{method} {path}: {user_client.site.output[-3000:]}"
    texts = [str(response.status_code), response.text]
    if is_zipfile(content := BytesIO(response.content)):
        with ZipFile(content) as archive:
            texts[1:] = (archive.read(name).decode() for name in archive.namelist())
    headers = (response.headers.get(name, "") for name in ("Location", "Content-Disposition"))
    return " ".join([*texts, *headers])


def probe_request(scenario, user_client, request, response):
    """Compare `response` with the one for missing values in place of the hidden ones."""
    missing_request = scenario.replace_hidden_values(request)
    markers = scenario.find_markers(response)
    if markers or request == missing_request or response.startswith("405"):
        return markers
    return scenario.compare_responses(response, send_request(user_client, missing_request))


def has_hidden_id(scenario, path):
    return any(id in path for id in scenario.hidden_ids.values())


def build_queries(scenario, route):
    values = scenario.hidden_ids | {"q": scenario.search_term}
    if operation := load_operations(scenario.project_member).get(("GET", route)):
        groups = [[name] for name in operation[0] if get_kind(name) in values]
    elif route.startswith(("/w/", "/admin/")):
        groups = [["q"], PAGE_ID_PARAMETERS]
    else:
        groups = []
    return ["&".join(f"{name}={values[get_kind(name)]}" for name in names) for names in groups]


def probe_path(scenario, user_client, route, path):
    """GET `path`, and then with each query that made a difference to the project's member."""
    response = send_request(user_client, request := json.dumps(["GET", path, {}]))
    if response.startswith("404"):
        yield path, scenario.find_markers(response)
    else:
        yield path, probe_request(scenario, user_client, request, response)
    if has_hidden_id(scenario, path) or response.startswith(("403", "404")):
        return
    for query in build_queries(scenario, route):
        if (route, query) in scenario.ignored_queries:
            continue
        request = json.dumps(["GET", url := f"{path}?{query}", {}])
        query_response = send_request(user_client, request)
        is_member_page = user_client is scenario.project_member and not route.startswith("/api/")
        if is_member_page and is_equivalent_text(response, query_response):
            scenario.ignored_queries.add((route, query))
        elif SEMANTIC_SEARCH_URL.search(url):
            yield url, scenario.find_markers(query_response)
        else:
            yield url, probe_request(scenario, user_client, request, query_response)


def probe_reads(scenario, user_client):
    for route in (route for method, route in iterate_routes() if method == "GET"):
        for path in iterate_paths(scenario, user_client, route):
            yield from probe_path(scenario, user_client, route, path)
    preview = user_client.web_client.post(
        f"/w/{user_client.workspace_id}/preview/",
        content=scenario.format_references(str),
        headers={"X-CSRFToken": user_client.web_client.cookies["csrftoken"]},
    )
    yield "preview", scenario.find_markers(preview.text)


def iterate_bodies(scenario, user_client, schema, path):
    """Yield a valid body if `path` has a hidden id, and otherwise one for each id field."""
    values = FIELD_VALUES | {"user_id": str(user_client.user.id), "file": "Name\nProbe"}
    body = {name: values.get(name, "Probe") for name in schema.get("required", [])}
    if has_hidden_id(scenario, path):
        yield body
        return
    for name, field in schema.get("properties", {}).items():
        is_id_input = "uuid" in str(field) and not field.get("readOnly") and name != "version"
        if is_id_input and (id := scenario.hidden_ids.get(get_kind(name))):
            yield body | {name: [id] if field.get("type") == "array" else id}


def probe_writes(scenario, user_client):
    operations = load_operations(scenario.project_member)
    routes = [
        (method if route.startswith("/api/") else "POST", route)
        for method, route in iterate_routes()
        if method != "GET" or not route.startswith("/api/")
    ]
    # Deletions come last and children first, since the project's member succeeds with them.
    for method, route in sorted(routes, key=lambda pair: (pair[0] == "DELETE", -len(pair[1]))):
        _, schema = operations.get((method, route), (None, {}))
        for path in iterate_paths(scenario, user_client, route):
            for body in iterate_bodies(scenario, user_client, schema, path):
                response = send_request(user_client, request := json.dumps([method, path, body]))
                yield request, probe_request(scenario, user_client, request, response)
