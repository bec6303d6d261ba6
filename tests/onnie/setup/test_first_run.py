import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.onnie.setup.steps import (
    ACCOUNT_FIELDS,
    API_KEY,
    INVALID_KEY_RESPONSE,
    MODEL_CHECK_STEPS,
    dump_model_connections,
    fill_in_account,
    get_setup_path,
    parse_slots,
    run_model_command,
)
from tests.onnie.supervisor.fake_hub import FakeHub
from tests.support.browser import open_browser_page
from tests.support.clients import create_http_client
from tests.support.instance import wait_for
from tests.support.scripted_model import Completion
from tests.support.tiny_model import LLAMA_ENV, get_tiny_gguf

REPO = "acme/Tiny-GGUF"


@contextmanager
def open_setup_page(browser, instance, **options):
    with open_browser_page(browser, instance.url, **options) as page:
        page.goto(get_setup_path(instance))
        yield page


@pytest.fixture(scope="module")
def unconfigured_instance(create_instance):
    """An instance for tests that never finish the setup."""
    with create_instance() as instance:
        yield instance


def choose_endpoint(page, model):
    page.get_by_label("Any URL").check()
    page.get_by_label("URL", exact=True).fill(model.url)
    page.get_by_label("API key").fill(API_KEY)
    page.get_by_label("Model name").fill("small")


def click_create_workspace(page):
    page.get_by_role("button", name="Create workspace").click()


def send_message(page, text):
    page.wait_for_url("**/w/*/")
    page.locator("textarea[name=content]").fill(text)
    page.keyboard.press("Enter")


def test_setup_from_the_printed_link_produces_a_reply(browser, create_instance, model):
    model.models = ["large", "small"]
    with create_instance() as instance, open_setup_page(browser, instance) as page:
        fill_in_account(page)
        choose_endpoint(page, model)
        expect(page.locator("#model-list-status")).to_have_text("2 models to choose from.")
        assert page.locator("#model-options option").evaluate_all(
            "options => options.map(option => option.value)"
        ) == ["large", "small"]

        model.queue_steps(*MODEL_CHECK_STEPS)
        page.get_by_role("button", name="Test the model").click()
        expect(page.locator("#check-result")).to_have_text(
            "small: The model answers and calls tools."
        )

        page.get_by_text("Tiers and context windows").click()
        page.get_by_role("group", name="Fast, standard").get_by_label("Window").fill("16000")
        page.get_by_role("group", name="Fast, high").get_by_label("Window").fill("9000")
        page.get_by_role("group", name="Pro, high").get_by_label("Model").fill("large")
        model.queue_steps(
            *MODEL_CHECK_STEPS, *MODEL_CHECK_STEPS, Completion("Hello from ", "the model.")
        )
        page.keyboard.press("Enter")
        send_message(page, "Hello")
        expect(page.locator(".reply")).to_have_text("Hello from the model.")
        expect(page.get_by_text(ACCOUNT_FIELDS["workspace"]).first).to_be_visible()
        assert model.headers[-1]["authorization"] == f"Bearer {API_KEY}"

        assert {
            slot: row[::2] for slot, row in parse_slots(run_model_command(instance)).items()
        } == {
            "fast-standard": ["small (operator)", "16,000"],
            "fast-high": ["small (operator)", "9,000"],
            "pro-standard": ["small (operator)", "16,000"],
            "pro-high": ["large (operator)", "automatic"],
        }
        stored_rows = dump_model_connections(instance)
        assert model.url in stored_rows
        links = page.locator("a[href^='/']").evaluate_all("links => links.map(link => link.href)")
        pages = [page.content(), *(page.request.get(link).text() for link in links)]
        assert API_KEY not in "".join([stored_rows, instance.output, *pages])

        with create_http_client(instance, get_setup_path(instance)) as anonymous_client:
            assert anonymous_client.get("").status_code == 404
            second_account = {**ACCOUNT_FIELDS, "email": "second@example.com"}
            assert anonymous_client.post("finish/", data=second_account).status_code == 404


def test_an_invalid_setup_token_returns_404(unconfigured_instance):
    with create_http_client(unconfigured_instance) as client:
        assert client.get(get_setup_path(unconfigured_instance)).status_code == 200
        for invalid_token in ("0" * 32, "é"):
            for path in ("", "local/"):
                assert client.get(f"/setup/{invalid_token}/{path}").status_code == 404
            for path in ("models/", "test/", "finish/"):
                assert (
                    client.post(f"/setup/{invalid_token}/{path}", data=ACCOUNT_FIELDS).status_code
                    == 404
                )
        assert (
            get_setup_path(unconfigured_instance) not in client.get("/", follow_redirects=True).text
        )


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("email", "nobody"),
        ("name", "a\0b"),
        ("workspace", "w" * 101),
        ("provider", "other"),
        ("base_url", "http://[::1"),
        ("api_key", "a\0b"),
        ("fast-standard-model", " "),
        ("pro-high-window", "1e99"),
    ],
)
def test_invalid_input_is_rejected_with_a_field_error(unconfigured_instance, model, field, value):
    valid_fields = {
        **ACCOUNT_FIELDS,
        "provider": "url",
        "base_url": model.url,
        "fast-standard-model": "small",
    }
    with create_http_client(unconfigured_instance, get_setup_path(unconfigured_instance)) as client:
        response = client.post("finish/", data={**valid_fields, field: value})
    assert (response.status_code, list(response.json()["errors"])) == (400, [field])


def test_a_validation_error_preserves_the_form_values(browser, unconfigured_instance, model):
    with open_setup_page(
        browser, unconfigured_instance, viewport={"width": 390, "height": 800}
    ) as page:
        fill_in_account(page)
        choose_endpoint(page, model)
        page.get_by_label("Password").fill("short")
        click_create_workspace(page)
        expect(page.get_by_text("This password is too short.")).to_be_visible()
        expect(page.get_by_label("Password")).to_be_focused()

        page.get_by_label("Password").fill(ACCOUNT_FIELDS["password"])
        model.queue_steps(INVALID_KEY_RESPONSE)
        click_create_workspace(page)
        expect(page.locator("#check-result")).to_contain_text("refused the API key.")
        assert API_KEY not in page.content() + unconfigured_instance.output

        page.get_by_label("OpenRouter").check()
        expect(page.get_by_label("API key")).to_have_value("")
        page.get_by_label("Any URL").check()
        expected_values = {
            **ACCOUNT_FIELDS,
            "base_url": model.url,
            "api_key": API_KEY,
            "fast-standard-model": "small",
        }
        assert {
            name: page.locator(f"[name={name}]").input_value() for name in expected_values
        } == expected_values

        page.get_by_text("Tiers and context windows").click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.reload().status == 200


def test_a_model_without_tools_requires_consent(browser, create_instance, model):
    with create_instance() as instance, open_setup_page(browser, instance) as page:
        fill_in_account(page)
        choose_endpoint(page, model)
        model.queue_steps(Completion("No idea."), Completion("No idea."), Completion("Only words."))
        click_create_workspace(page)
        expect(page.locator("#check-result")).to_contain_text("it can only chat")
        page.get_by_label("Use it anyway").check()
        click_create_workspace(page)
        send_message(page, "Hello")
        expect(page.locator(".reply")).to_have_text("Only words.")
        assert not model.requests[-1].get("tools")


def test_model_setup_can_be_skipped_and_the_chat_shows_setup_instructions(browser, create_instance):
    with create_instance() as instance, open_setup_page(browser, instance) as page:
        for value in ACCOUNT_FIELDS.values():  # By keyboard alone.
            page.keyboard.type(value)
            page.keyboard.press("Tab")
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_label("Decide later")).to_be_checked()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        send_message(page, "Hello")
        expect(page.get_by_text("onnie model add").first).to_be_visible()


def test_a_model_from_the_environment_is_shown_and_not_prompted_for(
    browser, create_instance, model
):
    env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": API_KEY, "ONNIE_MODEL": "named"}
    with create_instance(env) as instance, open_setup_page(browser, instance) as page:
        expect(page.locator("#model")).to_contain_text("The environment sets the model: named")
        expect(page.get_by_role("radio")).to_have_count(0)
        assert API_KEY not in page.content()
        fill_in_account(page)
        model.queue_steps(Completion("Hi."))
        click_create_workspace(page)
        send_message(page, "Hello")
        expect(page.locator(".reply")).to_have_text("Hi.")


def test_a_local_model_is_downloaded_with_progress(browser, create_instance):
    with (
        FakeHub(REPO, {"Tiny-Q8_0.gguf": get_tiny_gguf()}) as hub,
        create_instance({**LLAMA_ENV, "HF_ENDPOINT": hub.url, "HF_TOKEN": ""}) as instance,
        open_setup_page(browser, instance) as page,
    ):
        page.get_by_label("Run a model on this machine").check()
        source, check_result = page.get_by_label("Hugging Face name"), page.locator("#check-result")
        source.fill("acme/missing")
        page.get_by_role("button", name="Start and test").click()
        expect(check_result).to_have_text("The hub has no public model named acme/missing.")

        source.fill(REPO)
        page.get_by_role("button", name="Start and test").click()
        expect(check_result).to_have_text(re.compile(r"Downloading the model: \d+ of \d+ MB"))
        page.reload()
        expect(source).to_have_value(REPO)
        wait_for(lambda: 0 < page.get_by_role("progressbar").evaluate("bar => bar.value") <= 0.5)

        fill_in_account(page)
        click_create_workspace(page)  # Waits for the download, then tests the model and submits.
        hub.resume_event.set()
        page.wait_for_selector("textarea[name=content]", timeout=120_000)
        assert parse_slots(run_model_command(instance))["pro-high"][::3] == [
            "Tiny-GGUF (operator)",
            "free",
        ]

        send_message(page, "What is the capital of France?")
        expect(page.locator(".reply").last).to_contain_text("Paris", timeout=120_000)
