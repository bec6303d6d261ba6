"""Operator steps, in the terminal and on the first-run page."""

import re

from tests.onnie.supervisor.probes import run_query
from tests.support.clients import PASSWORD, ApiClient
from tests.support.scripted_model import Call, Completion, RawResponse

API_KEY = "sk-kept-secret-4f9a"
MODEL_CHECK_STEPS = (Call("get_weather", {"city": "Paris"}), Completion("Sunny."))
INVALID_KEY_RESPONSE = RawResponse(401, {"error": {"message": f"Incorrect API key: {API_KEY}"}})
ACCOUNT_FIELDS = {
    "name": "Operator",
    "email": "operator@example.com",
    "password": PASSWORD,
    "workspace": "Northwind",
}


def run_model_command(instance, *args, input=""):
    result = instance.run("model", *args, input=input)
    assert result.returncode == 0, result.stderr
    assert API_KEY not in result.stdout + result.stderr
    return result.stdout


def get_model_command_error(instance, *args):
    result = instance.run("model", *args, input="")
    assert result.returncode != 0
    assert API_KEY not in result.stdout + result.stderr
    [line] = result.stderr.splitlines()
    return line


def parse_slots(listing):
    """Return each slot's model, host, context window and prices from `listing`."""
    rows = [re.split(r"\s{2,}", line) for line in listing.splitlines()]
    return {row[0]: row[1:] for row in rows if re.fullmatch(r"(fast|pro)-\w+", row[0])}


def dump_model_connections(instance):
    """Return the text of each stored row."""
    rows_sql = "SELECT connection::text FROM engine_model_connections AS connection"
    return "\n".join(row for (row,) in run_query(instance.data_directory.owner_url, rows_sql))


def get_setup_path(instance):
    return re.search(r"/setup/\w+/", instance.output)[0]


def create_second_user(instance):
    """Return an API client for another user in the operator's workspace."""
    return ApiClient.create_via_cli(instance, "--workspace", ACCOUNT_FIELDS["workspace"])


def fill_in_account(page):
    for name, value in ACCOUNT_FIELDS.items():
        page.locator(f"[name={name}]").fill(value)
