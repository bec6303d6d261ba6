from tests.support.clients import ApiClient
from tests.support.scripted_model import Completion


def test_a_budget_is_set_once_the_environment_defines_prices(create_instance, model):
    env = {
        "OPENAI_BASE_URL": model.url,
        "ONNIE_MODEL": "scripted",
        "ONNIE_MODEL_PRICES": "1000,2000",
    }
    with create_instance(env) as instance:
        admin = ApiClient.create_via_cli(instance)
        budget = admin.create("budgets", credits=20)
        chat = admin.create_chat()
        model.queue_steps(Completion("Hello", usage=(3000, 8000)))

        assert [chat.run_turn("Hi")["reason"] for _ in range(2)] == ["", "budget"]
        assert admin.update(budget, credits=40).json()["spent"] == 19
        assert chat.run_turn("Hi")["status"] == "completed"
        admin.delete(budget)
        assert [(row["action"], row["details"]) for row in admin.list("audit-log")[:3]] == [
            ("budget.removed", "40 credits a month"),
            ("budget.set", "20 → 40 credits a month"),
            ("budget.set", "20 credits a month"),
        ]
