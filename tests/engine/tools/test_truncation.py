"""A result says what it leaves out."""

from tests.engine.steps import get_last_message
from tests.support.scripted_model import Call, Completion


def test_a_table_reports_its_omitted_rows_and_truncated_cells(alice, call_tool):
    code = "table([{'n': n, 'text': 'x' * (n + 5)} for n in range(1500)])"

    result_text = call_tool(alice, "run_code", code=code).text
    error_text = call_tool(alice, "run_code", code=f"{code}\n1 / 0").text

    assert "only the first 200 of 1,500 rows" in result_text
    assert "Cells cut to 200 characters: 4." in result_text
    assert error_text.endswith("Its tables and charts are not shown.")


def test_recall_reports_omitted_memories(alice, call_tool):
    for index in range(7):
        alice.create("memories", content=f"Roast {index}: " + f"beans{index} " * 280, kind="fact")

    assert "More may match" in call_tool(alice, "recall", query="roast").text


def test_a_consultation_reports_a_truncated_answer(alice, model):
    bot = alice.create("bots", name="Clerk")
    question = Call("consult_bot", {"bot_id": bot.id, "question": "Why?"})
    model.queue_steps(question, Completion("a" * 48_500))

    alice.create_chat().run_turn("Ask")

    assert "(500 more characters are left out.)" in get_last_message(model)


def test_a_select_column_reports_its_omitted_options(alice, call_tool):
    options = [f"Option {index:02}" for index in range(60)]
    column = {"name": "Kind", "type": "select", "options": options}
    table = alice.create("tables", name="Stock", columns=[column])

    assert "Option 49 and 10 more." in call_tool(alice, "explore_table", table_id=table.id).text
