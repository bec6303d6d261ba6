"""A Task run reads only what its Task's audience may read, and publishes nothing narrower."""

import json

import pytest

from tests.engine.steps import get_comments, wait_for_task_status
from tests.privacy.projects.steps import add_project_member
from tests.support.scripted_model import Call, Completion, Gate


@pytest.fixture
def bot(team):
    return team.admin.create("bots", name="Clerk", accept_delegated_work=True)


def test_a_run_reads_only_projects_that_all_its_readers_can(team, private_content, model):
    owner, delegate_bot = team.member, team.admin.create("bots", name="Clerk")
    superagent_id = team.admin.list("bots", "id")[0]
    team.admin.patch(
        f"{owner.workspace_path}/bots/{superagent_id}/", accept_delegated_work=True
    ).raise_for_status()
    target_project = owner.create("projects", name="Wider", visibility="private")
    add_project_member(owner, target_project, team.editor)
    read_page = Call("explore_page", {"page_id": private_content.page.id})
    read_calls = [
        Call("explore_search", {"query": private_content.marker[:12]}),
        Call("explore_workspace"),
        Call("explore_tasks"),
        Call("run_code", {"code": f"explore_records('{private_content.table.id}')"}),
        Call("run_code", {"code": "explore_tasks()"}),
        Call("update_page", {"page_id": private_content.page.id}),
    ]
    consultation = Call("consult_bot", {"bot_id": delegate_bot.id, "question": "Read it"})

    def list_results_with_marker(project_id):
        model.reset()
        model.queue_steps(Completion(calls=read_calls), consultation, read_page)
        fields = {"description": private_content.page.reference, "assignee_bot_id": superagent_id}
        task = owner.create("tasks", title="Review", project_id=project_id, **fields)
        wait_for_task_status(owner, task, "done")
        messages = [*model.requests[1]["messages"], model.requests[3]["messages"][-1]]
        return [message for message in messages if private_content.marker in json.dumps(message)]

    assert list_results_with_marker(None) == list_results_with_marker(target_project.id) == []
    add_project_member(owner, private_content.project, team.editor)
    assert len(list_results_with_marker(target_project.id)) == len(read_calls) + 1


@pytest.mark.parametrize("final_output_kind", ["reply", "question"])
def test_a_run_whose_task_moves_out_publishes_no_text(
    team, private_content, model, bot, final_output_kind
):
    owner = team.member
    task = owner.create("tasks", title="Review", project_id=private_content.project.id)
    calls = [Call("request_input", {"question": private_content.marker})] * (
        final_output_kind == "question"
    )
    model.queue_steps(
        Call("explore_page", {"page_id": private_content.page.id}),
        Completion(private_content.marker, gate := Gate(), calls=calls),
    )
    owner.update(task, assignee_bot_id=bot.id).raise_for_status()
    assert gate.reached_event.wait(30)

    owner.update(task, project_id=None).raise_for_status()
    gate.open()

    wait_for_task_status(team.admin, task, "needs_input" if calls else "failed")
    [comment] = get_comments(team.admin, task)
    assert f"its {final_output_kind} is only in the thread" in comment


def test_a_thread_with_narrower_sources_is_not_reused(team, private_content, model, bot):
    owner = team.member
    model.queue_steps(Call("explore_page", {"page_id": private_content.page.id}))
    task = owner.create(
        "tasks", title="Review", project_id=private_content.project.id, assignee_bot_id=bot.id
    )
    wait_for_task_status(owner, task, "done")
    owner.update(task, project_id=None).raise_for_status()

    owner.create(f"{task.path}comments", body="Again")

    wait_for_task_status(owner, task, "done")
    assert [
        private_content.marker in json.dumps(model_request) for model_request in model.requests
    ] == [True, True, False]
    assert get_comments(team.admin, task) == ["OK", "Again", "OK"]
    assert sorted(owner.list("chats", "task_id"), key=bool) == [None, task.id]
