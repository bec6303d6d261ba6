from prometheus_client.parser import text_string_to_metric_families

from tests.support.clients import create_http_client
from tests.support.instance import wait_for
from tests.support.scripted_model import RawResponse


def test_metrics_require_their_token_and_contain_no_text(site, alice, model):
    def read_metrics():
        text = (
            create_http_client(site)
            .get("/metrics", headers={"Authorization": "Bearer gauges"})
            .text
        )
        assert "Axolotl" not in text
        samples = (
            sample
            for metric_family in text_string_to_metric_families(text)
            for sample in metric_family.samples
        )
        return {
            (sample.name.removeprefix("onnie_"), *sample.labels.values()): sample.value
            for sample in samples
        }

    initial_metrics = read_metrics()
    model.queue_steps(RawResponse(401))
    for _ in range(2):
        alice.create_chat().run_turn("Axolotls")

    expected_increases = {
        ("executions_total", "turn", "failed", "model_error"): 1,
        ("model_failures_total",): 1,
        ("queue_wait_seconds_count",): 2,
        ("first_token_seconds_bucket", "+Inf"): 1,
        ("tokens_total", "input"): 100,
    }
    wait_for(
        lambda: all(
            read_metrics().get(metric_name, 0)
            >= initial_metrics.get(metric_name, 0) + expected_increase
            for metric_name, expected_increase in expected_increases.items()
        ),
        read_metrics,
    )
    for headers in ({}, alice.auth_headers, alice.cookie):
        assert create_http_client(site).get("/metrics", headers=headers).status_code == 401
