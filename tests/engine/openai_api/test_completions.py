"""The OpenAI-compatible API, called with the official client."""

import openai
import pytest

from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion, Gate, RawResponse, TruncatedCompletion

USER_MESSAGES = [{"role": "user", "content": "Hi"}]


def create_openai_client(user_client, token=None):
    http_client = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(
        base_url=f"{user_client.site.url}/v1",
        api_key=token or user_client.token,
        http_client=http_client,
    )


def test_each_bot_is_a_model_and_the_caller_supplies_the_history(team, model):
    clerk_bot = team.admin.create("bots", name="Head Clerk", onnie_md="I file.")
    client = create_openai_client(team.member)
    assert [entry.name for entry in client.models.list()] == ["Onnie AI", "Head Clerk"]
    assert client.models.retrieve("head clerk").id == clerk_bot.id
    earlier_messages = [
        {"role": "system", "content": "Be brief."},
        *USER_MESSAGES,
        {"role": "assistant", "content": "Yes?"},
    ]
    last_message = {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]}

    completion = client.chat.completions.create(
        model=clerk_bot.id, messages=[*earlier_messages, last_message], temperature=0
    )

    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason, completion.usage.total_tokens) == (
        "OK",
        "stop",
        110,
    )
    system_prompt, *contents = (message["content"] for message in model.requests[0]["messages"])
    assert ("I file." in system_prompt, contents[1:]) == (
        True,
        ["Yes?", "Be brief.\n\nWhere is it?"],
    )
    assert team.member.list("chats") == []
    assert team.admin.get(f"{team.admin.workspace_path}/usage/")["input_tokens"] == 100
    with pytest.raises(openai.NotFoundError):
        create_openai_client(team.outsider).chat.completions.create(
            model=clerk_bot.id, messages=USER_MESSAGES
        )
    with pytest.raises(openai.AuthenticationError):
        create_openai_client(team.member, "wrong").models.list()


def test_a_reply_is_streamed_and_a_write_preserves_its_chat(alice, model):
    page, gate = Call("create_page", {"title": "Made", "body": ""}), Gate()
    model.queue_steps(Completion("Writing.", calls=[page]), Completion("It is ", gate, "done."))
    options = {"stream": True, "stream_options": {"include_usage": True}}

    text, chunks = (
        "",
        create_openai_client(alice).chat.completions.create(
            model="Onnie AI", messages=USER_MESSAGES, **options
        ),
    )
    for chunk in chunks:
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
        if text.endswith("It is "):
            gate.open()

    assert (text, chunk.usage.prompt_tokens) == ("Writing.\n\nIt is done.", 200)
    [stored_chat] = alice.list("chats")
    assert "Undo" in alice.web_client.get(f"/chats/{stored_chat['id']}/").text


def test_disconnecting_stops_the_turn(alice, model):
    model.queue_steps(Completion("So", Gate()))

    with create_openai_client(alice).chat.completions.create(
        model="Onnie AI", messages=USER_MESSAGES, stream=True
    ) as chunks:
        next(chunks)

    wait_for(lambda: model.disconnect_count and not alice.list("chats"))
    assert wait_for(lambda: alice.run_sql("SELECT estimated FROM engine_token_ledger")) == [(True,)]


def test_a_greeting_and_a_late_system_message_are_sent_to_the_model(alice, model):
    messages = [
        {"role": "assistant", "content": "The code is 7."},
        *USER_MESSAGES,
        {"role": "system", "content": "Brief."},
    ]

    create_openai_client(alice).chat.completions.create(model="Onnie AI", messages=messages)

    *_, greeting_message, last_message = model.requests[0]["messages"]
    assert (greeting_message["content"], last_message["content"][:6]) == (
        "The code is 7.",
        "Brief.",
    )


def test_failures_raise_the_clients_exception_types(alice, model):
    def create_completion(**overrides):
        return create_openai_client(alice).chat.completions.create(
            **{"model": "Onnie AI", "messages": USER_MESSAGES} | overrides
        )

    model.queue_steps(RawResponse(401), TruncatedCompletion("A false start"), Completion("Whole"))
    with pytest.raises(openai.InternalServerError, match="API key"):
        create_completion(stream=True)
    assert create_completion().choices[0].message.content == "Whole"
    for invalid_fields in (
        {"messages": []},
        {"n": 2},
        {"tools": [{"type": "function"}]},
        {"messages": [{"role": "tool"}]},
    ):
        with pytest.raises(openai.BadRequestError):
            create_completion(**invalid_fields)

    alice.run_sql(
        "INSERT INTO engine_budgets (id, created_at, workspace_id, credits)"
        " VALUES (gen_random_uuid(), now(), %s, 0) RETURNING 1",
        alice.workspace_id,
    )
    with pytest.raises(openai.RateLimitError, match="budget"):
        create_completion()
