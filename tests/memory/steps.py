import json

from engine.executions.signals import send_task
from tests.support.instance import wait_for
from tests.support.scripted_model import Completion


def capture_system_prompt(user_client, model, text="Hello", **chat_fields):
    user_client.create_chat(**chat_fields).run_turn(text)
    return model.requests[-1]["messages"][0]["content"]


def build_memory_candidate(content, quote=None, topic="process", **overrides):
    fields = {"content": content, "quote": quote or content, "about": topic}
    return {"kind": "fact", "sure": True, **fields, **overrides}


def build_extraction_reply(*candidates, **fields):
    return Completion(json.dumps({"memories": candidates, **fields}))


def build_review_reply(*disclosure_categories):
    verdicts = [
        {"number": candidate_number, "reveals": category}
        for candidate_number, category in enumerate(disclosure_categories, 1)
    ]
    return Completion(json.dumps({"verdicts": verdicts}))


def run_learning(chat, *, should_use_beat=False):
    """Make learning due for `chat` and wait for the attempt. Return `learning_failures`."""

    def get_learning_state():
        sql = "SELECT learn_at, learn_at - now(), learning_failures FROM engine_chats WHERE id = %s"
        return chat.owner.run_sql(sql, chat.id)[0]

    failure_count = get_learning_state()[2]
    chat.owner.run_sql(
        "UPDATE engine_chats SET learn_at = now() WHERE id = %s RETURNING 1", chat.id
    )
    if not should_use_beat:
        send_task("dispatch_learning")
    wait_for(
        lambda: (
            (learning_state := get_learning_state())[0] is None or learning_state[2] > failure_count
        ),
        lambda: chat.owner.site.output,
    )
    return get_learning_state()[2]


def learn_from_chat(user_client, model, text, *candidates, disclosure_category="nothing", **fields):
    chat = user_client.create_chat()
    chat.run_turn("Hello")
    chat.run_turn(text)
    model.queue_steps(build_extraction_reply(*candidates, **fields))
    # Not a scripted step: there is no review if the extractor proposes to share nothing.
    previous_handler, model.default_handler = (
        model.default_handler,
        lambda _: build_review_reply(*[disclosure_category] * len(candidates)),
    )
    assert run_learning(chat) == 0
    model.default_handler = previous_handler
    return chat
