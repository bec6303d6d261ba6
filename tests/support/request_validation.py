"""Validates a model request as a strict provider does."""

import json
import re
from itertools import pairwise


def get_messages(body):
    """Return the messages in `body`, from either API, in the Chat Completions format."""
    if "messages" in body:
        return body["messages"]
    messages = [{"role": "system", "content": body.get("instructions", "")}]
    for item in body["input"]:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            call = {"id": item["call_id"], "function": item}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            result = {"tool_call_id": item["call_id"], "content": item["output"]}
            messages.append({"role": "tool", **result})
        elif item.get("type") != "reasoning":
            messages.append(dict(item))
    return messages


def is_json_object(text):
    def reject_constant(constant_name):
        raise ValueError(constant_name)

    try:
        return isinstance(json.loads(text, parse_constant=reject_constant), dict)
    except ValueError, TypeError, RecursionError:
        return False


def find_request_errors(body):
    """Yield each reason why a strict provider would reject the request `body`."""
    messages = get_messages(body)
    roles = [message["role"] for message in messages]
    if roles[:1] != ["system"] or roles.count("system") != 1:
        yield "there must be one system message, first"
    for previous_role, role in pairwise(roles):
        if (previous_role, role) in (
            ("tool", "user"),
            ("user", "user"),
            ("assistant", "assistant"),
        ):
            yield f"{role} directly after {previous_role}"
    names = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
    pending_call_ids = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in pending_call_ids:
                yield "a result without its call"
            pending_call_ids.discard(message["tool_call_id"])
            continue
        if pending_call_ids:
            yield "a call without its result"
        calls = message.get("tool_calls", ())
        pending_call_ids = {call["id"] for call in calls}
        if message["role"] == "assistant" and not calls and not message.get("content"):
            yield "an assistant message with neither content nor calls"
        for call in calls:
            names.append(call["function"]["name"])
            if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
                yield f"the id {call['id']!r} is not nine alphanumerics"
            if not is_json_object(call["function"]["arguments"]):
                yield "arguments that are not a JSON object"
    if pending_call_ids:
        yield "a call without its result"
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            yield f"the tool name {name!r} is invalid"
