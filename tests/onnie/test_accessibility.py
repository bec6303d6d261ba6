from importlib.resources import files

from tests.onnie import sample_pages

AXE_SCRIPT = (files("axe_playwright_python") / "axe.min.js").read_text()
FIND_VIOLATIONS_JS = """async (options) =>
  (await axe.run({ resultTypes: ["violations"], ...options })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.slice(0, 2).map(({ target }) => `${id} ${target}`))"""
HAS_OVERFLOW_JS = "document.documentElement.scrollWidth > innerWidth"


def test_every_page_passes_axe_without_console_errors_in_both_themes(page, alice, model):
    findings, console_messages = [], []
    page.on("console", lambda message: console_messages.append(message.text))
    page.add_init_script(AXE_SCRIPT)

    def audit_page(path):
        page.emulate_media(color_scheme="light")
        page.set_viewport_size({"width": 1280, "height": 800})
        status = page.goto(path).status
        violations = page.evaluate(FIND_VIOLATIONS_JS, {"preload": False})
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 390, "height": 760})
        mobile_rule_ids = [
            "color-contrast",
            "button-name",
            "link-name",
            "scrollable-region-focusable",
        ]
        violations += page.evaluate(
            FIND_VIOLATIONS_JS, {"preload": False, "runOnly": mobile_rule_ids}
        )
        findings.extend(
            f"{path} {violation}"
            for violation in violations + ["too wide"] * page.evaluate(HAS_OVERFLOW_JS)
        )
        return status

    assert {audit_page(path) for path in sample_pages.populate_pages(alice, model)} == {200}
    assert console_messages == []
    invitation = alice.create("invitations", role="member")["url"]
    page.context.clear_cookies()
    for path in [*sample_pages.PUBLIC_PATHS, invitation]:
        audit_page(path)
    assert not findings, "\n".join(findings)
