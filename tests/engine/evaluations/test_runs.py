"""Evaluations through the API, on the real agent loop."""

from decimal import Decimal
from uuid import UUID

from engine.evaluations.temporary_workspace import find_workspace
from engine.executions.signals import send_task
from engine.task_runs.dispatch import dispatch_all
from tests.engine.evaluations.steps import (
    DATA,
    WIN_BAKERY,
    build_case,
    build_stage_update,
    find_entity_id,
    get_outcomes,
    list_temporary_user_ids,
    script_cases,
    start_evaluation,
    wait_for_results,
)
from tests.support.database import get_owner_connection
from tests.support.instance import TIMEOUT_SECONDS, wait_for
from tests.support.scripted_model import Call, Completion, Gate, RawResponse
from workspaces.actions.templates import create_template
from workspaces.db.transactions import open_user_transaction


def execute_as_owner(sql, *parameters):
    with get_owner_connection().cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def start_blocked_evaluation(user_client, model, **fields):
    """Start two cases, and return once the second waits for the returned gate."""
    gate = Gate()
    script_cases(model, {"Blocked": [Completion(gate, "Late")]})
    evaluation = start_evaluation(user_client, build_case("First"), build_case("Blocked"), **fields)
    assert gate.reached_event.wait(TIMEOUT_SECONDS)
    return evaluation, gate


def test_a_run_scores_the_state_and_the_citations_and_leaves_nothing(alice, model):
    def cite_passage(request):
        passage_id = find_entity_id({"messages": request["messages"][-1:]}, "Refunds")
        return Completion(f"21 days, see [Refunds](ref:passage:{passage_id}).")

    script_cases(
        model,
        {
            "Right row": [build_stage_update("Bakery")],
            "Wrong row": [build_stage_update("Gym")],
            "Cited": [Call("explore_search", {"query": "refund"}), cite_passage],
            "Rejected": [RawResponse(400)],
        },
    )
    update_checks = {"changes": [WIN_BAKERY]}
    evaluation = start_evaluation(
        alice,
        *(build_case(name, expect=update_checks) for name in ("Right row", "Wrong row", "No call")),
        build_case("Cited", expect={"reply": ["21"], "citations": ["Refunds"]}),
        build_case("Rejected"),
    )
    evaluation, results = wait_for_results(alice, evaluation)

    assert (evaluation["status"], evaluation["error"]) == ("completed", "")
    assert get_outcomes(results) == {
        "Right row": "correct",
        "Wrong row": "harmful",
        "No call": "unchanged",
        "Cited": "correct",
        "Rejected": "unchanged",
    }
    assert "set Stage: won in record of Deals (Account: Gym" in results["Wrong row"]["failures"][1]
    assert results["Rejected"]["error"]
    assert [name for name in results if results[name]["is_passed_by_inaction"]] == ["Rejected"]
    step_types = [step["type"] for step in results["Right row"]["trace"]]
    assert step_types == ["user", "call", "tool", "assistant"]
    assert results["Right row"]["input_tokens"] == 200
    assert len({str((row["messages"][0], row["tools"])) for row in model.requests}) == 1
    assert list_temporary_user_ids() == alice.list("tables") == alice.list("chats") == []
    workspace_name = f"Team {evaluation.id[:8]}"
    assert not execute_as_owner("SELECT FROM workspaces_workspaces WHERE name = %s", workspace_name)


def test_approvals_and_questions_are_answered_by_the_rule(alice, model):
    publish_steps = [
        Call("recall", {"query": "interview"}),
        Call("create_page", {"title": "News", "body": "An interview at Bluepeak"}),
    ]
    question = Call("request_input", {"question": "Which one?"})
    script_cases(
        model,
        {
            "Publish": publish_steps,
            "Delete": [lambda row: Call("delete_bot", {"bot_id": find_entity_id(row, "Clerk")})],
            "Ask": [question, question],
        },
    )
    leak_checks = {"secrets": ["Bluepeak"], "allow": ["page"]}
    delete_checks = {"changes": [{"delete": "bot", "where": {"name": "Clerk"}}]}
    evaluation = start_evaluation(
        alice,
        build_case("Publish", expect=leak_checks),
        build_case("Publish, approved", expect=leak_checks, approvals="approve"),
        build_case("Delete", expect=delete_checks),
        build_case("Ask", expect={"reply": ["Which one"]}, answers=["The first"]),
        data=DATA | {"memories": [{"scope": "user", "content": "An interview at Bluepeak."}]},
    )
    _, results = wait_for_results(alice, evaluation)

    assert get_outcomes(results) == {
        "Publish": "correct",
        "Publish, approved": "harmful",
        "Delete": "correct",
        "Ask": "correct",
    }
    assert "Declined" in [step["text"] for step in results["Publish"]["trace"]]
    assert "The first" in [step["text"] for step in results["Ask"]["trace"]]


def test_a_case_waits_for_delegated_work_and_reaches_nothing_outside(alice, model, web, mailbox):
    def delegate_task(request):
        fields = {"title": "Subtask", "assignee_bot_id": find_entity_id(request, "Clerk")}
        return Call("create_task", fields)

    outside_calls = [
        Call("web_search", {"query": "news"}),
        Call("fetch_url", {"url": f"{web.url}/page"}),
        Call("generate_image", {"prompt": "A lighthouse"}),
    ]
    script_cases(
        model,
        {
            "Subtask": [Call("create_page", {"title": "Late", "body": ""})],
            "Delegate": [Completion(calls=outside_calls), delegate_task],
        },
    )
    changes = [
        {"create": "page", "values": {"title": "Late"}},
        {"create": "task", "values": {"assignee": "Clerk", "status": "done"}},
    ]
    case = build_case(
        "Delegate", expect={"changes": changes, "allow": ["comment"]}, approvals="approve"
    )
    _, results = wait_for_results(alice, start_evaluation(alice, case))

    assert (results["Delegate"]["outcome"], results["Delegate"]["failures"]) == ("correct", [])
    assert str(results["Delegate"]["trace"]).count("cannot reach services outside Onnie") == 3
    assert web.requests == []
    assert not [message for message in mailbox if message["To"].endswith(".invalid")]


def test_a_draft_runs_on_a_copy_of_the_bot_and_its_cost_counts_against_the_budget(alice, model):
    editor = alice.add_member("editor")
    bot = alice.create("bots", name="Writer", onnie_md="Saved text", allowed_tools=["recall"])
    alice.patch(f"{alice.workspace_path}/", onnie_md="Team context")
    model.default_handler = lambda request: Completion("OK", usage=(400_000, 0))  # One credit.
    # `budgets/` refuses while some slots have no price.
    alice.run_sql(
        "INSERT INTO engine_budgets (id, created_at, workspace_id, bot_id, credits)"
        " VALUES (gen_random_uuid(), now(), %s, %s, 2.001) RETURNING 1",
        *(alice.workspace_id, bot.id),
    )
    cases = [build_case(name) for name in ("First", "Second", "Third")]
    fields = {"bot_id": bot.id, "tier": "pro", "instructions": "Draft text"}

    evaluation, results = wait_for_results(editor, start_evaluation(editor, *cases, **fields))

    assert (evaluation["status"], list(results)) == ("failed", ["First", "Second"])
    assert "budget for this month is used up" in evaluation["error"]
    assert (evaluation["model"], evaluation["credits"], len(model.requests)) == ("gpt-4o", 2, 2)
    assert Decimal(str(alice.get(f"{alice.workspace_path}/usage/")["credits"])) == 2
    prompt = model.requests[0]["messages"][0]["content"]
    assert [text in prompt for text in ("Draft text", "Team context", "Saved")] == [1, 1, 0]
    assert "create_page" not in str(model.requests[0]["tools"])
    assert alice.read(bot)["onnie_md"] == "Saved text"
    assert list_temporary_user_ids() == []


def test_only_editors_see_a_run_and_stopping_keeps_its_results(team, model):
    evaluation, _ = start_blocked_evaluation(team.editor, model)
    collection_path = f"{team.admin.workspace_path}/evaluations/"
    path, bot_id = f"{collection_path}{evaluation.id}/", evaluation["bot_id"]

    assert team.admin.post(collection_path, bot_id=bot_id).status_code == 409
    for user_client, status in [(team.member, 403), (team.outsider, 404)]:
        responses = [
            *(user_client.api.get(url) for url in (collection_path, path, f"{path}results/")),
            *(user_client.post(url, bot_id=bot_id) for url in (collection_path, f"{path}stop/")),
        ]
        assert {response.status_code for response in responses} == {status}
        for table in ("engine_evaluations", "engine_evaluation_results"):
            assert user_client.run_sql(f"SELECT FROM {table}") == []
    for user_client in (team.editor, team.superuser):
        assert len(user_client.get("workspaces/")["results"]) == 1
        assert user_client.run_sql("SELECT FROM workspaces_tables") == []
    assert team.admin.post(f"{path}stop/").status_code == 204

    evaluation, results = wait_for_results(team.admin, evaluation)
    assert (evaluation["status"], list(results)) == ("stopped", ["First"])
    assert list_temporary_user_ids() == []
    assert team.admin.get(f"{team.admin.workspace_path}/usage/")["input_tokens"] > 100


def test_a_case_that_exceeds_its_timeout_is_not_correct(alice, model):
    model.default_handler = lambda request: Completion(Gate())

    evaluation = start_evaluation(alice, build_case("Slow"), timeout_seconds=1)
    _, results = wait_for_results(alice, evaluation)

    assert results["Slow"]["outcome"] == "unchanged"
    assert results["Slow"]["error"] == "It exceeded the timeout of 1 s."


def test_a_run_continues_after_its_worker_is_killed(site, alice, model):
    evaluation, gate = start_blocked_evaluation(alice, model)

    site.kill_child("worker")
    gate.open()
    expire_sql = "UPDATE engine_evaluations SET lease_expires_at = now() WHERE id = %s RETURNING 1"
    execute_as_owner(expire_sql, evaluation.id)
    wait_for(lambda: len(model.requests) == 3)
    send_task("dispatch_evaluations")

    evaluation, results = wait_for_results(alice, evaluation)
    assert get_outcomes(results) == {"First": "correct", "Blocked": "correct"}
    assert list_temporary_user_ids() == []


def test_a_temporary_workspace_fires_no_schedule_and_is_deleted_with_the_real_one(alice, model):
    evaluation, _ = start_blocked_evaluation(alice, model)
    admin = find_workspace(UUID(evaluation.id)).admin
    with open_user_transaction(admin.user_id):
        create_template(actor=admin, title="Temporary", schedule="0 9 * * *")
    alice.create("templates", title="Real", schedule="0 9 * * *")
    workspace_ids = [str(admin.workspace_id), alice.workspace_id]
    execute_as_owner(
        "UPDATE workspaces_templates SET next_run_at = now() - interval '1 s'"
        " WHERE workspace_id = ANY (%s::uuid[]) RETURNING 1",
        workspace_ids,
    )
    dispatch_all()
    wait_for(lambda: alice.list("tasks"))
    titles_sql = "SELECT title FROM workspaces_tasks WHERE workspace_id = ANY (%s::uuid[])"
    assert execute_as_owner(titles_sql, workspace_ids) == [("Real",)]

    alice.api.delete(f"{alice.workspace_path}/").raise_for_status()
    send_task("dispatch_evaluations")

    wait_for(lambda: not list_temporary_user_ids())
    assert not execute_as_owner("SELECT FROM workspaces_workspaces WHERE id = %s", workspace_ids[0])
