from tests.support.queries import count_queries
from tests.support.scripted_model import Call, Completion

PLAN_CALL = Call("update_plan", {"steps": [{"title": "Look", "status": "done"}]})


def test_chat_page_query_counts_are_independent_of_turn_and_chat_counts(alice, model):
    chat = alice.create_chat()

    def get_query_counts():
        paths = [f"/chats/{chat.id}/{part}" for part in ("", "changes/", "earlier/")]
        return [count_queries(alice, path) for path in (*paths, f"/w/{alice.workspace_id}/chats/")]

    chat.run_turn("One")
    baseline_counts = get_query_counts()
    for _ in range(3):
        model.queue_steps(PLAN_CALL, Completion("Done"))
        chat.run_turn("More")
        alice.create_chat().run_turn("Another chat")

    assert get_query_counts() == baseline_counts == [18, 10, 8, 4]
