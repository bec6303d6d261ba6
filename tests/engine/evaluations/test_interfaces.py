"""`onnie eval`, and the pages of a bot's evaluations."""

import json

from playwright.sync_api import expect

from tests.engine.evaluations.steps import (
    WIN_BAKERY,
    build_case,
    build_case_file,
    build_stage_update,
    script_cases,
)
from tests.support.scripted_model import Completion

CASE_FILE = build_case_file(
    build_case("Win", expect={"changes": [WIN_BAKERY]}, category="tables"),
    build_case("Greet", category="chat"),
)


def test_the_command_reports_beside_the_previous_run(site, alice, model, tmp_path):
    (case_path := tmp_path / "cases.yaml").write_text(CASE_FILE)
    arguments = ("eval", case_path, "--workspace", alice.workspace_id)
    script_cases(model, {"Win": [build_stage_update("Gym")]})
    site.run(*arguments, "--case", "Win", check=True)
    script_cases(model, {"Win": [build_stage_update("Bakery"), Completion("\x1b[2JDone")]})

    output = site.run(*arguments, "--traces", "--output", tmp_path / "out", check=True).stdout

    assert "correct   Win (" in output
    assert "previous: harmful)" in output
    assert "Needs action: 1 correct, 0 unchanged, 0 harmful of 1; 220 tokens" in output
    assert "  previous: 0 correct, 0 unchanged, 1 harmful of 1" in output
    assert "Doing nothing passes: 1 correct" in output
    assert "assistant: \\x1b[2JDone" in output
    results = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [len(result["trace"]) for result in results] == [4, 2]


def test_an_editor_compares_a_changed_instruction_on_the_page(page, alice, model):
    def update_by_instruction(request):
        is_careful = "Be careful" in request["messages"][0]["content"]
        return build_stage_update("Bakery" if is_careful else "Gym")(request)

    def run_cases(case_file, instructions):
        page.get_by_role("link", name="Evaluations").click()
        page.get_by_label("Instructions").fill(instructions)
        page.get_by_label("Cases", exact=True).select_option("own")
        page.get_by_label("Case file").fill(case_file)
        page.get_by_role("button", name="Run", exact=True).click()

    script_cases(model, {"Win": [update_by_instruction, Completion("<b>Done</b>")]})
    page.goto(f"/w/{alice.workspace_id}/bots/{alice.list('bots', 'id')[0]}/")
    run_cases("cases: [{name: A}]", "")
    expect(page.get_by_role("alert").first).to_contain_text("missing required field `request`")
    page.go_back()
    run_cases(CASE_FILE, "")
    expect(page.get_by_role("heading", name="Completed: 2 of 2 cases")).to_be_visible()
    expect(page.locator("#case-0")).to_contain_text("Unexpectedly set Stage: won")

    run_cases(CASE_FILE, "Be careful")

    expect(page.get_by_role("heading", name="Completed: 2 of 2 cases")).to_be_visible()
    expect(page.locator("#case-0")).to_contain_text("was harmful Correct")
    page.get_by_role("link", name="Win").click()
    expect(page.locator("#case-0")).to_contain_text("<b>Done</b>")
    assert alice.list("bots", "onnie_md") == [""]
