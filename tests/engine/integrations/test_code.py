from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from engine.integrations import sandbox
from engine.tools.figures import Chart, Table
from tests.engine.integrations.documents import build_xlsx
from tests.support.scripted_model import Call, Completion
from workspaces.rendering.markdown import render_markdown

SALES_ROWS = [["Region", "Amount"], ["North", 10], ["South", 4], ["North", 5.5]]


@pytest.mark.parametrize(
    ("code", "output", "error"),
    [
        ("print('a', 1)\n[é for é in range(2)]  # The end", "a 1\n[0, 1]\n", ""),
        ("x = 1; x, 2", "(1, 2)\n", ""),
        ("print('so far')\n\n1 / 0", "so far\n", "line 3: 1 / 0\nZeroDivisionError"),
        ("x = 1\ny = (", "", "SyntaxError"),
        ("open('/etc/hostname').read()", "", "PermissionError"),
        ("import os\nos.environ", "", "line 2"),
        ("import socket", "", "ModuleNotFoundError"),
        ("'a' * 10**10", "", "MemoryError"),
        ("x = []\nwhile True: x.append('a' * 10**7)", "", "emory"),
        ("def f(): f()\nf()", "", "RecursionError"),
        ("import time\ntime.sleep(10**6)", "", ""),
    ],
)
def test_the_sandbox_runs_code_in_isolation(code, output, error):
    result = sandbox.execute_code(code, {})

    assert (result.output, error in result.error, bool(result.error)) == (
        output,
        True,
        bool(error),
    ), result


@pytest.mark.parametrize("code", ["while True: pass", "x = [1]\nfor _ in range(60): x = [x, x]\nx"])
def test_unbounded_code_is_stopped(monkeypatch, code):
    monkeypatch.setattr(sandbox, "TIMEOUT_SECONDS", 0.3)

    assert sandbox.execute_code(code, {}).error
    assert sandbox.execute_code("1", {}).output == "1\n"


def test_excess_output_is_a_tool_error_and_a_busy_loop_blocks_no_other_turn(
    alice, model, call_tool
):
    model.queue_steps(Call("run_code", {"code": "while True: pass"}))
    busy_loop_chat = alice.create_chat()
    with busy_loop_chat.open_socket() as socket:
        execution_id = busy_loop_chat.send("Go")
        socket.read_until("tool_call")

    output = call_tool(alice, "run_code", code="while True: print('a' * 99)").text

    assert output.startswith("Error: line 1")
    assert ("longer than 100,000" in output, len(output) < 13_000) == (True, True)
    assert (
        busy_loop_chat.wait_for_execution(busy_loop_chat.post_action(execution_id, "stop"))[
            "reason"
        ]
        == "stopped"
    )


def test_code_reads_all_rows_and_only_with_the_tools_of_its_bot(alice, call_tool):
    rows = "".join(f"R{index % 3},{index}\n" for index in range(3000))
    table = alice.upload_file("tables/import", f'"Re""gion",Amount\n{rows}'.encode()).json()["id"]
    code = f"""
rows = explore_records("{table}", filters=[{{"column": "Amount", "op": "gte", "value": 3}}])
total = {{"function": "sum", "column": "Amount"}}
print(len(rows), rows[0], explore_records("{table}", totals=[total]))
print(explore_workspace(kind="tables")[:9], recall("anything"))
"""
    assert call_tool(alice, "run_code", code=code).text == (
        "2997 {'Re\"gion': 'R0', 'Amount': 3} [{'count': 3000, 'sum(Amount)': 4498500}]\n"
        "1 tables: No memory matches."
    )
    error_text = call_tool(
        alice, "run_code", code=f"\nexplore_records('{table}', sort='Nope')"
    ).text
    assert ("line 2" in error_text, "not a column" in error_text) == (True, True)

    limited_chat = alice.create_chat(
        bot_id=alice.create("bots", name="Sum", allowed_tools=["run_code"]).id
    )
    for call in (f"explore_records('{table}')", "_host('explore_tasks', '{}')"):
        assert call_tool(alice, "run_code", chat=limited_chat, code=call).text.startswith("Error")
    assert "NameError" in call_tool(alice, "run_code", code="create_page('a', 'b')").text


@pytest.mark.parametrize("kind", ["bar", "line", "scatter", "pie"])
def test_a_label_is_rendered_as_text_in_a_chart(kind):
    name = "<script>&\x01"
    rows = [{"x": index if kind == "scatter" else name, name: index} for index in (1, None, 3)]

    svg_root = ElementTree.fromstring(
        Chart(kind=kind, rows=rows, x="x", y=name, title=name).render_svg()
    )

    assert "<script>&" in "".join(svg_root.itertext())
    assert all("<script" not in str(element.attrib) for element in svg_root.iter())
    assert not any(
        element.get("href") or "http" in str(element.attrib.values()) for element in svg_root.iter()
    )


def test_values_that_differ_only_by_rounding_are_plotted():
    assert Chart(
        kind="line", rows=[{"x": 1, "y": 0.1 + 0.2}, {"x": 2, "y": 0.3}], x="x", y="y"
    ).render_svg()


def test_a_cell_is_rendered_as_text_in_a_table():
    html = render_markdown(
        Table(rows=[{"a|b": "[x](ref:page:1)\n**y**", "n": 0.1 + 0.2}]).render_markdown()
    )

    assert all(text in html for text in ("<th>a|b</th>", "[x](ref:page:1) **y**", ">0.3<"))


def test_a_spreadsheet_chart_is_shared_while_the_chat_remains_private(page, alice, model):
    def build_reply(request):
        if request["messages"][-1]["role"] == "tool":
            return Completion("North leads.")
        file_id = request["messages"][-1]["content"].partition("file_id ")[2][:36]
        code = f"""
sums = {{}}
for row in explore_file("{file_id}"):
    sums[row["Region"]] = sums.get(row["Region"], 0) + row["Amount"]
rows = [{{"Region": region, "Total": total}} for region, total in sums.items()]
chart("bar", rows, "Region", "Total", title="Sales by region")
table(rows)
"""
        return Completion(calls=[Call("run_code", {"code": code})])

    bob, model.default_handler = alice.add_member("admin"), build_reply
    page.goto("/")
    file = {
        "name": "Sales.xlsx",
        "mimeType": "application/octet-stream",
        "buffer": build_xlsx(S=SALES_ROWS),
    }
    page.get_by_label("Attach files").set_input_files(file)
    page.get_by_label("Message", exact=True).fill("A secret question")
    page.keyboard.press("Enter")

    chart = page.get_by_role("figure").filter(has=page.get_by_alt_text("Sales by region.svg"))
    expect(chart.get_by_role("img")).to_have_js_property("complete", True)
    assert chart.get_by_role("img").evaluate("image => image.naturalWidth")
    expect(page.get_by_role("cell", name="15.5")).to_be_visible()
    page.locator(".trace > summary").click()
    page.get_by_text("Ran code").click()
    expect(page.get_by_text('chart("bar", rows')).to_be_visible()
    assert bob.list("files") == []

    chart.get_by_role("button", name="Share").click()
    expect(chart).to_contain_text("Shared")
    [shared_file] = bob.list("files")
    assert (
        b"North" in bob.api.get(f"{bob.workspace_path}/files/{shared_file['id']}/content/").content
    )
    assert bob.web_client.get(page.url).status_code == 404

    page.get_by_role("button", name="Save as a page").click()
    page.get_by_role("dialog").get_by_role("textbox").fill("Sales")
    page.keyboard.press("Enter")
    expect(page.locator("#page").get_by_alt_text("Sales by region.svg")).to_be_visible()
    [saved_body] = bob.list("pages", "body")
    assert ("North leads." in saved_body, "15.5" in saved_body, "secret" in saved_body) == (
        True,
        True,
        False,
    )
    assert len(bob.list("files")) == 1
