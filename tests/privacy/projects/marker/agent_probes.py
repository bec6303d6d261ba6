"""Probes of every tool in the registry, and of the prompts. Each yields (label, findings)."""

import json

import engine.tools  # noqa: F401 (fills the registry)
from engine.models import Bot
from engine.toolkit.registry import TOOLS
from tests.engine.steps import wait_for_task_status
from tests.memory.steps import build_memory_candidate, learn_from_chat
from tests.privacy.projects.marker.scenario import YEARLY_SCHEDULE, get_kind
from tests.support.scripted_model import Call, Completion

TURN_ENDING_TOOLS = ("request_input", "suggest_tier_upgrade")
RESULTS_SQL = (
    "SELECT content FROM engine_messages WHERE chat_id = %s AND role = 'tool' ORDER BY position"
)


def iterate_arguments(scenario, tool):
    """Yield valid arguments, and then variants with each hidden id and each value of an enum."""
    schema = tool.get_spec(Bot(is_superagent=True)).parameters
    values = scenario.visible_ids | {
        "query": scenario.search_term,
        "code": f"print(explore_records('{scenario.hidden_ids['table']}'))",
        "url": scenario.web.url,
        "column": [{"name": "Name"}],
        "record": [{"Name": "Probe"}],
        "value": {"Name": "Probe"},
        "step": [],
        "name": "Probe.csv",
        **YEARLY_SCHEDULE,
    }
    arguments = {name: values.get(get_kind(name), "Probe") for name in schema.get("required", [])}
    yield arguments
    for name, field in schema["properties"].items():
        if tool.read_only:
            yield from (arguments | {name: value} for value in field.get("enum", []))
        is_id = name.endswith(("_id", "_ids")) or name == "replaces"
        if is_id and (id := scenario.hidden_ids.get(get_kind(name))):
            yield arguments | {name: [id] if field.get("type") == "array" else id}
            if tool.read_only and field.get("type") == "string":  # The hidden names start with it.
                yield arguments | {name: scenario.search_term}


def run_calls(scenario, chat, calls):
    """Run `calls` in one turn, and decline each that waits for approval."""
    scenario.model.queue_steps(Completion(calls=calls))
    execution = chat.run_turn("Go")
    while execution["reason"] == "awaiting_approval":
        execution = chat.wait_for_execution(chat.post_action(execution["id"], "decline"))
    assert execution["status"] != "failed", execution


def probe_tools(scenario, user_client):
    calls, final_calls, call_groups, chat = [], [], [], user_client.create_chat()
    scenario.model.reset()
    for name, tool in sorted(TOOLS.items(), key=lambda pair: not pair[1].read_only):
        for text in map(json.dumps, iterate_arguments(scenario, tool)):
            if name in TURN_ENDING_TOOLS:
                final_calls.append(Call(name, text))
                continue
            # The visible results of a search vary with its term's embedding.
            is_search = name in ("recall", "explore_search")
            missing_text = text if is_search else scenario.replace_hidden_values(text)
            variants = dict.fromkeys([text, missing_text])
            call_groups.append((f"{name} {text}", len(calls), len(calls) + len(variants) - 1))
            calls += (Call(name, variant) for variant in variants)
    run_calls(scenario, chat, calls)
    results = [content for (content,) in user_client.run_sql(RESULTS_SQL, chat.id)]
    assert len(results) == len(calls)
    for label, hidden_index, missing_index in call_groups:
        yield label, scenario.compare_responses(results[hidden_index], results[missing_index])
    for call in final_calls:
        run_calls(scenario, chat, [call])
    yield "requests", scenario.find_markers(json.dumps(scenario.model.requests))
    html = user_client.web_client.get(f"/chats/{chat.id}/").raise_for_status().text
    yield "cards", scenario.find_markers(html)


def probe_prompts(scenario, user_client):
    model, references = scenario.model, scenario.format_references(str)
    text = f"About {references}"

    def find_markers(response_text=""):
        markers = scenario.find_markers(json.dumps(model.requests) + response_text)
        assert model.requests
        model.reset()
        return markers

    model.reset()
    scenario.chats[user_client][0].run_turn(text)
    yield "earlier chat", find_markers()
    user_client.create_chat().run_turn("About Hiring")
    yield "scoping by name", find_markers()
    learn_from_chat(user_client, model, text, build_memory_candidate("About"))
    yield "learning", find_markers()
    body = {"model": scenario.bot.id, "messages": [{"role": "user", "content": text}]}
    responses = [
        user_client.api.get(f"{user_client.site.url}/v1/models"),
        user_client.api.get(f"{user_client.site.url}/v1/models/{scenario.bot.id}"),
        user_client.api.post(f"{user_client.site.url}/v1/chat/completions", json=body),
    ]
    yield "/v1/", find_markers("".join(response.raise_for_status().text for response in responses))
    if user_client.member.can_write:
        fields = {"description": references, "assignee_bot_id": scenario.bot.id}
        wait_for_task_status(
            user_client, user_client.create("tasks", title="Probe", **fields), "done"
        )
        yield "Task run", find_markers()
