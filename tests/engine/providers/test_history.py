"""Any stored history gives a valid request, which has the previous request as a prefix."""

import asyncio
from itertools import pairwise, product

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from engine.providers.history import enforce_role_alternation
from engine.providers.types import Message, ToolCall
from tests.engine.providers.wire import USER_MESSAGE
from tests.support.request_validation import find_request_errors, get_messages

TOOL_CALL = ToolCall("abcDEF123", "echo", "{}")
CALL_MESSAGE = Message("assistant", "", [TOOL_CALL])
RESULT_MESSAGE = Message("tool", "", tool_call_id=TOOL_CALL.id)
HISTORY_STEPS = [
    [USER_MESSAGE],
    [Message("assistant", "Hi")],
    [Message("assistant", " ")],
    [CALL_MESSAGE, RESULT_MESSAGE],
]


def test_every_order_of_messages_is_valid_and_preserves_its_prefix(provider_per_api):
    async def get_request_body(steps):
        await provider_per_api.fetch_reply([message for step in steps for message in step])
        return provider_per_api.bodies[-1].removesuffix(b"]}")

    async def check_orderings():
        for steps in product(HISTORY_STEPS, repeat=3):
            longest_body = await get_request_body(steps)
            assert get_messages(provider_per_api.requests[-1])[-1]["role"] in ("user", "tool")
            if steps[1][-1].role != "assistant":  # A request follows a user's message or a result.
                assert longest_body.startswith(await get_request_body(steps[:2]))

    asyncio.run(check_orderings())


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            [*HISTORY_STEPS, [CALL_MESSAGE, replace(RESULT_MESSAGE, images=["data:,"])]]
        ),
        max_size=12,
    )
)
def test_any_history_alternates_roles_and_preserves_its_content_and_prefix(steps):
    stored_messages = [message for step in steps for message in step]
    sent_messages = list(enforce_role_alternation([*stored_messages, USER_MESSAGE]))

    adjacent_roles = set(pairwise(["system", *(message.role for message in sent_messages)]))
    assert adjacent_roles <= {
        *[("system", "user"), ("user", "assistant"), ("assistant", "user")],
        *[("assistant", "tool"), ("tool", "assistant")],
    }
    assert all(message.content.strip() or message.tool_calls for message in sent_messages)
    assert sent_messages.count(USER_MESSAGE) == stored_messages.count(USER_MESSAGE) + 1
    assert (
        list(enforce_role_alternation([*stored_messages, USER_MESSAGE, *stored_messages]))[
            : len(sent_messages)
        ]
        == sent_messages
    )


def test_an_interrupted_turn_is_closed_by_the_assistant(provider):
    provider.request_reply(
        messages=[USER_MESSAGE, CALL_MESSAGE, RESULT_MESSAGE, USER_MESSAGE, USER_MESSAGE]
    )
    assert [
        (message["role"], message["content"]) for message in provider.requests[0]["messages"]
    ] == [
        ("system", "Be kind."),
        ("user", "Hello"),
        ("assistant", None),
        ("tool", "(Empty.)"),
        ("assistant", "(No reply.)"),
        ("user", "Hello"),
        ("assistant", "(No reply.)"),
        ("user", "Hello"),
    ]


def test_a_lone_surrogate_changes_no_other_byte(provider_per_api):
    provider_per_api.request_reply(messages=[Message("user", "é\n\ud800")])
    provider_per_api.request_reply(messages=[Message("user", "é\n\ufffd")])
    assert provider_per_api.bodies[0] == provider_per_api.bodies[1]


def test_the_scripted_model_rejects_an_invalid_history(provider_per_api):
    invalid_message = Message("assistant", "", [ToolCall("call_1", "a.b", "[]")])
    assert "Invalid history" in str(
        provider_per_api.expect_error(messages=[USER_MESSAGE, invalid_message, RESULT_MESSAGE])
    )
    assert len(provider_per_api.validation_errors) == 1
    assert len(set(find_request_errors(provider_per_api.requests[0]))) == 5
