"""A tool replaces a whole text only if the model has read the current version of it."""

import pytest

CONFLICT_MESSAGE = "was changed after you read it"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("update_task", {"priority": "high"}), ("comment_on_task", {"body": "Noted"})],
)
def test_a_partial_write_is_not_recorded_as_a_read_of_a_task(alice, call_tool, tool, arguments):
    task = alice.create("tasks", title="Plan", description="Old")
    chat = call_tool(alice, "explore_tasks", task_id=task.id).chat
    alice.add_member("member").update(task, description="Edited")
    call_tool(alice, tool, chat=chat, task_id=task.id, **arguments)

    rejected_result = call_tool(alice, "update_task", chat=chat, task_id=task.id, description="New")

    assert (CONFLICT_MESSAGE in rejected_result.text, alice.read(task)["description"]) == (
        True,
        "Edited",
    )
    call_tool(alice, "explore_tasks", chat=chat, task_id=task.id)
    call_tool(alice, tool, chat=chat, task_id=task.id, **arguments)
    call_tool(alice, "update_task", chat=chat, task_id=task.id, description="New")
    assert alice.read(task)["description"] == "New"


@pytest.mark.parametrize("has_partial_write", [False, True])
def test_a_bot_that_was_edited_between_turns_is_not_overwritten(
    alice, call_tool, has_partial_write
):
    bot = alice.create("bots", name="Clerk", onnie_md="Old")
    chat = call_tool(alice, "explore_bots", bot_id=bot.id).chat
    alice.update(bot, onnie_md="Edited")
    if has_partial_write:
        call_tool(alice, "update_bot", chat=chat, bot_id=bot.id, purpose="Filing")

    rejected_result = call_tool(alice, "update_bot", chat=chat, bot_id=bot.id, onnie_md="New")

    assert (CONFLICT_MESSAGE in rejected_result.text, alice.read(bot)["onnie_md"]) == (
        True,
        "Edited",
    )
    call_tool(alice, "explore_bots", chat=chat, bot_id=bot.id)
    call_tool(alice, "update_bot", chat=chat, bot_id=bot.id, onnie_md="New")
    assert alice.read(bot)["onnie_md"] == "New"


@pytest.mark.parametrize(("is_in_prompt", "expected"), [(False, "Edited"), (True, "New")])
def test_an_edited_project_context_is_replaced_only_if_the_prompt_contains_it(
    alice, call_tool, is_in_prompt, expected
):
    project = alice.create("projects", name="Apollo", onnie_md="Old")
    chat = alice.create_chat(project_id=project.id if is_in_prompt else None)
    call_tool(alice, "explore_workspace", chat=chat, project_id=project.id)
    alice.update(project, onnie_md="Edited")

    call_tool(alice, "set_project_md", chat=chat, project_id=project.id, markdown="New")

    assert alice.read(project)["onnie_md"] == expected
