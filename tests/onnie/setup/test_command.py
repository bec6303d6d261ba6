import subprocess
import sys
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from engine.actions.connections import SLOTS, validate_endpoint
from tests.onnie.setup.steps import (
    API_KEY,
    INVALID_KEY_RESPONSE,
    MODEL_CHECK_STEPS,
    dump_model_connections,
    get_model_command_error,
    parse_slots,
    run_model_command,
)
from tests.onnie.supervisor.probes import run_query
from tests.support.clients import ApiClient
from tests.support.instance import REPO_ROOT, Instance
from tests.support.scripted_model import Completion


@pytest.fixture(scope="module")
def running_instance(create_instance):
    with create_instance() as instance:
        yield instance


@pytest.fixture
def instance(running_instance):
    run_query(
        running_instance.data_directory.owner_url,
        "DELETE FROM engine_model_slots; DELETE FROM engine_model_connections",
    )
    return running_instance


def add_model(instance, model, *options, **stdin):
    model.queue_steps(*MODEL_CHECK_STEPS)
    return run_model_command(instance, "add", "--url", model.url, *options, **stdin)


def test_a_turn_reports_a_missing_model_and_retry_succeeds_once_it_is_set(instance, model):
    chat = ApiClient.create_via_cli(instance).create_chat()
    failed_execution = chat.run_turn("Hello")
    assert (failed_execution["status"], failed_execution["reason"]) == ("failed", "no_model")
    assert "onnie model add" in failed_execution["error"]
    assert chat.get_transcript() == [("user", "Hello")]

    listing = add_model(
        instance, model, "--model", "small", "--key", "-", "--prices", "2,10", input=API_KEY
    )
    host = model.url.split("/")[2]
    row = ["small (operator)", host, "automatic", "$2 in, $2 cached, $10 out"]
    assert parse_slots(listing) == dict.fromkeys(SLOTS, row)

    model.queue_steps(Completion("Hi.", usage=(1000, 100)))
    retried_execution = chat.wait_for_execution(chat.post_action(failed_execution["id"], "retry"))
    assert chat.get_transcript() == [("user", "Hello"), ("assistant", "Hi.")]
    assert Decimal(str(retried_execution["ledger"][0]["credits"])) == Decimal("0.003")
    assert model.headers[-1]["authorization"] == f"Bearer {API_KEY}"

    stored_rows = dump_model_connections(instance)
    assert model.url in stored_rows
    assert API_KEY not in stored_rows + instance.output


def test_listing_an_endpoint_or_failing_the_test_stores_nothing(instance, model):
    model.models = [{"id": "large", "context_length": 200000}, "small"]
    output = run_model_command(instance, "add", "--url", model.url)
    assert output.splitlines()[:2] == ["large  (200,000 tokens)", "small"]

    model.queue_steps(INVALID_KEY_RESPONSE)
    line = get_model_command_error(
        instance, "add", "--url", model.url, "--key", API_KEY, "--model", "small"
    )
    assert line.endswith("refused the API key.")
    assert dump_model_connections(instance) == ""


def test_slots_are_changed_tested_and_cleared(instance, model):
    slots = parse_slots(add_model(instance, model, "--model", "gpt-4o", "--name", "gateway"))
    assert slots["pro-high"][2:] == ["automatic", "$2.5 in, $1.25 cached, $10 out (price list)"]

    slots = parse_slots(
        run_model_command(instance, "set", "all", "--window", "9000", "--prices", "3,1,4")
    )
    assert slots["pro-high"][2:] == ["9,000", "$3 in, $1 cached, $4 out"]

    model.queue_steps(Completion("I cannot look that up."))
    output = run_model_command(instance, "set", "pro-high", "--model", "talker")
    assert "it can only chat" in output
    changed_slot = parse_slots(output)["pro-high"]
    assert changed_slot[0] == "talker (operator, no tools)"
    assert changed_slot[2:] == ["automatic", "unknown, counted as 0"]
    assert parse_slots(output)["fast-high"] == slots["fast-high"]

    model.queue_steps(*MODEL_CHECK_STEPS, INVALID_KEY_RESPONSE)
    result = instance.run("model", "test")
    assert result.stdout.count("gpt-4o: The model answers and calls tools.") == 3
    assert (result.returncode, result.stderr) == (1, "CommandError: No answer for pro-high.\n")

    model.queue_steps(*MODEL_CHECK_STEPS)
    conflicting_options = [
        "--url",
        model.url.replace("http", "HTTP"),
        "--name",
        "gateway",
        "--model",
        "x",
    ]
    assert "has another URL" in get_model_command_error(instance, "add", *conflicting_options)

    assert parse_slots(run_model_command(instance, "remove", "gateway")) == {
        slot: ["not set"] for slot in SLOTS
    }
    assert "has no stored model" in get_model_command_error(
        instance, "set", "all", "--window", "9000"
    )


def test_ollama_has_zero_price_and_the_environment_has_precedence(instance, model):
    add_model(
        instance, model, "ollama", "--model", "gpt-4o", "--slot", "pro-high", "--slot", "fast-high"
    )
    env = {
        "OPENAI_BASE_URL": model.url,
        "ONNIE_MODEL_PRO_HIGH": "named",
        "ONNIE_CONTEXT_TOKENS": "4096",
    }
    listing = run_model_command(Instance(instance.data_directory.path, env))
    slots = parse_slots(listing)
    assert slots["fast-standard"] == ["not set"]
    assert slots["fast-high"][3] == "free"
    assert slots["pro-high"][::2] == ["named (environment)", "4,096"]
    assert "overrides the stored model of pro-high." in listing


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("add", "Name a preset"),
        (f"add --url http://user:{API_KEY}@127.0.0.1/v1", "cannot hold credentials"),
        ("set slow --window 9000", "choose fast-standard"),
        ("set all --prices nan,1", "give IN,OUT"),
        ("remove missing", "no connection called 'missing'"),
    ],
)
def test_invalid_input_prints_a_one_line_error(running_instance, arguments, expected_text):
    assert expected_text in get_model_command_error(running_instance, *arguments.split())


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com/v1",
        "ftp://example.com",
        "http://",
        "http://[::1",
        "http://example.com:port",
        "http://exam\nple.com",
        f"http://{API_KEY}@example.com",
        f"http://example.com/v1?key={API_KEY}",
        "http://example.com/v1#",
    ],
)
def test_an_invalid_url_is_rejected_without_echoing_it(url):
    with pytest.raises(ValidationError) as exc_info:
        validate_endpoint(url)
    assert API_KEY not in str(exc_info.value)


def test_the_web_process_and_the_listing_avoid_slow_imports(instance, model):
    add_model(instance, model, "--model", "small", "--window", "9000", "--prices", "1,2")
    program = (
        "import sys, onnie.asgi, onnie.urls, onnie.cli; sys.argv = ['onnie', 'model'];"
        "onnie.cli.main(); print({'openai', 'genai_prices'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=REPO_ROOT, env=instance.env, text=True
    )
    assert "small (operator)" in output
    assert output.endswith("set()\n")


def test_a_slot_requires_a_price_while_a_budget_exists(instance, model):
    add_model(instance, model, "--model", "models/gemini-2.5-flash")
    admin = ApiClient.create_via_cli(instance)
    budget = admin.create("budgets", credits=5)
    set_arguments = ("set", "fast-standard", "--model", "house-model")

    model.queue_steps(*MODEL_CHECK_STEPS)
    assert "Add --prices" in get_model_command_error(instance, *set_arguments)
    [row] = admin.create_chat().run_turn("Hi")["ledger"]
    assert (row["model"], row["credits"]) == ("models/gemini-2.5-flash", 0.000055)

    model.queue_steps(*MODEL_CHECK_STEPS)
    run_model_command(instance, *set_arguments, "--prices", "0,0")
    assert "no known price" in get_model_command_error(
        instance, "set", "fast-standard", "--prices", "auto"
    )
    assert admin.create_chat().run_turn("Hi")["ledger"][0]["model"] == "house-model"
    admin.delete(budget)
