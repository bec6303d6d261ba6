"""Chromium for browser tests. A script error or a CSP violation fails the test."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.instance import TIMEOUT_SECONDS

TIMEOUT_MS = TIMEOUT_SECONDS * 1000 // 4
# The headless shell has no browser UI, which costs the others a CPU second for each context.
CHROMIUM_EXECUTABLES = ("chromium-headless-shell", "chromium", "google-chrome")
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def launch_chromium():
    executable = next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    assert executable, f"The browser tests need one of {CHROMIUM_EXECUTABLES} on the PATH."
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@contextmanager
def open_browser_page(browser, base_url, **options):
    """Yield a page in a new browser context, with its own cookies.

    Never call `page.close()`: it hangs if a navigation commits meanwhile (crbug.com/536385539).
    Closing the context does not.
    """
    errors = []

    def record_csp_error(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    # Otherwise each spinner repaints 60 times a second while a test waits.
    with browser.new_context(base_url=base_url, reduced_motion="reduce", **options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", record_csp_error)
        yield context.new_page()
    assert not errors


def log_in(page, user_client):
    cookies = user_client.web_client.cookies.items()
    page.context.add_cookies(
        [{"name": name, "value": value, "url": user_client.site.url} for name, value in cookies]
    )
    return page
